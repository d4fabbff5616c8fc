"""The figures of a run's report. Each function draws one, and its docstring is the caption."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec
from matplotlib.lines import Line2D

from limphome.controllers.guidance import Action
from limphome.dynamics.parts import VIBRATION_RATE_HZ
from limphome.reports.figures import ALARM_COLOUR, ONSET_COLOUR, WITHDRAWAL_COLOUR
from limphome.reports.panels import thinned
from limphome.scenarios.legs import ends_of, outline
from limphome.simulation.jobs import Outcome
from limphome.simulation.kinds import KINDS
from limphome.simulation.kinds.kind import Comparison, KindPlots
from limphome.simulation.result import Result
from limphome.simulation.users.interface import OWN_SIGNAL

COLOURS = {"healthy": "#7f8c8d", "unaided": "#e69f00", "aided": "#0072b2", "oracle": "#009e73"}
PART_COLOURS = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
    "#7f8c8d",
    "#000000",
    "#6a3d9a",
    "#b8a000",
    "#8c510a",
    "#80cdc1",
)
LEGEND_ROW_IN, GAP_IN, TIME_AXIS_IN = 0.22, 0.32, 0.48  # each title stands in a gap
LEGEND_COLUMNS = 7
MOST_TRACK_POINTS = 16_000
SPECTROGRAM_WINDOW = 512
SPECTROGRAM_COLUMNS = 900

CROSS_TRACK = Comparison("Distance from the route (m)", "true.cross_track_m")


def draw_tracks(figure: Figure, result: Result) -> None:
    """The true track of each variant. A cross marks the first onset, a dot the end, and a ring where a
    requirement was first broken."""
    figure.set_figheight(3.4 if len(result.outcomes) > 2 else 4.5)
    panels = figure.subplots(1, len(result.outcomes), squeeze=False)[0]
    legs = result.scenario.route.legs
    route, holds = outline(legs), ends_of(legs)[legs["action"] == Action.HOLD]
    for axes, (variant, outcome) in zip(panels, result.outcomes.items(), strict=True):
        north_m, east_m = outcome.trace["true.north_m"], outcome.trace["true.east_m"]
        step = len(north_m) // MOST_TRACK_POINTS + 1
        axes.plot(route[:, 1], route[:, 0], "--", color=ONSET_COLOUR, linewidth=0.7)
        if len(holds):
            axes.plot(*holds.T[::-1], "D", color=ONSET_COLOUR, fillstyle="none", markersize=9, label="hold")
        axes.plot(east_m[::step], north_m[::step], color=COLOURS[variant], linewidth=1.6)
        axes.plot(east_m[-1], north_m[-1], "o", color=COLOURS[variant])
        onset = np.searchsorted(outcome.trace["t_s"], result.scenario.first_onset_s)
        if result.scenario.faults and variant != "healthy" and onset < len(north_m):
            axes.plot(east_m[onset], north_m[onset], "X", color=ALARM_COLOUR, markersize=8)
        for breach in (result.breaches.get(each.score) for each in result.verdicts if each.variant == variant):
            if breach:
                axes.plot(breach.east_m, breach.north_m, "o", color=ALARM_COLOUR, fillstyle="none", markersize=12)
        for site in getattr(result.scenario.route, "emergency_sites_m", ()):
            axes.plot(site[1], site[0], "s", color=ONSET_COLOUR, fillstyle="none", label="landing site")
        axes.set(title=variant, xlabel="East (m)")
        axes.set_aspect("equal", adjustable="datalim")
    panels[0].set_ylabel("North (m)")
    _legend(figure)


def draw_heights(figure: Figure, result: Result) -> None:
    """True height above the ground."""
    if height := _plots(result).height:
        (axes,) = _timelines(figure, result, [height.label], 2.4)
        for variant, outcome in result.outcomes.items():
            _variant_line(axes, result, variant, outcome.trace[height.true])
        axes.set_ylim(bottom=0)
        _legend(figure)


def draw_errors(figure: Figure, result: Result) -> None:
    """True errors in each variant. Scores count from the first onset (dashed), in every variant alike."""
    errors = (CROSS_TRACK, *_plots(result).errors)
    shown = [each for each in errors if {each.true, each.wanted or "t_s"} <= _judged(result).trace.keys()]
    for axes, (_, true, command, scale) in zip(
        _timelines(figure, result, [each.label for each in shown]), shown, strict=True
    ):
        for variant, outcome in result.outcomes.items():
            error = outcome.trace[true] - (outcome.trace[command] if command else 0)
            error = (error + np.pi) % (2 * np.pi) - np.pi if true.endswith("_rad") else error
            _variant_line(axes, result, variant, scale * error)
    _legend(figure)


def draw_detection(figure: Figure, result: Result) -> None:
    """Each part's score in the judged run, where 1 (dotted) is the threshold. The onset is dashed, and alarms
    are red. A gap means that the part told nothing, as an idle propeller does."""
    traces = [each for each in _judged(result).detector_scores if (each.scores > 0).any()]
    detectors = list(dict.fromkeys(each.detector for each in traces))
    colours = dict(zip(dict.fromkeys(each.target for each in traces), PART_COLOURS * 8, strict=False))
    last_alarm_s = {alarm["target"]: alarm["t_s"] for alarm in _judged(result).scores["alarms"]}
    traces.sort(key=lambda each: last_alarm_s.get(each.target, -1))  # parts often share a score: the named lie on top
    if not detectors:
        return
    onset_s, has_fault = result.scenario.first_onset_s, bool(result.scenario.faults)
    alarms_s = [alarm["t_s"] for alarm in _judged(result).scores["alarms"] if alarm["t_s"] >= onset_s]
    views = [(detectors, (0.0, _judged(result).scores["time_s"]))]
    views += [(["close up"] * len(detectors), (onset_s - 2, min(alarms_s, default=onset_s) + 3))] * has_fault
    grid = figure.add_gridspec(1, len(views), width_ratios=(3, 1)[: len(views)], wspace=0.1)
    for column, (titles, limits_s) in enumerate(views):
        for axes, detector in zip(_timelines(figure, result, titles, 1.9, grid[column]), detectors, strict=True):
            for each in traces:
                if each.detector == detector:
                    shown = slice(*np.searchsorted(each.t_s, limits_s))
                    _line(axes, each.t_s[shown], each.scores[shown], each.target, colours[each.target])
            axes.axhline(1, color=ONSET_COLOUR, linestyle=":")
            axes.set_yscale("symlog", linthresh=1, linscale=1.5)
            axes.yaxis.set_major_formatter("{x:g}")
            axes.set(xlim=limits_s, ylim=(0, max(axes.get_ylim()[1], 2)))
    _legend(figure)


def draw_spectrogram(figure: Figure, result: Result) -> None:
    """The accelerometer of the faulty propeller, or else the first, in the judged run. Lines that follow the
    throttle are the shaft's and the blades' orders."""
    simulated = {name.rpartition(".")[0]: values for name, values in _judged(result).vibration.items() if name != "t_s"}
    sensors = {name: (values, float(VIBRATION_RATE_HZ)) for name, values in simulated.items()} | _judged(result).played
    faulty = [fault.target for fault in result.scenario.faults if fault.target in sensors]
    if not sensors:
        return
    target = (faulty or list(sensors))[0]
    samples, rate_hz = sensors[target]
    if len(samples) < 2 * SPECTROGRAM_WINDOW:
        return
    (axes,) = _timelines(figure, result, [f"{target}: frequency (Hz)"], 2.8)
    skip = max(len(samples) // SPECTROGRAM_COLUMNS, SPECTROGRAM_WINDOW // 8)
    windows = np.lib.stride_tricks.sliding_window_view(np.nan_to_num(samples), SPECTROGRAM_WINDOW)[::skip]
    centred = (windows - windows.mean(axis=1, keepdims=True)) * np.hanning(SPECTROGRAM_WINDOW)
    level_db = 10 * np.log10(np.abs(np.fft.rfft(centred).T) ** 2 + 1e-12)
    first_s = SPECTROGRAM_WINDOW / 2 / rate_hz
    extent = (first_s, first_s + len(windows) * skip / rate_hz, 0, rate_hz / 2)
    image = axes.imshow(
        level_db - level_db.max(), origin="lower", aspect="auto", extent=extent, cmap="YlGnBu", vmin=-65
    )
    axes.grid(False)
    figure.subplots_adjust(right=0.91)
    figure.colorbar(image, axes.inset_axes((1.01, 0, 0.015, 1)), label="dB from the loudest")


def draw_efforts(figure: Figure, result: Result) -> None:
    """What each actuator was told to give in the judged run, and what it gave."""
    trace, efforts = _judged(result).trace, _plots(result).efforts
    shown = [
        (f"{part.name} {unit}", f"{part.name}.{command}", f"true.{part.name}.{true}", scale)
        for part in result.scenario.vehicle.actuators
        for unit, true, command, scale in [next(each for each in efforts if f"{part.name}.{each.wanted}" in trace)]
    ]
    shortfalls = [name for name in trace if "_shortfall" in name]
    labels = [each[0] for each in shown] + ["Demand that could not be delivered"] * bool(shortfalls)
    panels = _timelines(figure, result, labels, 1.3)
    for axes, (_, command, true, scale) in zip(panels, shown, strict=False):
        _line(axes, trace["t_s"], scale * trace[command], "commanded", PART_COLOURS[1])
        _line(axes, trace["t_s"], scale * trace[true], "delivered", PART_COLOURS[0])
    for name, colour in zip(shortfalls, PART_COLOURS[2:], strict=False):
        axis, _, unit = name.partition("_shortfall_")
        _line(panels[-1], trace["t_s"], trace[name], f"{axis} ({'N' if unit == 'n' else 'N·m'})", colour)
    _legend(figure)


def draw_gains(figure: Figure, result: Result) -> None:
    """The gains in the judged run, as multiples of their start. A fixed PID's stay at 1."""
    trace = _judged(result).trace
    loops = [name.removesuffix("_pid.kp") for name in trace if name.endswith("_pid.kp")]
    starts = [
        ", ".join(f"{gain} {trace[f'{loop}_pid.{gain}'][0]:.3g}" for gain in ("kp", "ki", "kd")) for loop in loops
    ]
    labels = [f"{loop} loop, from {start}" for loop, start in zip(loops, starts, strict=True)]
    for axes, loop in zip(_timelines(figure, result, labels), loops, strict=True):
        for gain, colour in zip(("kp", "ki", "kd"), PART_COLOURS, strict=False):
            values = trace[f"{loop}_pid.{gain}"]
            _line(axes, trace["t_s"], values / (values[0] or 1), gain, colour)
    _legend(figure)


def draw_own_signals(figure: Figure, result: Result) -> None:
    """The signals that your controller gives of its own, in each variant."""
    traces = {variant: outcome.trace for variant, outcome in result.outcomes.items()}
    names = list(dict.fromkeys(name for each in traces.values() for name in each if name.startswith(OWN_SIGNAL)))
    for axes, name in zip(_timelines(figure, result, names, 1.3), names, strict=True):
        axes.set_title(name.removeprefix(OWN_SIGNAL), y=1, parse_math=False)
        for variant in (each for each in traces if name in traces[each]):
            _variant_line(axes, result, variant, traces[variant][name])
    _legend(figure)


def _plots(result: Result) -> KindPlots:
    return KINDS[result.scenario.vehicle.kind].plots


def _judged(result: Result) -> Outcome:
    return result.outcomes[result.scenario.judged_variant]


def _timelines(
    figure: Figure, result: Result, titles: Sequence[str], height_in: float = 1.6, within: SubplotSpec | None = None
) -> list[Axes]:
    """A panel for each title on one time axis, with the onsets and the judged run's alarms and withdrawals marked."""
    if not titles:
        return []
    figure.set_layout_engine(None)
    _set_margins(figure, height_in * len(titles) - GAP_IN, legend_rows=0)
    add_grid = within.subgridspec if within else figure.add_gridspec
    grid = add_grid(len(titles), 1, hspace=GAP_IN / (height_in - GAP_IN))
    panels = list(grid.subplots(sharex=True, squeeze=False)[:, 0])
    onsets_s = [fault.at_s for fault in result.scenario.faults]
    alarms_s, withdrawals_s = (
        [each["t_s"] for each in _judged(result).scores[key]] for key in ("alarms", "withdrawals")
    )
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(title, y=1)
        axes.margins(x=0)
        _mark(axes, onsets_s, "onset", ONSET_COLOUR, "--")
        _mark(axes, alarms_s, "alarm", ALARM_COLOUR, "-")
        _mark(axes, withdrawals_s, "withdrawal", WITHDRAWAL_COLOUR, "-.")
    panels[-1].set_xlabel("Time (s)")
    return panels


def _set_margins(figure: Figure, panels_in: float, legend_rows: int) -> None:
    """Fixed, since working them out takes as long as drawing, and so that the page's time axes line up."""
    whole_in = legend_rows * LEGEND_ROW_IN + GAP_IN + panels_in + TIME_AXIS_IN
    figure.set_figheight(whole_in)
    figure.subplots_adjust(0.06, TIME_AXIS_IN / whole_in, 0.98, (TIME_AXIS_IN + panels_in) / whole_in)


def _mark(axes: Axes, times_s: Sequence[float], label: str, colour: str, style: str) -> None:
    """Upright lines, all as one, since a restless detector may raise thousands of alarms."""
    if times_s:
        line = Line2D(np.repeat(times_s, 3), np.tile([0, 1, np.nan], len(times_s)))
        line.set(label=label, color=colour, linestyle=style, linewidth=0.9, zorder=3)
        line.set_transform(axes.get_xaxis_transform())
        axes.add_artist(line)


def _variant_line(axes: Axes, result: Result, variant: str, values: np.ndarray) -> None:
    """The judged variant lies on top, where the oracle would often hide it."""
    _line(axes, result.outcomes[variant].trace["t_s"], values, variant, COLOURS[variant])
    axes.lines[-1].set_zorder(2.5 if variant == result.scenario.judged_variant else 2)


def _line(axes: Axes, t_s: np.ndarray, values: np.ndarray, label: str, colour: str) -> None:
    axes.plot(*thinned(t_s, values), label=label, color=colour, linewidth=0.9)


def _legend(figure: Figure) -> None:
    lines = {str(line.get_label()): line for axes in figure.axes for line in axes.lines}
    named = {label: line for label, line in lines.items() if not label.startswith("_")}
    if not named:
        return
    figure.legend(named.values(), named.keys(), loc="outside upper right", ncols=min(len(named), LEGEND_COLUMNS))
    if figure.get_layout_engine() is None:
        panels_in = (figure.subplotpars.top - figure.subplotpars.bottom) * figure.get_figheight()
        _set_margins(figure, panels_in, math.ceil(len(named) / LEGEND_COLUMNS))

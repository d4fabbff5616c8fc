"""A first look at a recording: its main channels against time, with gaps, faults and time on the ground."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from limphome.core.errors import InputError
from limphome.core.output import output_file, output_folder, whole_file, whole_files
from limphome.recordings import ReadOptions, Recording
from limphome.recordings.logs.common import COMMON_CHANNELS
from limphome.recordings.summary import describe_all, read_whole
from limphome.recordings.symptoms import symptoms
from limphome.reports.colours import ALARM_COLOUR
from limphome.reports.panels import as_shown, outline, stack

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_PANELS = 12
_PANELS = (
    "altitude(_command)?_m",
    "airspeed(_command)?_mps",
    "velocity_.*",
    "roll(_command)?_rad",
    "pitch(_command)?_rad",
    "yaw(_command)?_rad",
    ".*_rate_radps",
    "specific_force_.*",
    ".*_command",
)


def inspect(path: str | Path, options: ReadOptions | None = None, out: str | Path | None = None) -> dict[str, Any]:
    """Describe a file, folder or manifest. With `out`, a folder or a .png, also plot each recording there."""
    is_picture, is_chosen = str(out).lower().endswith(".png"), bool(options and options.channels)
    with (output_file if is_picture else output_folder)(out) as out:
        recordings = read_whole(path, options)
        summary = describe_all(recordings)
        if out is None:
            return summary
        if is_picture:
            if len(recordings) > 1:
                raise InputError(f"{path} holds {len(recordings)} recordings, so --out must be a folder.")
            with whole_file(out) as scratch:
                scratch.write_bytes(overview(recordings[0], is_chosen=is_chosen))
            return summary | {"plots": [str(out)]}
        names = [f"overview{f'-{index + 1}' * (len(recordings) > 1)}.png" for index in range(len(recordings))]
        earlier = {each.name for each in out.iterdir() if re.fullmatch(r"overview(-\d+)?\.png", each.name)}
        with whole_files(out, sorted({*names, *earlier})) as scratch:  # or some would pass for this run's
            for recording, name in zip(recordings, names, strict=True):
                (scratch / name).write_bytes(overview(recording, is_chosen=is_chosen))
        return summary | {"plots": [str(out / name) for name in names]}


def overview(recording: Recording, *, is_chosen: bool = False) -> bytes:
    """A PNG of a flight's common channels, or else, or if the channels were chosen, of the first ones."""
    from limphome.reports.figures import canvas, png

    common = [name for name in COMMON_CHANNELS if name in recording.channels]
    panels = [[name] for name in recording.channels]
    if len(panels) > MOST_PANELS and len(common) > 5 and not is_chosen:
        panels = [names for pattern in _PANELS if (names := list(filter(re.compile(pattern).fullmatch, common)))]
    panels = panels[:MOST_PANELS]
    shown = sum(map(len, panels))
    longest_name = max(len(name[-40:]) for names in panels for name in names)
    longest_symptom = sorted(symptoms(recording), key=lambda each: each.start_s - each.end_s)[:1]
    with canvas(0.9 + 1.25 * len(panels)) as figure:
        axes = stack(figure, [1] * len(panels), right_in=0.6 + 0.08 * longest_name)[:, 0]
        for axis, names in zip(axes, panels, strict=True):
            labels, units, scales = zip(*(as_shown(name, recording.channels[name].unit) for name in names), strict=True)
            outlines = map(outline, (recording.channels[name] for name in names), scales)
            lines = [axis.plot(*each, linewidth=0.8)[0] for each in outlines]
            if len(recording.channels[names[0]].t_s) < 50:
                lines[0].set_marker(".")
            axis.legend(lines, [each[-40:] for each in labels], loc="upper left", bbox_to_anchor=(1, 1))
            axis.set_ylabel(units[0].replace("°", "deg"))
            _shade(axis, recording, ALARM_COLOUR)
            for symptom in longest_symptom:
                axis.axvline(symptom.start_s, color=ALARM_COLOUR, linestyle="--", linewidth=0.8)
        for row, fault in enumerate(recording.faults[:4]):
            place = (max(fault.onset_s, recording.start_s), 1)
            text = f"{fault.target} {fault.kind}".strip()[:40]
            axes[0].annotate(
                text,
                place,
                (3, -10 - 11 * row),
                ("data", "axes fraction"),
                "offset points",
                color=ALARM_COLOUR,
            )
        axes[0].set_title(f"{Path(recording.name).name[-70:]}: {shown} of {len(recording.channels)} channels", y=1)
        key = ["grey: on the ground"] * (recording.flights_s is not None)
        key += ["red: labelled fault"] * bool(recording.faults)
        key += ["dashed: longest symptom"] * len(longest_symptom)
        axes[-1].set_xlabel("; ".join(["time in the file (s)", *key]))
        axes[-1].set_xlim(recording.start_s, max(recording.end_s, recording.start_s + 1e-3))
        return png(figure)


def _shade(axis: "Axes", recording: Recording, fault_colour: str) -> None:
    start_s, end_s = recording.start_s, recording.end_s
    faults_s = [(fault.onset_s, end_s if fault.end_s is None else fault.end_s) for fault in recording.faults]
    ground_s = [] if recording.flights_s is None else [start_s, *np.ravel(recording.flights_s), end_s]
    for spans_s, colour in ((faults_s, fault_colour), (ground_s, "black")):
        bars = [(a, b - a) for a, b in np.clip(np.reshape(spans_s, (-1, 2)), start_s, end_s)]
        axis.broken_barh(bars, (0, 1), transform=axis.get_xaxis_transform(), color=colour, alpha=0.1, linewidth=0)

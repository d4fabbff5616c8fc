"""The live view in a terminal: levels, a spectrum, scores, the rate and the losses."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from rich.columns import Columns
from rich.console import Console, Group, RenderableType
from rich.control import Control
from rich.live import Live
from rich.text import Text

from limphome.core import output
from limphome.hil.rig.monitoring import journal
from limphome.hil.rig.monitoring.session import Session
from limphome.hil.rig.monitoring.watcher import Watcher

REFRESH_HZ = 4
SPECTRUM_ROWS, SPECTRUM_RANGE_DB = 6, 48
EVENTS_SHOWN = 5
_SAVE_CURSOR, _RESTORE_CURSOR = "\x1b7", "\x1b8"
_BARS = " ▁▂▃▄▅▆▇█"
_STYLES = {"healthy": "green", "damaged": "bold red", "learning": "cyan"}


@contextmanager
def live_view(session: Session) -> Iterator[None]:
    """Shown on standard error, if that is a terminal. It then takes the place of the journal's log."""
    console = Console(stderr=True)
    if not console.is_terminal or console.is_dumb_terminal:
        yield
        return
    hidden: list[logging.LogRecord] = []  # that earlier files were moved, which is told once the view has closed

    def quiet(record: logging.LogRecord) -> bool:
        if record.name == output.log.name:
            hidden.append(record)
        return False

    for log in (journal.log, output.log):
        log.addFilter(quiet)
    try:
        with AbovePrompt(lambda: view(session, console.width), console):
            yield
    finally:
        for log in (journal.log, output.log):
            log.removeFilter(quiet)
        for record in hidden:
            output.log.handle(record)


class AbovePrompt(Live):
    """A full screen but for its last row, in which the cursor stays, so that what is being typed can be seen."""

    def __init__(self, draw: Callable[[], RenderableType], console: Console) -> None:
        super().__init__(console=console, screen=True, get_renderable=draw, refresh_per_second=REFRESH_HZ)

    def start(self, refresh: bool = False) -> None:
        rows = self.console.height
        super().start(refresh)
        self.console.control(Control.move_to(0, rows - 1), Control.show_cursor(True))

    def refresh(self) -> None:
        console = self.console
        if not console.is_alt_screen:  # an old Windows console
            return super().refresh()
        width, rows = Console(stderr=True).size
        console.size = width, rows - 1
        with console.capture() as frame:
            super().refresh()
        console.file.write(_SAVE_CURSOR + frame.get() + _RESTORE_CURSOR)
        return console.file.flush()


def view(session: Session, width: int) -> RenderableType:
    """The verdicts come first, since a small terminal cuts off the end."""
    sensor, watcher, recent = session.sensor, session.watcher, session.recent
    hint = (
        "Type, and press Enter: a note to mark, 'fault KIND', " + "'baseline', " * bool(session.detector) + "or 'quit'."
    )
    if not recent:
        state = "measuring its rate" if sensor.first_s else "waiting for samples"
        return Group(Text(f"{sensor.name}: {state}"), Text(hint, "dim"))
    measured = f"{sensor.measured_hz:.1f} Hz" if sensor.measured_hz else f"{sensor.rate_hz:g} Hz nominal"
    counts = f"{sensor.t_s:.1f} s   {measured}   {sensor.samples:,} samples, {sensor.dropped_samples:,} lost"
    lines: list[RenderableType] = [Text.assemble((sensor.name, "bold"), "   ", counts)]
    if sensor.recorder and sensor.recorder.error:
        lines.append(Text(sensor.recorder.error, "bold red"))
    values, faults = np.concatenate([each.values for each in recent]), dict(sensor.journal.faults)
    if watcher:
        lines += [Text(), *_verdicts(watcher, journal.WHOLE_SENSOR in faults)]
    lines += [Text(), Columns(_levels(session, values, faults), padding=(0, 2))]
    if session.axes:
        lines += [Text(), *_spectrum(values[:, session.axes], sensor.rate_hz, max(20, min(width - 1, 100)))]
    events = (Text(f"{each['t_s']:7.1f} s  {each['text']}") for each in list(sensor.journal.events)[-EVENTS_SHOWN:])
    return Group(*lines, Text(), *events, Text(hint, "dim"))


def _verdicts(watcher: Watcher, is_silent: bool) -> Iterator[Text]:
    states = watcher.states()
    for target, state in states.items():
        (score, obstacle), coverage = watcher.stream.latest[target], watcher.stream.coverage[target]
        gauge = f"{target:{max(map(len, states))}} {_gauge(math.nan if is_silent else score)}  "
        yield Text.assemble(gauge, (state, _STYLES.get(state, "bold yellow")))
        if state == "not judged" and not obstacle:
            yield Text(f"  {coverage.explanation()}", "dim")
        else:
            now = f"; just now, {coverage.reason(obstacle)}" if obstacle else ""
            yield Text(f"  not judged for {coverage.unjudged_share:.0%} of the time{now}", "dim")


def _levels(session: Session, values: np.ndarray, faults: dict[str, str]) -> Iterator[Text]:
    columns = session.sensor.columns
    for place, (name, unit) in enumerate(zip(columns.names, columns.units, strict=True)):
        level = f"{values[:, place].std():7.4g} RMS" if place in session.axes else f"{values[-1, place]:7.5g}"
        fault = faults.get(journal.WHOLE_SENSOR) or faults.get(name, "")
        yield Text.assemble((name, "bold"), f" {level} {unit}".rstrip(), " ", (fault, "bold yellow"))


def _gauge(score: float) -> str:
    """The threshold is in the middle."""
    cells = ("█" * (0 if math.isnan(score) else round(min(score, 2) * 10))).ljust(20, "·")
    return f"score {'   -' if math.isnan(score) else format(score, '4.2f')} {cells[:10]}|{cells[10:]}"


def _spectrum(values: np.ndarray, rate_hz: float, width: int) -> list[Text]:
    """The loudest line of any axis in each of `width` bands."""
    tapered = np.nan_to_num(values - values.mean(axis=0)) * np.hanning(len(values))[:, None]
    length = max(len(values), 2 * width)
    amplitudes = np.abs(np.fft.rfft(tapered, length, axis=0)).max(axis=1) + 1e-30
    bands = np.maximum.reduceat(amplitudes, np.arange(width) * len(amplitudes) // width)
    heights = np.clip(1 + 20 * np.log10(bands / max(bands.max(), 1e-12)) / SPECTRUM_RANGE_DB, 0, 1) * SPECTRUM_ROWS
    rows = [np.clip(np.rint(8 * (heights - row)), 0, 8).astype(int) for row in reversed(range(SPECTRUM_ROWS))]
    peak = f"peak {amplitudes.argmax() * rate_hz / length:.0f} Hz, {SPECTRUM_RANGE_DB} dB shown"
    top = f"{rate_hz / 2:g} Hz"
    axis = Text("0" + peak.center(width - 1 - len(top)) + top, "dim")
    return [*(Text("".join(_BARS[each] for each in row), "blue") for row in rows), axis]

"""The live view in a terminal: levels, a spectrum, scores, the rate and the losses."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from limphome.hil.rig import journal
from limphome.hil.rig.session import Session

REFRESH_HZ = 4
SPECTRUM_ROWS, SPECTRUM_RANGE_DB = 6, 48
EVENTS_SHOWN = 5
_BARS = " ▁▂▃▄▅▆▇█"
_STYLES = {"healthy": "green", "damaged": "bold red", "not judged": "dim", "learning": "cyan"}


@contextmanager
def live_view(session: Session) -> Iterator[None]:
    """Shown on standard error, if that is a terminal. It then takes the place of the journal's log."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield
        return

    def quiet(record: logging.LogRecord) -> bool:
        return False

    journal.log.addFilter(quiet)
    try:
        draw = partial(view, session, console.width)
        with Live(console=console, screen=True, get_renderable=draw, refresh_per_second=REFRESH_HZ):
            yield
    finally:
        journal.log.removeFilter(quiet)


def view(session: Session, width: int) -> RenderableType:
    sensor, watcher, recent = session.sensor, session.watcher, session.recent
    if not recent:
        return Text(f"{sensor.name}: {'measuring its rate' if sensor.first_s else 'waiting for samples'}")
    measured = f"{sensor.measured_hz:.1f} Hz" if sensor.measured_hz else f"{sensor.rate_hz:g} Hz nominal"
    counts = f"{sensor.t_s:.1f} s   {measured}   {sensor.samples:,} samples, {sensor.dropped_samples:,} lost"
    lines, faults = [Text.assemble((sensor.name, "bold"), "   ", counts), Text()], dict(sensor.journal.faults)
    values = np.concatenate([each.values for each in recent])
    name_width = max(map(len, [*sensor.columns.names, *(watcher.judge.detector.targets if watcher else ())]))
    for place, (name, unit) in enumerate(zip(sensor.columns.names, sensor.columns.units, strict=True)):
        level = f"{values[:, place].std():9.4g} RMS" if place in session.axes else f"{values[-1, place]:9.5g}"
        fault = faults.get(journal.WHOLE_SENSOR) or faults.get(name, "")
        lines.append(Text.assemble(f"{name:{name_width}} {level} {unit}  ", (fault, "bold yellow")))
    if session.axes:
        lines += [Text(), *_spectrum(values[:, session.axes], sensor.rate_hz, max(20, min(width - 1, 100)))]
    if watcher:
        lines.append(Text())
        for (target, state), score in zip(watcher.states().items(), watcher.scores, strict=True):
            gauge = _gauge(math.nan if journal.WHOLE_SENSOR in faults else score)
            lines.append(Text.assemble(f"{target:{name_width}} {gauge}  ", (state, _STYLES.get(state, "bold yellow"))))
    lines += [
        Text(),
        *(Text(f"{each['t_s']:7.1f} s  {each['text']}") for each in list(sensor.journal.events)[-EVENTS_SHOWN:]),
    ]
    if sensor.recorder and sensor.recorder.error:
        lines.append(Text(sensor.recorder.error, "bold red"))
    hint = "Type, and press Enter: a note to mark, 'fault KIND', " + "'baseline', " * bool(watcher) + "or 'quit'."
    return Group(*lines, Text(hint, "dim"))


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

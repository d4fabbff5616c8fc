"""A live sensor: from what arrives to samples on one even clock, with its rate checked and its losses counted."""

import math
import statistics
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from limphome.core.errors import InputError
from limphome.detectors.inputs import RATE_TOLERANCE
from limphome.hil.rig.monitoring.journal import WHOLE_SENSOR, Journal
from limphome.hil.rig.monitoring.losses import Bridge, LossCounter
from limphome.hil.rig.monitoring.recorder import FLUSH_S, Recorder
from limphome.hil.rig.monitoring.timing import RateMeter, plain_rate_hz, usual_step
from limphome.hil.rig.protocols.columns import Columns
from limphome.hil.rig.sources.reader import Arrival, Reader
from limphome.hil.rig.sources.source import Source, SourceOptions, check_rate

SILENCE_S = 0.5
QUICK_S, THOROUGH_S = 2.0, 10.0  # stretches over which the rate is measured: while in doubt, and after that
STAMPS_S = 1.0  # of a device's time stamps, to learn their step
MEASUREMENTS = 3  # of a rate that nobody has stated
COUNTER_ROWS = 200  # no vibration rises so many times in a row
MOST_HELD_VALUES = 5_000_000  # while the rate is unknown


class Chunk(NamedTuple):
    """Samples in an unbroken row. `first` counts from the first of all, lost ones included."""

    first: int
    values: np.ndarray  # float32 (samples, channels)
    arrived_s: float


class LiveSensor:
    """Holds the first samples back until their rate is known to fit, and from then on passes them straight on.

    Attributes:
        rate_hz: the rate of the samples' own clock, which is the `wanted_hz` if there is one. 0 until it is known.
        measured_hz: the latest measurement of the rate against the computer's clock.
    """

    columns: Columns

    def __init__(
        self,
        source: Source,
        name: str,
        options: SourceOptions,
        wanted_hz: float | None,
        path: Path | None,
        wake: threading.Event,
    ) -> None:
        self.name, self._source, self._options, self._wanted_hz = name, source, options, wanted_hz or options.rate_hz
        self.rate_hz, self.has_ended = 0.0, False
        self.measured_hz: float | None = None
        self.first_s: float | None = None
        self.samples = self.dropped_samples = self._held_samples = 0
        self._wanted_by = "the detector needs" if wanted_hz else "was stated" if options.rate_hz else "it began with"
        self._meter, self._measurements, self._misfits = RateMeter(), list[float](), 0
        self._held: list[tuple[Arrival, bool]] = []
        self._drafted = 0  # how many of those are written
        self._last_s = self._drafted_s = self._taken_s = self._waited_s = 0.0
        self.recorder = Recorder(path) if path else None
        self.journal = Journal(self.recorder)
        self.reader = Reader(source, name, wake)

    @property
    def t_s(self) -> float:
        """The time that the samples have reached."""
        if self.rate_hz:
            return (self.samples + self.dropped_samples) / self.rate_hz
        if self._wanted_hz:
            return self._held_samples / self._wanted_hz
        return self._last_s - (self.first_s or self._last_s)

    @property
    def silent_s(self) -> float:
        """For how long it has now been silent or unplugged."""
        return time.perf_counter() - self._last_s if WHOLE_SENSOR in self.journal.faults else 0.0

    def take(self, *, is_last: bool = False) -> list[Chunk]:
        """What has arrived since the last call."""
        try:
            chunks = [chunk for arrival in self.reader.take() for chunk in self._receive(arrival)]
            if self._held and (is_last or self.has_ended):
                chunks += self._settle(is_last=True)
            self._notice_silence()
        except InputError as error:
            raise InputError(f"Cannot use {self.name}: {error}") from error
        if self.recorder:
            self.recorder.flush()
        return chunks

    def summary(self) -> dict[str, Any]:
        return {
            "source": self.name,
            "samples": self.samples,
            "dropped_samples": self.dropped_samples,
            "duration_s": round(self.t_s, 3),
            "rate_hz": self.rate_hz,
            "measured_rate_hz": self.measured_hz and round(self.measured_hz, 3),
            "sensor_faults": self.journal.of_kind("sensor_fault", "channel", "fault"),
            "marks": self.journal.of_kind("mark", "text"),
            "recording": self.recorder and str(self.recorder.path),
            "recording_error": (self.recorder and self.recorder.error) or None,
        }

    def close(self) -> None:
        self.reader.close()
        if self.recorder:
            self._draft()
            self.recorder.close()

    def _receive(self, arrival: Arrival) -> list[Chunk]:
        journal = self.journal
        if isinstance(arrival.error, EOFError):
            self.has_ended = True
        elif isinstance(arrival.error, OSError):
            journal.set_fault(self.t_s, WHOLE_SENSOR, "unplugged")
            self._draft()
        elif arrival.error:
            raise arrival.error
        if not len(arrival.values):
            return []
        if self.first_s is None:
            self.first_s, self.columns = arrival.at_s, Columns(self._source.columns, self._options)
        after_silence, self._last_s, self._waited_s = WHOLE_SENSOR in journal.faults, arrival.at_s, 0.0
        if after_silence:
            self._meter.restart()
        if self.rate_hz:
            chunks = list(self._place(arrival, after_silence))
            self._measure(self.samples + self.dropped_samples, arrival.at_s)
        else:
            self._held.append((arrival, after_silence))
            self._held_samples += len(arrival.values)
            self._measure(arrival.numbers[-1], arrival.at_s)
            chunks = self._settle(is_last=self._held_samples * arrival.values.shape[1] > MOST_HELD_VALUES)
        journal.set_fault(self.t_s, WHOLE_SENSOR, None)
        return chunks

    def _notice_silence(self) -> None:
        """Time in which this process stood still does not count, for the samples may be waiting to be read."""
        now_s = time.perf_counter()
        self._waited_s, self._taken_s = self._waited_s + min(now_s - self._taken_s, SILENCE_S / 4), now_s
        if self._waited_s > SILENCE_S and self.first_s and WHOLE_SENSOR not in self.journal.faults:
            self.journal.set_fault(self.t_s, WHOLE_SENSOR, "silent")
            self._draft()

    @property
    def _tells_its_rate(self) -> bool:
        return bool(self._source.rate_hz) or self.columns.time is not None

    def _measure(self, number: float, at_s: float) -> None:
        self._meter.add(number, at_s)
        if self._meter.span_s < (THOROUGH_S if self.rate_hz and self.measured_hz and not self._misfits else QUICK_S):
            return
        self.measured_hz = measured_hz = self._meter.rate_hz or 0.0
        self._meter.restart()
        if self.rate_hz:
            self.journal.file(self.t_s, "rate", rate_hz=round(measured_hz, 3))
        else:
            self._measurements.append(measured_hz)
        if self._wanted_hz and not self._tells_its_rate:  # one misfit may be a sender's hiccup
            self._misfits = 0 if _fits(measured_hz, self._wanted_hz) else self._misfits + 1
            if self._misfits > 1:
                raise self._wrong_rate(measured_hz)

    def _settle(self, is_last: bool) -> list[Chunk]:
        """Release the samples that are held, if their rate can now be told."""
        if self._tells_its_rate:
            is_known = self.columns.time is None or self.t_s >= STAMPS_S
        else:
            is_known = len(self._measurements) >= (1 if self._wanted_hz else MEASUREMENTS) and not self._misfits
        if not (is_known or is_last):
            if self._last_s >= self._drafted_s + FLUSH_S:
                self._draft(tolerance=RATE_TOLERANCE)
            return []
        own_hz = self._own_rate_hz()
        if self.columns.time is not None and not self._stamp_steps():
            raise InputError("its time does not rise. Skip that column with '-' in --columns.")
        if not own_hz:
            raise InputError("it ended before its rate could be measured. State it with --rate.")
        if not _fits(own_hz, self._wanted_hz or own_hz):
            raise self._wrong_rate(own_hz)
        rate_hz = self._wanted_hz or self._source.rate_hz or plain_rate_hz(own_hz)
        check_rate(rate_hz, len(self.columns.names), "its rate")
        self.rate_hz = self._wanted_hz = rate_hz
        is_marked = self._source.counts_samples or self.columns.marks is not None
        self._losses = LossCounter(*(self._stamp_steps() or (1.0, 1.5)), is_marked)
        self._bridge = Bridge(self.rate_hz)
        if self.recorder:
            self.recorder.begin(self.columns.names, self.columns.units, self.rate_hz)
        self._notice_counters()
        self._meter.restart()
        held, self._held = self._held, []
        return [chunk for each in held for chunk in self._place(*each)]

    def _notice_counters(self) -> None:
        """With --columns one place off, a clock is taken for an axis."""
        first_rows = np.concatenate([arrival.values[:COUNTER_ROWS] for arrival, _ in self._held[:COUNTER_ROWS]])
        steps = np.diff(self._channels(first_rows[1:]), axis=0)  # the first may be cut
        for name, own in zip(self.columns.names, steps.T, strict=True):
            if (own >= 0).all() and np.count_nonzero(own) > COUNTER_ROWS:
                text = f"{name} only counts up. If it is the device's clock, call it 'time' in --columns"
                self.journal.note(0.0, "counter", text, channel=name)

    def _stamp_steps(self) -> tuple[float, float] | None:
        if self.columns.time is None:
            return None
        return usual_step(np.concatenate([arrival.values[:, self.columns.time] for arrival, _ in self._held]))

    def _own_rate_hz(self) -> float | None:
        """The best that is known so far."""
        arriving_hz = self._meter.rate_hz if self._meter.span_s > QUICK_S / 2 else None
        if self._measurements:
            arriving_hz = self._measurements[-1] if self._wanted_hz else statistics.median(self._measurements)
        if steps := self._stamp_steps():
            roughly_hz = self._wanted_hz or arriving_hz or self._meter.rate_hz or 1 / steps[0]
            return 1 / steps[0] / (self.columns.time_unit_s or 1000.0 ** -round(math.log(steps[0] * roughly_hz, 1000)))
        return self._source.rate_hz or arriving_hz or self._wanted_hz or self._meter.rate_hz

    def _draft(self, tolerance: float = 0.0) -> None:
        """Write the held samples with provisional times, so that a kill or a refusal loses none of them.

        Those written before are written again only if the rate has moved by more than the `tolerance`.
        """
        self._drafted_s = self._last_s
        if not (self.recorder and self._held and (rate_hz := self._own_rate_hz())):
            return
        if abs(self.recorder.rate_hz / plain_rate_hz(rate_hz) - 1) > tolerance:
            self.recorder.begin(self.columns.names, self.columns.units, plain_rate_hz(rate_hz))
            self._drafted = 0
        if fresh := [arrival.values for arrival, _ in self._held[self._drafted :]]:
            self.recorder.add(self._held_samples - sum(map(len, fresh)), self._channels(np.concatenate(fresh)))
        self._drafted = len(self._held)
        self.recorder.flush(now=True)

    def _wrong_rate(self, rate_hz: float) -> InputError:
        return InputError(
            f"it runs at {rate_hz:.0f} Hz, not the {self._wanted_hz:g} Hz that {self._wanted_by}. Set the sensor's "
            "rate, check that the link can carry it, or train on a recording at this rate."
        )

    def _channels(self, values: np.ndarray) -> np.ndarray:
        values = values[:, self.columns.places]
        return np.where(np.abs(values) < 1e18, values, np.nan).astype(np.float32)  # its square must fit a float32

    def _place(self, arrival: Arrival, after_silence: bool) -> Iterator[Chunk]:
        marks = arrival.numbers if self.columns.marks is None else arrival.values[:, self.columns.marks]
        missing = self._losses.missing(marks, arrival.at_s, self.measured_hz or self.rate_hz, after_silence)
        values, starts = self._channels(arrival.values), [0, *(np.flatnonzero(missing[1:]) + 1).tolist()]
        for start, end in zip(starts, [*starts[1:], len(values)], strict=True):
            rows, lost = values[start:end], int(missing[start])
            if lost:
                self.journal.file(self.t_s, "loss", samples=lost)
            self.samples, self.dropped_samples = self.samples + len(rows), self.dropped_samples + lost
            rows = self._bridge.extend(rows, lost)
            first = self.samples + self.dropped_samples - len(rows)
            if self.recorder:
                self.recorder.add(first, rows)
            yield Chunk(first, rows, arrival.at_s)


def _fits(rate_hz: float, wanted_hz: float) -> bool:
    return abs(rate_hz / wanted_hz - 1) <= RATE_TOLERANCE

"""Named channels out of a batch's records: what its detectors read, and what its traces keep."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from limphome.core.errors import InputError, suggest
from limphome.dynamics.parts import VIBRATION_RATE_HZ
from limphome.dynamics.vibration import DRIVERS, Vibration, VibrationInput
from limphome.scenarios.scenario import Scenario
from limphome.simulation.feeds import ChannelBlock
from limphome.simulation.jobs import Job
from limphome.simulation.kinds import KINDS
from limphome.simulation.kinds.kind import Channels

MAX_KEPT_VALUES = 250_000_000  # a gigabyte, in single precision
JOINED_SPANS = 100


class _KeptSpans:
    """Arrays (runs, rows, samples), joined a few at a time while they are still in the processor's cache."""

    def __init__(self, rate_hz: int) -> None:
        self._rate_hz, self._joined, self._latest = rate_hz, list[np.ndarray](), list[np.ndarray]()

    def append(self, span: np.ndarray) -> None:
        self._latest.append(span)
        if len(self._latest) == JOINED_SPANS:
            self._joined.append(np.concatenate(self._latest, axis=2))
            self._latest = []

    def table(self, rows: dict[str, int], run: int, samples: int) -> Channels:
        if not (spans := self._joined + self._latest):
            return {}
        wanted = list(rows.values())
        values = np.concatenate([span[run, wanted] for span in spans], axis=1)[:, :samples]
        return {"t_s": np.arange(samples) / self._rate_hz} | dict(zip(rows, values, strict=True))


class TraceBuffer:
    """Copies only the channels that are needed, and makes vibration only if that is."""

    def __init__(
        self, runs: np.ndarray, jobs: Sequence[Job], monitored: Collection[str], keep_trace: bool, keep_vibration: bool
    ) -> None:
        scenario, kind = jobs[0].scenario, KINDS[jobs[0].scenario.vehicle.kind]
        known, truth = _views(runs, scenario)
        self._vibration_rows = {
            each.signals[0].name: row for row, each in enumerate(scenario.vehicle.vibration_sensors)
        }
        for name in monitored:
            if name not in (readable := [*known, *self._vibration_rows]):
                raise InputError(
                    f"A detector reads '{name}', which {scenario.vehicle_name} lacks. {suggest(name, readable)}"
                )
        tapped, self._vibration = {}, None
        if keep_vibration or self._vibration_rows.keys() & monitored:
            drivers = [f"true.{each.name}.{driver}" for each in scenario.vehicle.propellers for driver in DRIVERS]
            tapped = {name: truth[name] for name in drivers}
            inputs = [
                VibrationInput(each.vehicle, job.faults, each.seed, kind.ambient_vibration_mps2(each))
                for job in jobs
                for each in [job.scenario]
            ]
            self._vibration = Vibration(inputs, scenario.dt_s)
        tallies = _tallies(runs, scenario) if keep_trace else {}
        tapped |= known | truth | tallies if keep_trace else {name: known[name] for name in monitored if name in known}
        rows = {name: row for row, name in enumerate(tapped)}
        self._known_rows = {name: rows[name] for name in known if name in rows}
        self._trace_rows = {name: rows[name] for name in known | truth} if keep_trace else {}
        self._tally_rows = {name: rows[name] for name in tallies}
        self._rate_hz, self._keep_vibration = scenario.rate_hz, keep_vibration
        self._kept_ticks, self._kept_vibration = _KeptSpans(scenario.rate_hz), _KeptSpans(VIBRATION_RATE_HZ)
        self.words = runs.view(np.float64).reshape(len(runs), -1)
        self.known, self.taps = known, self.columns(tapped.values())

    def columns(self, views: Iterable[np.ndarray]) -> np.ndarray:
        """Where in a row of `words` these float fields of the records lie."""
        return np.array([(view.ctypes.data - self.words.ctypes.data) // 8 for view in views], np.int64)

    def blank(self, ticks: int) -> np.ndarray:
        return np.empty((len(self.words), len(self.taps), ticks), np.float32)

    def keep(self, recorded: np.ndarray) -> list[ChannelBlock]:
        """Take a span that the loop has filled, and give what a detector may read of it."""
        blocks = [ChannelBlock(recorded, self._known_rows, self._rate_hz)]
        if self._trace_rows:
            self._kept_ticks.append(recorded)
        if self._vibration:
            drivers = recorded[:, : len(self._vibration_rows) * len(DRIVERS)]
            readings = self._vibration.sample(drivers.reshape(len(recorded), -1, len(DRIVERS), recorded.shape[2]))
            blocks.append(ChannelBlock(readings, self._vibration_rows, VIBRATION_RATE_HZ))
            if self._keep_vibration:
                self._kept_vibration.append(readings)
        return blocks

    def channels(self, run: int, ticks: int) -> Channels:
        return self._kept_ticks.table(self._trace_rows, run, ticks)

    def tallies(self, run: int, ticks: int) -> Channels:
        return self._kept_ticks.table(self._tally_rows, run, ticks)

    def vibration(self, run: int, ticks: int) -> Channels:
        samples = ticks * VIBRATION_RATE_HZ // self._rate_hz
        return self._kept_vibration.table(self._vibration_rows, run, samples)


def readable_channels(scenario: Scenario) -> list[str]:
    """All that a detector may read."""
    known, _ = _views(np.zeros(1, KINDS[scenario.vehicle.kind].run_state.dtype), scenario)
    return [*known, *(each.signals[0].name for each in scenario.vehicle.vibration_sensors)]


def values_kept(scenario: Scenario, with_vibration: bool) -> float:
    """How many numbers the traces of all its variants hold, if each takes its whole time."""
    channels = sum(map(len, _views(np.zeros(1, KINDS[scenario.vehicle.kind].run_state.dtype), scenario)))
    per_second = channels * scenario.rate_hz + with_vibration * len(scenario.vehicle.propellers) * VIBRATION_RATE_HZ
    return per_second * scenario.duration_s * len(scenario.variants)


def check_trace_size(scenario: Scenario, with_vibration: bool) -> None:
    if (values := values_kept(scenario, with_vibration)) > MAX_KEPT_VALUES:
        longest_s = int(scenario.duration_s * MAX_KEPT_VALUES / values)
        raise InputError(
            f"{scenario.name} could record {values / 1e6:,.0f} million values, and the limit is "
            f"{MAX_KEPT_VALUES // 10**6} million. Keep duration_s to {longest_s}, or run fewer variants. "
            "A sweep that exports nothing has no such limit."
        )


def _tallies(runs: np.ndarray, scenario: Scenario) -> Channels:
    """The running sums and extremes that scores come from, by score."""
    card, actuators = runs["card"], runs["plant"]["actuators"]
    return {
        "cross_track_rms_m": card["cross_track_m2"],
        "cross_track_max_m": card["worst_cross_track_m"],
        "energy_wh": actuators["energy_j"],
        "damaged_revolutions": actuators["damaged_revolutions"],
    } | {score: runs["tally"][field] for score, field in KINDS[scenario.vehicle.kind].tallies.items()}


def _views(runs: np.ndarray, scenario: Scenario) -> tuple[Channels, Channels]:
    """Float fields of the records by channel name: what a real vehicle knows, and the truth."""
    vehicle, kind, bus = scenario.vehicle, KINDS[scenario.vehicle.kind], runs["bus"]
    signals = [signal for sensor in vehicle.bus_sensors for signal in sensor.signals]
    known = {signal.name: bus["sensed"][:, index] for index, signal in enumerate(signals)}
    truth = kind.truth(runs, vehicle) | {"cross_track_m": runs["card"]["cross_track"]["distance_m"]}
    truth["legs_passed"] = runs["card"]["progress"]["legs_passed"]
    for slot, actuator in enumerate(vehicle.actuators):
        known[actuator.command_channel] = bus["command"][:, slot]
        if actuator.propeller:
            state = runs["plant"]["actuators"]["each"][:, slot]
            truth |= {f"{actuator.name}.{driver}": state[driver] for driver in DRIVERS}
    return known | kind.intentions(runs["pilot"], vehicle), {f"true.{name}": view for name, view in truth.items()}

"""Faults that a sensor's own channels give away: silence, a frozen value and spikes."""

import math

import numpy as np

from limphome.core.compiled import inline, kernel
from limphome.core.records import Record, fill
from limphome.detectors.methods.residual.blocks import Blocks
from limphome.detectors.methods.residual.relations import RelationSet
from limphome.detectors.methods.residual.tables import RecordRows

SPIKE_OVER_JITTER = 5.0  # a damaged propeller shakes the IMU at every reading, which is no fault of the sensor
LEAST_SPIKE = 0.15  # of a typical fault's size
SPIKE_MEMORY_S = 6.0  # two spikes within this time fail a sensor, and so long without one clears it
SILENCES_TO_FAIL = 3.0  # times the longest of healthy runs
RETURN_S = 1.0  # how long a silent sensor must have been back
MOST_SCORE = 10.0


class ChannelCheck(Record):
    sensor: int  # the target that the channel belongs to
    largest_spike: float  # in healthy runs, with a margin
    longest_silence: float  # in healthy runs, in blocks
    silence: float  # blocks since the reading last changed
    back_s: float  # since a silence that failed it
    calm_s: float  # since the last spike
    is_spiking: bool
    was_bad: bool  # in the last block, whose last sample is this one's first


class ChannelChecks:
    def __init__(self, form: RelationSet, largest_spike: np.ndarray, longest_silence: np.ndarray, runs: int) -> None:
        sensors = [form.targets.index(sensor) for sensor, channels in form.sensors.items() for _ in channels]
        self._checks, self._form = np.zeros((runs, len(sensors)), ChannelCheck.dtype), form
        self._targets, self._readings = len(form.targets), len(form.readings)
        sizes = np.array([size for channels in form.sensors.values() for size in channels.values()])
        largest_spike = np.maximum(largest_spike, LEAST_SPIKE * sizes)
        fill(self._checks, largest_spike=largest_spike, longest_silence=longest_silence, sensor=sensors)
        fill(self._checks, back_s=math.inf, calm_s=math.inf)

    def ignore(self, is_absent: np.ndarray) -> None:
        """By reading: those that the stream does not have."""
        self._checks["longest_silence"][:, is_absent] = math.inf

    def screen(self, blocks: Blocks) -> tuple[np.ndarray, np.ndarray]:
        """Make NaN what is silent or spiked. By block, run and target: the scores, and whether anything was."""
        shape = len(blocks.mean), len(self._checks), self._targets
        scores, is_blanked = np.zeros(shape), np.zeros(shape, bool)
        _screen(self._checks, *blocks, self._readings, self._form.block_s, scores, is_blanked)
        return scores, is_blanked


@kernel
def _screen(
    checks: RecordRows[ChannelCheck],
    mean: np.ndarray,
    slope: np.ndarray,
    spike: np.ndarray,
    jitter: np.ndarray,
    moved: np.ndarray,
    readings: int,
    block_s: float,
    scores: np.ndarray,
    is_blanked: np.ndarray,
) -> None:
    blocks, _, runs = mean.shape
    for block in range(blocks):
        for run in range(runs):
            if _is_all_nan(mean[block, readings:, run]):  # with no command, the stream has ended or has a gap
                scores[block, run] = np.nan
                continue
            for index, check in enumerate(checks[run]):
                at = block, index, run
                is_spike = spike[at] > max(check.largest_spike, SPIKE_OVER_JITTER * jitter[at])
                score = max(_silence(check, moved[at] > 0, block_s), _spikes(check, is_spike, block_s))
                scores[block, run, check.sensor] = max(scores[block, run, check.sensor], min(score, MOST_SCORE))
                is_bad = is_spike or check.silence > check.longest_silence
                if is_bad or check.was_bad or math.isnan(mean[at]):
                    mean[at] = slope[at] = np.nan
                    is_blanked[block, run, check.sensor] = True
                check.was_bad = is_bad


@inline
def _is_all_nan(values: np.ndarray) -> bool:
    count = 0
    for value in values:
        count += math.isnan(value)
    return count == len(values)


@inline
def _silence(check: ChannelCheck, has_moved: bool, block_s: float) -> float:
    check.silence = 0 if has_moved else check.silence + 1
    score = check.silence / (SILENCES_TO_FAIL * check.longest_silence + 1.5)
    check.back_s = 0.0 if score > 1 else check.back_s + block_s
    return max(score, 1.1) if check.back_s < RETURN_S else score


@inline
def _spikes(check: ChannelCheck, is_spike: bool, block_s: float) -> float:
    """Spikes in neighbouring blocks may be one event, such as the start of a vibration."""
    check.calm_s += block_s
    check.is_spiking &= check.calm_s < SPIKE_MEMORY_S
    if is_spike and check.calm_s > 1.5 * block_s:
        check.is_spiking, check.calm_s = check.calm_s < SPIKE_MEMORY_S, 0.0
    return 2.0 if check.is_spiking else 0.5 * (check.calm_s < SPIKE_MEMORY_S)

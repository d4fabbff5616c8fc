"""Faults that a sensor's own channels give away: silence, a frozen value and spikes."""

import math

import numpy as np

from limphome.core.compiled import kernel
from limphome.core.records import Record, Records, fill
from limphome.detectors.methods.residual.blocks import Blocks
from limphome.detectors.methods.residual.layout import RelationLayout
from limphome.detectors.methods.residual.tracker import POST_FAULT_MARGIN

SPIKES_TO_FAIL = 1.5  # a count that fades, so two that come close together
SPIKE_OVER_USUAL = 6.0
SPIKE_OVER_LAST = 3.0  # a damaged propeller shakes the IMU in every block, which is no fault of the sensor


class ChannelCheck(Record):
    sensor: int  # the target that the channel belongs to
    largest_spike: float  # in healthy runs, with a margin
    longest_silence: float  # likewise, in blocks
    usual_spike: float
    last_spike: float
    spikes: float  # a count that fades
    silence: float  # blocks since the reading last changed


class ChannelChecks:
    def __init__(
        self, layout: RelationLayout, largest_spike: np.ndarray, longest_silence: np.ndarray, runs: int
    ) -> None:
        targets = [layout.targets.index(sensor) for sensor, channels in layout.form.sensors.items() for _ in channels]
        self._checks, self._involves = ChannelCheck.zeros(runs, len(targets)), layout.involves
        self._sensed = slice(len(targets))  # the sensors' channels come before the commands
        fill(self._checks, largest_spike=largest_spike, longest_silence=longest_silence, sensor=targets)

    def score(self, block: Blocks, by_relation: np.ndarray, has_fault: np.ndarray, out: np.ndarray) -> list[list[int]]:
        """Fill `out` (runs, targets) with the worst of each part's checks and relations.

        Returns the run and target of each sensor that has just failed a check.
        """
        failed = np.zeros(out.shape, bool)
        commands, spikes, moved = map(
            np.ascontiguousarray, (block.mean[-1], block.spike[self._sensed], block.moved[self._sensed])
        )
        is_any = _score(self._checks, commands, spikes, moved, has_fault, by_relation, self._involves, out, failed)
        return np.argwhere(failed).tolist() if is_any else []


@kernel
def _score(
    checks: Records[ChannelCheck],
    commands: np.ndarray,
    spikes: np.ndarray,
    moved: np.ndarray,
    has_fault: np.ndarray,
    by_relation: np.ndarray,
    involves: np.ndarray,
    out: np.ndarray,
    failed: np.ndarray,
) -> bool:
    is_any = False
    for run in range(len(checks)):
        if math.isnan(commands[run]):  # the stream has ended, or has a gap
            out[run] = np.nan
            continue
        for target in range(len(involves)):
            worst = 0.0
            for relation in range(involves.shape[1]):
                worst = max(worst, by_relation[run, relation] * involves[target, relation])
            out[run, target] = worst
        for channel in range(len(spikes)):
            check = checks[run, channel]
            before = max(check.silence / check.longest_silence, check.spikes / SPIKES_TO_FAIL)
            limit = max(
                check.largest_spike * (POST_FAULT_MARGIN if has_fault[run] else 1), SPIKE_OVER_USUAL * check.usual_spike
            )
            check.silence = 0 if moved[channel, run] else check.silence + 1
            is_isolated = spikes[channel, run] > max(limit, SPIKE_OVER_LAST * check.last_spike)
            check.spikes, check.last_spike = 0.99 * check.spikes + is_isolated, spikes[channel, run]
            check.usual_spike += 0.1 * (min(spikes[channel, run], check.largest_spike) - check.usual_spike)
            score = max(check.silence / check.longest_silence, check.spikes / SPIKES_TO_FAIL)
            out[run, check.sensor] = max(out[run, check.sensor], min(score, 10.0))
            if before <= 1 < score:
                failed[run, check.sensor] = is_any = True
    return is_any

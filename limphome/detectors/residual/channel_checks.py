"""Faults that a sensor's own channels give away: silence, a frozen value and spikes."""

import math

import numpy as np

from limphome.core.compiled import kernel, record
from limphome.detectors.residual.blocks import Blocks
from limphome.detectors.residual.table import Table
from limphome.detectors.residual.tracker import WARY_MARGIN

SPIKES_TO_FAIL = 1.5  # a count that fades, so two that come close together
SPIKE_OVER_USUAL = 6.0

CHECK = record("largest_spike longest_silence usual_spike spikes silence", "target")


class ChannelChecks:
    def __init__(self, table: Table, largest_spike: np.ndarray, longest_silence: np.ndarray, runs: int) -> None:
        targets = [table.targets.index(sensor) for sensor, channels in table.form.sensors.items() for _ in channels]
        self._checks, self._involves = np.zeros((runs, len(targets)), CHECK), table.involves
        for name, values in (
            ("largest_spike", largest_spike),
            ("longest_silence", longest_silence),
            ("target", targets),
        ):
            self._checks[name] = values

    def score(self, block: Blocks, by_relation: np.ndarray, is_wary: np.ndarray, out: np.ndarray) -> list[list[int]]:
        """Fill `out` (runs, targets) with the worst of each part's checks and relations.

        Returns the run and target of each sensor that has just failed a check.
        """
        failed = np.zeros(out.shape, bool)
        commands, spikes, moved = (np.ascontiguousarray(each) for each in (block.mean[-1], block.spike, block.moved))
        is_any = _score(self._checks, commands, spikes, moved, is_wary, by_relation, self._involves, out, failed)
        return np.argwhere(failed).tolist() if is_any else []


@kernel
def _score(
    checks: np.ndarray,
    commands: np.ndarray,
    spikes: np.ndarray,
    moved: np.ndarray,
    is_wary: np.ndarray,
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
        for channel, check in enumerate(checks[run]):
            before = max(check.silence / check.longest_silence, check.spikes / SPIKES_TO_FAIL)
            limit = max(
                check.largest_spike * (WARY_MARGIN if is_wary[run] else 1), SPIKE_OVER_USUAL * check.usual_spike
            )
            check.silence = 0 if moved[channel, run] else check.silence + 1
            check.spikes = 0.99 * check.spikes + (spikes[channel, run] > limit)
            check.usual_spike += 0.1 * (min(spikes[channel, run], check.largest_spike) - check.usual_spike)
            score = max(check.silence / check.longest_silence, check.spikes / SPIKES_TO_FAIL)
            out[run, check.target] = max(out[run, check.target], min(score, 10.0))
            if before <= 1 < score:
                failed[run, check.target] = is_any = True
    return is_any

"""Fault isolation: once a residual is past its threshold, is one hypothesis clearly the best? If not, which parts?

Any surface of an axis could explain a steady residual, and so could a drifting sensor. So a surface is declared
faulty only by how the vehicle answers its movement, which is what active probing of the suspects is for.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from limphome.detectors.methods.residual.hypotheses import Hypothesis, HypothesisTests, ResidualSums

NEW_PART_COST = 5.0  # in log-likelihood, for each part that a hypothesis would newly blame
MARGIN = 4.0  # by which a verdict must beat any hypothesis that blames other parts
SUBTHRESHOLD_MARGIN = 12.0  # residuals below the threshold are common in healthy flight, so they need more
SPECULATIVE_BLOCKS = 10  # how often a subthreshold or follow-up isolation is weighed
MOST_LEFT = 0.3  # of its effect, in a surface named below the threshold: sound ones can differ by half
SUSPECT_SHARE = 0.7  # of the best support, that keeps a part under suspicion
FEWEST_BLOCKS, FEWEST_PROBED_BLOCKS, MOST_BLOCKS = 3, 6, 40


class IsolationResult(NamedTuple):
    """`verdict` is None while there are only `suspects`. An isolation can also close without one."""

    is_closed: bool
    verdict: Hypothesis | None = None
    suspects: frozenset[str] = frozenset()


class FaultIsolation:
    """The evidence of one run, from the block that triggered it on."""

    def __init__(self, tests: HypothesisTests, evidence: ResidualSums, is_follow_up: bool) -> None:
        self._tests, self.evidence, self._blocks = tests, evidence, 0
        self.is_follow_up = is_follow_up  # a check of the other surfaces, after one has been declared faulty
        self.announced: set[str] = set()

    @property
    def is_subthreshold(self) -> bool:
        """Whether no relation has yet passed its threshold."""
        return not self.evidence.is_broken.any()

    def weigh(self, beliefs: np.ndarray, known_faulty: set[str]) -> IsolationResult:
        """Once a block. `known_faulty` are the parts that are already known to be faulty."""
        self._blocks += 1
        is_speculative = self.is_subthreshold or self.is_follow_up
        if is_speculative and self._blocks > 1 and self._blocks % SPECULATIVE_BLOCKS:
            return IsolationResult(False)
        hypotheses = self._tests.actuators(self.evidence, beliefs)
        hypotheses += [] if self.is_subthreshold else self._tests.sensors(self.evidence)

        def ranked_by(support: Callable[[Hypothesis], float]) -> list[tuple[float, Hypothesis]]:
            costs = [NEW_PART_COST * len(set(each.parts) - known_faulty) for each in hypotheses]
            return sorted(
                ((support(each) - cost, each) for each, cost in zip(hypotheses, costs, strict=True)), reverse=True
            )

        ranked = ranked_by(lambda each: each.support)
        is_probed = self.is_follow_up or bool(self._tests.probed.intersection(ranked[0][1].parts) - known_faulty)
        if is_probed:
            ranked = ranked_by(lambda each: each.moving_support)
        best_score, best = ranked[0]
        newly_faulty = set(best.parts) - known_faulty
        is_clear = all(newly_faulty <= set(each.parts) for score, each in ranked if score > best_score - MARGIN)
        is_ripe = self._blocks >= (FEWEST_PROBED_BLOCKS if is_probed else FEWEST_BLOCKS)
        needed = (SUBTHRESHOLD_MARGIN if self.is_subthreshold else MARGIN) if newly_faulty or is_probed else 0.0
        if is_ripe and is_clear and best_score > needed and (newly_faulty or not is_probed):
            verdict = max(each for each in hypotheses if each.parts == best.parts)  # stuck or weak, by all evidence
            is_founded = not is_speculative or (is_probed and _has_lost_most(newly_faulty, hypotheses))
            return IsolationResult(True, verdict if is_founded else None)
        is_idle = is_speculative and self._blocks > 1 and (best_score < 0 or not newly_faulty)
        if is_idle or self._blocks >= MOST_BLOCKS:
            return IsolationResult(True)
        singles = [each for each in hypotheses if len(each.parts) == 1]
        least = SUSPECT_SHARE * max(each.support for each in singles)
        suspects = {each.parts[0] for each in singles if each.support >= least}
        return IsolationResult(
            False, None, frozenset(suspects - known_faulty if newly_faulty or is_probed or self.is_subthreshold else ())
        )


def _has_lost_most(parts: set[str], hypotheses: list[Hypothesis]) -> bool:
    """Whether taking each of these parts as merely weak would leave it little."""
    return all(share < MOST_LEFT for each in hypotheses if set(each.parts) <= parts for _, share, _ in each.changes)

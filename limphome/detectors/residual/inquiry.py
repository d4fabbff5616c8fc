"""Once a relation has been broken: is one explanation clearly the best yet, and if not, what is suspected?

Any surface of an axis could explain a steady miss, and so could a drifting sensor. So a surface is convicted
only by how the vehicle answers its movement, which is what wiggling the suspects is for.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from limphome.detectors.residual.explanations import Evidence, Explainer, Explanation

NEW_PART_COST = 5.0  # in log-likelihood, for each part that an explanation would newly blame
MARGIN = 4.0  # by which a verdict must beat any explanation that blames other parts
HUNCH_MARGIN = 12.0  # hunches are common in healthy flight, so they need more
SPECULATIVE_BLOCKS = 10  # how often a hunch or a follow-up is weighed
MOST_LEFT = 0.3  # of its effect, in a surface convicted on a hunch: sound ones can differ by half
SUSPECT_SHARE = 0.7  # of the best support, that keeps a part under suspicion
FEWEST_BLOCKS, FEWEST_WIGGLED_BLOCKS, MOST_BLOCKS = 3, 6, 40


class Finding(NamedTuple):
    """`verdict` is None while there are only `suspects`. An inquiry can also close without one."""

    is_closed: bool
    verdict: Explanation | None = None
    suspects: frozenset[str] = frozenset()


class Inquiry:
    """The evidence of one run, from the block that raised a doubt on."""

    def __init__(self, explainer: Explainer, evidence: Evidence, is_follow_up: bool) -> None:
        self._explainer, self.evidence, self._blocks = explainer, evidence, 0
        self.is_follow_up = is_follow_up  # a check of the other surfaces, after one has been convicted
        self.announced: set[str] = set()

    @property
    def is_hunch(self) -> bool:
        """Whether no relation has yet passed its threshold."""
        return not self.evidence.is_broken.any()

    def weigh(self, beliefs: np.ndarray, blamed: set[str]) -> Finding:
        """Once a block. `blamed` are the parts that are already known to be faulty."""
        self._blocks += 1
        is_speculative = self.is_hunch or self.is_follow_up
        if is_speculative and self._blocks > 1 and self._blocks % SPECULATIVE_BLOCKS:
            return Finding(False)
        explanations = self._explainer.actuators(self.evidence, beliefs)
        explanations += [] if self.is_hunch else self._explainer.sensors(self.evidence)

        def ranked_by(support: Callable[[Explanation], float]) -> list[tuple[float, Explanation]]:
            costs = [NEW_PART_COST * len(set(each.parts) - blamed) for each in explanations]
            return sorted(
                ((support(each) - cost, each) for each, cost in zip(explanations, costs, strict=True)), reverse=True
            )

        ranked = ranked_by(lambda each: each.support)
        is_wiggled = self.is_follow_up or bool(self._explainer.wiggled.intersection(ranked[0][1].parts) - blamed)
        if is_wiggled:
            ranked = ranked_by(lambda each: each.moving_support)
        best_score, best = ranked[0]
        accused = set(best.parts) - blamed
        is_clear = all(accused <= set(each.parts) for score, each in ranked if score > best_score - MARGIN)
        is_ripe = self._blocks >= (FEWEST_WIGGLED_BLOCKS if is_wiggled else FEWEST_BLOCKS)
        needed = (HUNCH_MARGIN if self.is_hunch else MARGIN) if accused or is_wiggled else 0.0
        if is_ripe and is_clear and best_score > needed and (accused or not is_wiggled):
            verdict = max(each for each in explanations if each.parts == best.parts)  # stuck or weak, by all evidence
            is_founded = not is_speculative or (is_wiggled and _has_lost_most(accused, explanations))
            return Finding(True, verdict if is_founded else None)
        is_idle = is_speculative and self._blocks > 1 and (best_score < 0 or not accused)
        if is_idle or self._blocks >= MOST_BLOCKS:
            return Finding(True)
        singles = [each for each in explanations if len(each.parts) == 1]
        least = SUSPECT_SHARE * max(each.support for each in singles)
        suspects = {each.parts[0] for each in singles if each.support >= least}
        return Finding(False, None, frozenset(suspects - blamed if accused or is_wiggled or self.is_hunch else ()))


def _has_lost_most(parts: set[str], explanations: list[Explanation]) -> bool:
    """Whether taking each of these parts as merely weak would leave it little."""
    return all(keep < MOST_LEFT for each in explanations if set(each.parts) <= parts for _, keep, _ in each.changes)

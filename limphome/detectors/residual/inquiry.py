"""Once a relation has been broken: is one explanation clearly the best yet, and if not, what is suspected?

Any surface of an axis could explain a steady miss, and so could a drifting sensor. So a surface is convicted
only by how the vehicle answers its movement, which is what wiggling the suspects is for.
"""

from typing import NamedTuple

import numpy as np

from limphome.detectors.residual.explanations import Evidence, Explainer, Explanation

NEW_PART_COST = 5.0  # in log-likelihood, for each part that an explanation would newly blame
MARGIN = 4.0  # by which a verdict must beat any explanation that blames other parts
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
        explanations = self._explainer.actuators(self.evidence, beliefs) + self._explainer.sensors(self.evidence)
        singles, wiggled = [each for each in explanations if len(each.parts) == 1], self._explainer.wiggled

        def cost(explanation: Explanation) -> float:
            return NEW_PART_COST * sum(part not in blamed for part in explanation.parts)

        ranked = sorted(((each.support - cost(each), each) for each in explanations), reverse=True)
        is_wiggled = bool(wiggled.intersection(ranked[0][1].parts) - blamed) or self.is_follow_up
        if is_wiggled:
            ranked = sorted(((each.moving_support - cost(each), each) for each in explanations), reverse=True)
        best_score, best = ranked[0]
        accused = set(best.parts) - blamed
        is_clear = all(accused <= set(each.parts) for score, each in ranked if score > best_score - MARGIN)
        is_ripe = self._blocks >= (FEWEST_WIGGLED_BLOCKS if is_wiggled else FEWEST_BLOCKS)
        if is_ripe and is_clear and best_score > (MARGIN if accused else 0) and (accused or not is_wiggled):
            best = max(each for each in explanations if each.parts == best.parts)  # stuck or weak, by all the evidence
            return Finding(True, best if is_wiggled or not self.is_hunch else None)
        is_idle = (self.is_hunch or self.is_follow_up) and (best_score < 0 or not accused)
        if self._blocks >= (FEWEST_WIGGLED_BLOCKS + 4 * self.is_follow_up if is_idle else MOST_BLOCKS):
            return Finding(True)
        least = SUSPECT_SHARE * max(each.support for each in singles)
        suspects = {each.parts[0] for each in singles if each.support >= least}
        return Finding(False, None, frozenset(suspects - blamed if accused or is_wiggled or self.is_hunch else ()))

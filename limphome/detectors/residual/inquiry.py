"""Once a relation has been broken: which fault explains the misses best, and is it clearly the best?

Each explanation is one or two actuators, stuck or weak with the best-fitting size, or one sensor. Its support is
the log-likelihood that it gains, with each relation's noise left free to grow so that no misfit rules the rest.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from limphome.detectors.residual.table import Table
from limphome.health import Condition

NEW_PART_COST = 5.0  # in log-likelihood, for each part that an explanation would newly blame
MARGIN = 4.0  # by which a verdict must beat any explanation that blames other parts
WITNESS_SHARE = 0.12  # of the loudest miss, that each relation of a sensor without any of its own must show
FEWEST_BLOCKS, MOST_BLOCKS = 3, 40
NEARLY_ALL = 0.85  # a part that keeps more of its effect is not worth an alarm, and one that loses more is stuck


class Explanation(NamedTuple):
    """`changes` has (drive, keep, offset) for each drive that it would believe otherwise."""

    support: float
    parts: tuple[str, ...]
    changes: tuple[tuple[int, float, float], ...]


class Finding(NamedTuple):
    """`verdict` is None while there are only `suspects`. An inquiry can also close without one."""

    is_closed: bool
    verdict: Explanation | None
    suspects: set[str]


class Hypotheses:
    """Every choice of one or two drives, each stuck or weak. A single is a pair whose second does nothing."""

    def __init__(self, table: Table) -> None:
        self.table, self.involves, count = table, table.involves, len(table.drives)
        singles = [
            (at, sticks)
            for at, each in enumerate(table.drives)
            for sticks in (True, False)
            if (each.can_stick if sticks else each.can_weaken)
        ]
        stuck = [each for each in singles if each[1] and table.drives[each[0]].can_weaken]
        self.choices = [(each,) for each in singles] + list(combinations(stuck, 2))
        self.parts = [tuple(table.drives[drive].part for drive, _ in choice) for choice in self.choices]
        self.changed, self.free = (
            np.zeros((len(self.choices), count)),
            np.zeros((len(self.choices), 2, 1 + 2 * count)),
        )
        self.low, self.high = np.zeros((2, len(self.choices), 2))
        for index, choice in enumerate(self.choices):
            for place, (drive, sticks) in enumerate(choice):
                self.changed[index, drive], self.free[index, place, 1 + drive + count * sticks] = 1, 1
                is_share = not sticks or not table.drives[drive].can_weaken  # of the effect, or of full throttle
                self.low[index, place], self.high[index, place] = (0, 1) if is_share else (-np.inf, np.inf)
        self.is_kinematic = np.array([not each.drives for each in table.example])


class Inquiry:
    """The evidence of one run, from the block that broke a relation on."""

    def __init__(self, hypotheses: Hypotheses) -> None:
        self._hypotheses, self._blocks = hypotheses, 0
        relations, columns = len(hypotheses.is_kinematic), hypotheses.free.shape[2]
        self._products, self._sums, self._counts = (
            np.zeros((relations, columns, columns)),
            np.zeros(relations),
            np.full(relations, 1e-9),
        )
        self._is_broken = np.zeros(relations, bool)

    def weigh(self, evidence: np.ndarray, scores: np.ndarray, beliefs: np.ndarray, blamed: set[str]) -> Finding:
        """Add a block. `blamed` are the parts that are already known to be faulty."""
        self._blocks += 1
        self._is_broken |= scores > 1
        self._products += evidence[:, :, None] * evidence[:, None, :]
        self._sums += evidence[:, 0]
        self._counts += evidence[:, 0] != 0
        explanations = self._actuators(beliefs) + self._sensors()
        ranked = sorted(
            ((each.support - NEW_PART_COST * len(set(each.parts) - blamed), each) for each in explanations),
            reverse=True,
        )
        best_score, best = ranked[0]
        accused = set(best.parts) - blamed
        close = [each for score, each in ranked if score > best_score - MARGIN]
        is_clear = all(accused <= set(each.parts) for each in close) and best_score > (MARGIN if accused else 0)
        if is_clear and self._blocks >= FEWEST_BLOCKS * (
            2 if accused and self._hypotheses.table.form.wiggles and best.changes else 1
        ):
            return Finding(True, best, set())
        if self._blocks >= MOST_BLOCKS:
            return Finding(True, None, set())
        return Finding(False, None, {part for each in close for part in each.parts} - blamed if accused else set())

    def _cost(self, squares: np.ndarray) -> np.ndarray:
        return self._counts / 2 * np.log1p(np.maximum(squares, 0) / self._counts)

    def _actuators(self, beliefs: np.ndarray) -> list[Explanation]:
        each, products, before = self._hypotheses, self._products, self._products[:, 0, 0]
        # The misses if the chosen drives gave nothing; then the least-squares share or position of each.
        undone = np.hstack(
            [np.ones((len(each.changed), 1)), each.changed * beliefs["keep"], each.changed * beliefs["offset"]]
        )
        squares = np.broadcast_to(before, (len(undone), len(before)))
        for _ in range(2):
            pooled = each.free @ np.tensordot(1 / (1 + squares / self._counts), products, 1)
            normal = pooled @ each.free.transpose(0, 2, 1)
            normal += np.eye(2) * (1e-4 * normal + 1e-30)  # two that cannot be told apart share the offset
            sizes = np.clip(np.linalg.solve(normal, pooled @ undone[:, :, None])[:, :, 0], each.low, each.high)
            left = undone - (sizes[:, None] @ each.free)[:, 0]
            squares = ((left @ products) * left).sum(axis=2).T
        supports = (self._cost(before) - self._cost(squares)).sum(axis=1)
        return [
            Explanation(
                support,
                parts,
                tuple(
                    (drive, 0.0, size) if sticks else (drive, size, 0.0)
                    for (drive, sticks), size in zip(choice, found, strict=False)
                ),
            )
            for support, parts, choice, found in zip(
                supports.tolist(), each.parts, each.choices, sizes.tolist(), strict=True
            )
        ]

    def _sensors(self) -> list[Explanation]:
        """A failed sensor explains whatever its relations show. So it needs a witness that no actuator can move."""
        each, squares = self._hypotheses, self._products[:, 0, 0]
        supports = self._cost(squares) - self._cost(np.minimum(squares - self._sums**2 / self._counts, self._counts))
        loudness, explanations = np.sqrt(squares / self._counts), []
        for sensor, involved in zip(each.table.form.sensors, each.involves[len(each.table.actuators) :], strict=True):
            if (witnesses := involved & each.is_kinematic).any():
                is_witnessed = self._is_broken[witnesses].any()
            else:
                is_witnessed = (loudness[involved] > max(2.5, WITNESS_SHARE * loudness.max())).sum() >= min(
                    involved.sum(), 3
                )
            if is_witnessed:
                explanations.append(Explanation(supports[involved].sum() - 0.5 * involved.sum(), (sensor,), ()))
        return explanations


def condition_of(keep: float, offset: float, can_stick: bool) -> Condition:
    if offset or (can_stick and keep < 1 - NEARLY_ALL):
        return Condition.STUCK
    return Condition.WEAK if keep < NEARLY_ALL else Condition.HEALTHY

"""The faults that could have broken a run's relations, and how much support the evidence gives each.

A hypothesis is one or two actuators, stuck or weak with the best-fitting size, or one sensor. Its support is
the log-likelihood that it gains, with each relation's noise left free to grow so that no misfit rules the rest.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from limphome.detectors.methods.residual.fits import FaultFit, cost, fit_choices
from limphome.detectors.methods.residual.layout import RelationLayout

LEAST_SUPPORT, QUIET_COST = 5.0, 1.6  # noise alone gives a relation a support of about 1
PATIENCE_BLOCKS, PLAIN_LOUDNESS = 30, 30.0
GAUGE_COST = 0.5  # a block, for fitting a gauge's error afresh in each
MOST_SLOPE_SUPPORT = 20.0


class Hypothesis(NamedTuple):
    """`changes` has (effect, effectiveness, offset) for each effect that it would believe otherwise."""

    support: float
    parts: tuple[str, ...]
    changes: tuple[tuple[int, float, float], ...] = ()
    moving_support: float = 0.0  # what is left if each relation may also be off by a constant


class ResidualSums:
    """Sums over blocks of the tracker's evidence, for each relation."""

    def __init__(self, relations: int, columns: int, gauges: int) -> None:
        self.products, self.total = np.zeros((relations, columns, columns)), np.zeros(relations)
        self.counts, self.is_broken = np.full(relations, 1e-9), np.zeros(relations, bool)
        self.left_by_gauges = np.zeros((gauges, relations))

    def add(self, shown: np.ndarray, scores: np.ndarray, signatures: np.ndarray | None) -> None:
        """`signatures` (gauges, relations) are the directions in which each gauge's error moves the residuals."""
        left = shown[:, 0]
        if signatures is not None:
            left = left - signatures * (signatures @ left / (np.sum(signatures**2, axis=1) + 1e-30))[:, None]
        self.left_by_gauges += left**2
        self.products += shown[:, :, None] * shown[:, None, :]
        self.total += shown[:, 0]
        self.counts += shown[:, 0] != 0
        self.is_broken |= scores > 1

    def cost(self, squares: np.ndarray) -> np.ndarray:
        return cost(squares, self.counts)


class HypothesisTests:
    """Tries every choice of one or two effects, and each sensor."""

    def __init__(self, layout: RelationLayout) -> None:
        self._layout, effects, count = layout, layout.effects, len(layout.effects)
        surfaces = [at for at, each in enumerate(effects) if each.can_stick and each.can_weaken]
        self.probed = {effects[at].part for at in surfaces if layout.form.probes}
        self._choices = [[(at, True)] for at, each in enumerate(effects) if each.can_stick]
        self._choices += [[(at, False)] for at, each in enumerate(effects) if each.can_weaken]
        self._choices += [
            [(first, True), (second, True)] for first, second in combinations(surfaces, 2) if layout.form.probes
        ]
        self._fits = np.zeros(len(self._choices), FaultFit.dtype)
        self._fits["effects"] = self._fits["columns"] = -1
        for fit, choice in zip(self._fits, self._choices, strict=True):
            for place, (effect, sticks) in enumerate(choice):
                fit["effects"][place], fit["columns"][place] = effect, 1 + effect + count * sticks
                is_share = not sticks or effect not in surfaces  # of the effect, or of full throttle
                fit["low"][place], fit["high"][place] = (0, 1) if is_share else (-np.inf, np.inf)
        self._reads = layout.involves[len(layout.actuators) :]
        self._is_kinematic = np.array([not each.effects for each in layout.example])
        self._is_slope = np.array([each.is_slope for each in layout.example])
        self._is_thrust = np.array([any(not effect.can_stick for effect in each.effects) for each in layout.example])
        self.is_engine = np.array([any(not effect.can_weaken for effect in each.effects) for each in layout.example])

    def actuators(self, evidence: ResidualSums, beliefs: np.ndarray) -> list[Hypothesis]:
        is_driven = ~self._is_kinematic
        fit_choices(self._fits, evidence.products[is_driven], evidence.counts[is_driven], beliefs)
        fitted = (self._fits[name].tolist() for name in ("sizes", "support", "moving_support"))
        found = zip(self._choices, *fitted, strict=True)
        # A propeller that has lost thrust breaks its own relation, and leaves its motor's whole.
        is_open = evidence.is_broken[self._is_thrust].any() and not evidence.is_broken[self.is_engine].any()
        return [self._hypothesis(*each) for each in found if is_open or self._layout.effects[each[0][0][0]].can_stick]

    def _hypothesis(
        self, choice: list[tuple[int, bool]], sizes: list[float], support: float, moving_support: float
    ) -> Hypothesis:
        changes = [
            (at, 0.0, size) if sticks else (at, size, 0.0) for (at, sticks), size in zip(choice, sizes, strict=False)
        ]
        return Hypothesis(
            support, tuple(self._layout.effects[at].part for at, _ in choice), tuple(changes), moving_support
        )

    def sensors(self, evidence: ResidualSums) -> list[Hypothesis]:
        """A failed sensor may explain whatever its relations show, if one that no actuator can move is broken.

        A gauge shows first in a motor's or a propeller's relation. It must explain those in its own proportions.
        """
        squares, total, counts = evidence.products[:, 0, 0], evidence.total, evidence.counts
        supports = evidence.cost(squares) - evidence.cost(np.minimum(squares - total**2 / counts, counts))
        # The residuals of a slope add up to a change of reading, whose noise hardly grows with time.
        supports += self._is_slope * np.minimum(total**2 / (4 + 0.3 * counts), MOST_SLOPE_SUPPORT)
        # That a sensor's other relations are quiet counts against it, once they have had the chance to speak.
        chance = min(counts.max() / PATIENCE_BLOCKS + np.sqrt(squares / counts).max() / PLAIN_LOUDNESS, 1.0)
        supports = self._reads @ np.where(supports > LEAST_SUPPORT, supports - 2, -QUIET_COST * chance**2)
        corroborated, engine_broken = (
            self._reads @ (evidence.is_broken & kind) for kind in (self._is_kinematic, self.is_engine | self._is_thrust)
        )
        gains = evidence.cost(squares) - evidence.cost(evidence.left_by_gauges)
        fitted = gains.sum(axis=1) - GAUGE_COST * counts.max()
        gauges, hypotheses = dict(zip(self._layout.form.gauges, fitted.tolist(), strict=True)), []
        for index, sensor in enumerate(self._layout.form.sensors):
            if corroborated[index]:
                hypotheses.append(Hypothesis(supports[index], (sensor,)))
            if engine_broken[index] and sensor in gauges:
                hypotheses.append(Hypothesis(gauges[sensor], (sensor,)))
        return hypotheses

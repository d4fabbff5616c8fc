"""Finding command channels that are swapped or reversed."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product

import numpy as np

from limphome.dynamics.evidence import FitTable
from limphome.dynamics.parts import Vehicle
from limphome.studies.fitting.replay import in_parallel
from limphome.studies.fitting.shooting import Shots
from limphome.studies.fitting.stretches import LogStretch

TIE = 0.01
DECISIVE = 2.0  # standard errors


def rivals(shots: Shots, vehicle: Vehicle) -> list[FitTable]:
    """The wirings a change or two from this vehicle's, from the one that suits it best. Of equals, the simplest."""
    others = list(_neighbours(vehicle.fit, vehicle, [each.stretch for each in shots.passes]))
    costs = np.array(in_parallel(lambda wiring: shots.miss(rewired(vehicle, wiring)), others))
    return [others[index] for index in np.argsort(costs + TIE * np.arange(len(costs)) / len(costs))]


def rewired(vehicle: Vehicle, wiring: FitTable) -> Vehicle:
    changes = {"swapped": wiring.swapped, "reversed": wiring.reversed}
    return vehicle.model_copy(update={"fit": vehicle.fit.model_copy(update=changes)})


def predicts_better(shots: Shots, vehicle: Vehicle, than: Vehicle) -> bool:
    """By more than the scatter of the windows explains. Each channel counts alike."""
    ours, theirs = shots.misses(vehicle), shots.misses(than)
    gains = (theirs - ours) @ (1 / np.maximum((theirs + ours).sum(axis=0), 1e-12))
    overlap = shots.steps / shots.stride
    return bool(gains.sum() > DECISIVE * np.sqrt(overlap * len(gains) * gains.var())) if len(gains) else False


def described(wiring: FitTable) -> str:
    """Empty if the commands are as logged."""
    swaps = [f"{one} and {other} are swapped" for one, other in wiring.swapped]
    return ", and ".join(swaps + [f"{'then ' * bool(swaps)}{name} is reversed" for name in wiring.reversed])


def _neighbours(wiring: FitTable, vehicle: Vehicle, stretches: Sequence[LogStretch]) -> Iterator[FitTable]:
    """With one channel reversed, or two of like parts, which may also be swapped."""
    roles = {
        name: (part.role, source.is_share)
        for stretch in stretches
        for part, source in zip(vehicle.actuators, stretch.sources, strict=True)
        for name in source.weights
    }

    def toggled(swapped: list[list[str]], *names: str) -> FitTable:
        return FitTable(swapped=swapped, reversed=sorted(set(wiring.reversed) ^ set(names)))

    pairs = [[one, other] for one, other in combinations(roles, 2) if roles[one] == roles[other]]
    yield from (toggled(wiring.swapped, name) for name in roles)
    yield from (toggled(wiring.swapped, *pair) for pair in pairs)
    for flips, pair in product(((), (0,), (1,), (0, 1)), pairs):
        swapped = wiring.swapped[:-1] if wiring.swapped[-1:] == [pair] else [*wiring.swapped, pair]
        yield toggled(swapped, *(pair[side] for side in flips))

"""Which runs an FMEA makes. Every failure meets the same seeds, weather and onsets."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import combinations, product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from limphome.core.errors import InputError, suggest
from limphome.scenarios.legs import ideal_time_s
from limphome.scenarios.scenario import VARIANTS, Scenario
from limphome.simulation.loading import load_scenario
from limphome.studies.fmea.analysis import Case, Fmea
from limphome.studies.fmea.modes import Mode, modes_of
from limphome.studies.plan import Plan
from limphome.studies.rows import Point
from limphome.studies.sobol import sobol
from limphome.studies.space import Axis, Space, Vary, cause_of

MOST_RUNS_A_FAILURE, MOST_RUNS = 1000, 500_000
ONSETS = Axis("onset", (0.1, 0.45), True)  # as shares of the route's time
GAPS = Axis("gap", (0.02, 0.15), True)  # likewise, between the two onsets of a pair
PAIR_RUNS_SHARE = 0.2  # of a single failure's runs, for each combination of two kinds


class FmeaPlan(Plan):
    """The scenario's own faults are replaced."""

    def __init__(
        self, scenario: Scenario, runs: int, pairs: bool, parts: Collection[str] | None, vary: Vary | None
    ) -> None:
        scenario = load_scenario(scenario, {"faults": []}) if scenario.faults else scenario
        _check(scenario, runs, vary or {})
        turned = _directions(scenario)
        space = Space(scenario, dict.fromkeys(turned, (0, 360)) | dict(vary or {}))
        time_s = min(map(_route_time_s, [space.middle, *space.extremes]))
        self._conditions, self._onsets_s = [], []
        for index, (onset, gap, *shares) in enumerate(sobol(2 + len(space.axes), 0, runs, scenario.seed)):
            point = space.point(shares)
            rounded = {key: float(round(point[key])) for key in turned if key not in (vary or {})}
            self._conditions.append({"seed": scenario.seed + index} | point | rounded)
            onsets_s = time_s * np.cumsum([ONSETS.at(onset), GAPS.at(gap)])
            self._onsets_s.append([float(f"{each:.3g}") for each in onsets_s])
        modes, self._left_out = _possible_modes(space.middle, parts)
        self._cases = _cases(modes, runs, pairs)
        super().__init__(space, [each for each in VARIANTS[1:] if each in scenario.variants], len(self._cases))

    @property
    def failures(self) -> set[tuple[str, str]]:
        return {case.failure for case in self._cases}

    @contextmanager
    def run(self, folder: Path | None, workers: int | None, scheduler: str | None = None) -> Iterator[Fmea]:
        """The analysis. Its chunks stay in `folder`, to go on from, until the block has ended well."""
        with self._table(folder, workers, scheduler) as table:
            yield Fmea(self._space, table, self._cases, self._left_out)

    def _points(self, first: int, count: int) -> list[Point]:
        return [
            self._conditions[case.condition] | {"faults": self._faults(case)}
            for case in self._cases[first : first + count]
        ]

    def _faults(self, case: Case) -> list[dict[str, Any]]:
        """The two parts of a pair take turns to fail first."""
        onsets_s = self._onsets_s[case.condition][: len(case.modes)][:: -1 if case.condition % 2 else 1]
        return list(map(Mode.fault, case.modes, case.sizes, onsets_s))

    def _design(self) -> Any:
        return repr((self._conditions, self._onsets_s, self._cases))

    def _varied_columns(self) -> dict[str, Any]:
        return super()._varied_columns() | {"faults": pl.String}


def _check(scenario: Scenario, runs: int, vary: Vary) -> None:
    if not 1 <= runs <= MOST_RUNS_A_FAILURE:
        raise InputError(f"An FMEA takes from 1 to {MOST_RUNS_A_FAILURE:,} runs a failure, not {runs:,}.")
    if scenario.rig:
        raise InputError("An FMEA cannot break the parts of a rig. Leave it out with --set rig=")
    if scenario.judged_variant == "healthy":
        raise InputError("An FMEA judges the aided variant, or else the last, which cannot be 'healthy'.")
    if fixed := [key for key in vary if key in ("vehicle", "variants") or key.partition(".")[0] == "faults"]:
        raise InputError(f"An FMEA cannot vary '{fixed[0]}'. To set two designs side by side, make two and compare.")


def _directions(scenario: Scenario) -> list[str]:
    """The keys of those that the weather comes from, but for any that an override has set."""
    weather = scenario.weather.model_dump(exclude_none=True)  # type: ignore[attr-defined]
    keys = [f"weather.{key}" for key in weather if key.endswith("_deg")]
    return [key for key in keys if key not in scenario.overrides]


def _route_time_s(scenario: Scenario) -> float:
    """What the route should take. No run has a say in it, so that two designs meet their faults at the same times."""
    route = scenario.route
    if route.is_endless:
        return scenario.duration_s
    ideal_s = ideal_time_s(route.legs, route.legs["speed_mps"], route.arrival_radius_m, (math.inf, math.inf))
    return min(ideal_s, scenario.duration_s)


def _possible_modes(scenario: Scenario, parts: Collection[str] | None) -> tuple[list[Mode], list[str]]:
    """And why the scenario rules out any others, as a sensor that is played from a recording does."""
    for name in parts or ():
        if name not in scenario.vehicle.parts:
            raise InputError(f"{scenario.vehicle_name} has no part '{name}'. {suggest(name, scenario.vehicle.parts)}")
    possible, left_out = [], []
    for mode in modes_of(scenario.vehicle):
        if not parts or mode.target in parts:
            try:
                load_scenario(scenario, {"faults": [mode.fault(mode.high, 0.0)]})
                possible.append(mode)
            except InputError as error:
                left_out.append(f"{mode.name}: {cause_of(error, scenario)}")
    if not possible:
        raise InputError(f"No failure can be tested. {left_out[0]}.")
    return possible, left_out


def _cases(modes: Sequence[Mode], runs: int, pairs: bool) -> list[Case]:
    """In the order of their conditions, so that chunks take equally long, and their runs share few healthy ones."""
    cases = [Case((), (), condition) for condition in range(runs)]
    for mode in modes:
        cases += [Case((mode,), (size,), condition) for condition, size in enumerate(mode.sizes(runs))]
    if pairs:
        cases += _pair_cases(modes, runs)
    return sorted(cases, key=lambda case: case.condition)


def _pair_cases(modes: Sequence[Mode], runs: int) -> Iterator[Case]:
    """Every kind of one part with every kind of another: at the ends of their sizes first, and then between."""
    by_part = defaultdict(list)
    for mode in modes:
        by_part[mode.target].append(mode)
    if len(by_part) < 2:
        raise InputError("--pairs needs at least two parts.")
    count = math.ceil(PAIR_RUNS_SHARE * runs)
    kinds = [list(product(*each)) for each in combinations(by_part.values(), 2)]
    if (total := count * sum(map(len, kinds))) > MOST_RUNS:
        raise InputError(
            f"These pairs need {total:,} runs, and the limit is {MOST_RUNS:,}. Lower --runs, or give --part."
        )
    sizes = {(first, second): _pair_sizes(first, second, count) for each in kinds for first, second in each}
    for of_two_parts in kinds:
        runs_of_pair = ((both, each) for both in of_two_parts for each in sizes[both])
        yield from (Case(both, each, index % runs) for index, (both, each) in enumerate(runs_of_pair))


def _pair_sizes(first: Mode, second: Mode, count: int) -> list[tuple[float | None, float | None]]:
    ends = product(first.ends, second.ends)
    between = zip(first.sizes(count + 2)[1:], second.sizes(count + 2)[-2::-1], strict=False)
    return [*ends, *between][:count]

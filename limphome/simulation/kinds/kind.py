"""What a kind of vehicle brings. Shared code asks its entry, and never which kind it has."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from limphome.detectors.methods.residual.relations import VehicleRelations
from limphome.scenarios.scenario import Scenario
from limphome.simulation.kernel import Run

Channels = dict[str, np.ndarray]


class Comparison(NamedTuple):
    """A plot of a true channel, and of what it should have been. `scale` takes both to the unit in the label."""

    label: str
    true: str
    wanted: str | None = None
    scale: float = 1.0
    scores: tuple[str, ...] = ()  # those that are taken from the difference, whose limits the plot shows
    wanted_as: str = "commanded"


class KindPlots(NamedTuple):
    """The panels of a run's report."""

    errors: tuple[Comparison, ...]
    efforts: tuple[Comparison, ...]  # the names follow a part's, which is shown by the first that its trace has
    states: Mapping[str, tuple[Comparison, ...]]  # by the title of their section
    flows: Callable[..., dict[str, tuple[float, float]]]  # (scenario): the wind's and any current's speed and bearing
    derived: Callable[..., Channels] = lambda trace, scenario: {}  # more channels, which only the plots need


@dataclass(frozen=True)
class VehicleKind:
    """One entry of `KINDS`."""

    scenario_file: type[Scenario]
    run_state: type[Run]
    set_up: Callable[..., None]  # (run, scenario, faults): the plant from the true vehicle, the rest from the nominal
    advance: Callable[..., int]  # made by `compile_loop`
    trim: Callable[..., Any]  # (vehicle, speed, stuck, seed, model error), and any conditions of its own
    truth: Callable[..., Channels]  # (runs, vehicle): the fields of the plant that a trace shows
    intentions: Callable[..., Channels]  # (autopilots, vehicle): likewise, of the autopilot
    scores: Callable[..., dict[str, Any]]  # (run, scenario): those that only this kind has
    tallies: Mapping[str, str]  # for each of those that builds up: the field of the run's `tally` that it comes from
    loops: Mapping[str, int]  # those that a user's controller can replace, and their places in the autopilot's demand
    ambient_vibration_mps2: Callable[..., float]  # (scenario)
    manoeuvre: Callable[..., dict[str, Any]]  # (vehicle, generator): overrides for a random healthy run
    calibration_runs: int
    relations: VehicleRelations  # those that `residual` checks
    shipped_methods: tuple[str, ...]
    standing_monitors: Mapping[str, Callable[..., Any]]  # by name: (vehicle, runs, rate_hz); they join any detector
    ardupilot: str  # its ArduPilotMapping as "module:NAME", which is imported only when it is used
    fitting: str  # likewise its KindFitting: what `fit` may change, and what it compares
    plots: KindPlots

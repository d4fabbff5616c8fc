"""What a kind of vehicle brings to a fit. Shared code asks this, and never which kind it has."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np

from limphome.core.records import Record
from limphome.dynamics.parts import Vehicle
from limphome.simulation.kinds import KINDS
from limphome.studies.fitting.parameters import Parameter

Series = Mapping[str, np.ndarray]  # a log's channels at each step, with NaN where there is no sample


class State(NamedTuple):
    """What the filter follows. `field` is a view of it in the plants, unless only the filter has it."""

    name: str
    field: np.ndarray | None
    deviation: float  # at the start
    wander: float = 0.0  # in a second, to begin with: so much that the motion follows the log, and not the model
    lag_s: float = math.inf  # in which it fades
    is_angle: bool = False
    is_weather: bool = False  # its wander has limits, or it would stand in for any force that the model lacks
    is_per_log: bool = False  # it belongs to the day and not to the vehicle, as a wind or a bias does
    rate_of: np.ndarray | None = None  # the field that it pushes, if it is an acceleration that the equations lack
    felt_by: str = ""  # the channel that would measure that
    doubted_with: str = ""  # states of one name are kept or dropped together, where likelihood cannot judge them


class Output(NamedTuple):
    """A channel that the plant predicts. Its errors are the states `CHANNEL.bias`, `.scale` and `.deviation_cos`."""

    channel: str
    field: np.ndarray
    floor: float  # the least error that is believed of it
    sensor: str = ""  # as the keys of `[sensors]` begin
    noise_key: str = ""
    least_step_s: float = 0.0  # for a channel whose errors last, closer samples say nothing new
    is_angle: bool = False
    lead_ticks: float = 0.0  # how long before the end of a tick the plant's value holds


@dataclass(frozen=True)
class KindFitting:
    plant: type[Record]
    replay: Callable[..., None]  # made by `compile_replay`
    set_up: Callable[..., None]  # (plant, vehicle, tick_s, ground_m): in calm weather, with no faults
    tick_s: Callable[[Any], float]  # (vehicle)
    horizon_s: Callable[[Any], float]  # (vehicle): the default
    states: Callable[..., list[State]]  # (plants, vehicle)
    outputs: Callable[..., list[Output]]  # (plants, vehicle)
    wind: Callable[..., list[np.ndarray]]  # (plants): the fields that a measured wind sets, towards north and east
    needs: tuple[tuple[str, ...], ...]  # a log must have one channel of each
    is_under_way: Callable[..., np.ndarray]  # (series, vehicle): at each step
    origins: Callable[..., dict[str, float]]  # (series): what is taken off channels before they reach the plant
    first_state: Callable[..., dict[str, float]]  # (series, vehicle): the states that do not start at zero
    parameters: Callable[[Any], Iterable[Parameter]]  # (vehicle)
    headline: tuple[str, ...]  # the channels that say most about a prediction
    manoeuvres: str  # those that a fit needs
    repairs: Callable[[Any], dict[str, float]] = lambda vehicle: {}  # that a run needs, or InputError if none will do
    site_values: Callable[..., dict[str, Any]] = lambda vehicle, height_m: {}  # keys for logs this far above the sea
    counts_coasting: bool = True  # whether a prediction is scored while every propeller idles
    allows_output_error: bool = False  # for smoothed logs, on which filter error fails


def fitting_of(vehicle: Vehicle) -> KindFitting:
    return resolve_name(KINDS[vehicle.kind].fitting)


def first_of(series: Series, channel: str, otherwise: float = 0.0) -> float:
    known = series[channel][np.isfinite(series[channel])] if channel in series else np.zeros(0)
    return float(known[0]) if len(known) else otherwise

"""A fixed-wing aircraft's relations for a flight log, which is slow, and may hold no command to any actuator.

Each axis has one part, and a form of its relation for each thing that may be taken for that part's command, since
autopilots follow other laws without a pitot. `signals` makes what they read. The constants were chosen on simulated
flights, but for those of the step of thrust, which were set on the ALFA flights.
"""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from limphome.detectors.methods.residual.flight_logs.signals import CONDITIONS, FULL_ERROR_RAD, USUAL_SPEED_MPS, Driver
from limphome.detectors.methods.residual.relations import (
    CommandedPart,
    NoiseShape,
    Relation,
    RelationSet,
    RoleTraits,
    Values,
)
from limphome.health import Condition

NAME = "flight log"
RUDDER_FORCE_MPS2 = 3.0  # the side force of the steady sideslip that a full rudder gives in a usual aircraft
GLIDE_DRAG_MPS2, FORWARD_LIFT_MPS2 = 1.5, 0.9  # without thrust: the force aft, and how more lift tilts it forward
LEAST_THRUST_MPS2 = 0.9  # that an engine over idle is taken to give
IDLE, MAYBE_IDLE = 0.25, 0.5  # below these stand-ins for the throttle, the real one is nearly closed, or may be
LASTING_S = 1e4  # a control's effect does not change within a flight
LAST_RATE_TERMS = {"roll": 4, "pitch": 3}  # where each relation has its own rate of a block ago
# By the first part of a relation's name. Some are trusted only with large faults, however calm the flight.
LEAST_NOISE_GROWTH = {"thrust": 7.0, "yaw": 4.0}
LOGGED_NOISE_GROWTH = 3.0  # and more so where a logged throttle leaves little else
# The quick and slow mean innovations that open a window. A step's evidence is brief, so its window must open on time.
# One stuck aileron seldom gives a surprise, so the roll keeps a window open most of the time.
WINDOW_LEVELS = {"step of thrust": (1.3, 0.7), "roll": (3.0, 0.1), "pitch": (3.0, 0.1)}

_STAND_INS = (Driver.WITH_PITOT, Driver.WITHOUT_PITOT)
_DEMANDS = {Driver.LOGGED: 1, Driver.WITH_PITOT: 4, Driver.WITHOUT_PITOT: 2}  # how many of them move the throttle
_ELEVATOR = {Condition.STUCK: 0.0, Condition.REVERSED: 3.0}
_AILERONS = {Condition.WEAK: 0.0, Condition.STUCK: 2.0, Condition.REVERSED: 3.0, Condition.OFFSET: 4.0}
ROLES = {
    "engine": RoleTraits("", (0.0, 1.0), 0.6, {Condition.WEAK: 0.0}),
    "ailerons": RoleTraits("", (-1.0, 1.0), 0.75, _AILERONS, weak_above=0.2),  # with one stuck, the pair is weak
    "elevator": RoleTraits("", (-1.0, 1.0), 0.0, _ELEVATOR),
    "rudder": RoleTraits("", (-4.0, 4.0), 0.0, {Condition.OFFSET: 2.0}),
}
ENGINE, AILERONS, ELEVATOR, RUDDER = PARTS = [CommandedPart(name, name, f"{name}.command") for name in ROLES]


def log_relations(doubts: Mapping[str, float]) -> RelationSet:
    """`doubts` are further log-odds against each part's faults."""
    roles = {
        name: traits._replace(doubts={fault: doubt + doubts.get(name, 0.0) for fault, doubt in traits.doubts.items()})
        for name, traits in ROLES.items()
    }
    return RelationSet(0.2, {}, PARTS, roles, _relations, alarm_level=5.0, conditions=CONDITIONS)


def _relations(mean: Values, slope: Values) -> list[Relation]:
    return [relation for axis in (_thrust, _roll, _pitch, _yaw) for relation in axis(mean, slope)]


def _forms(law: str, driver: np.ndarray, drivers: Iterable[Driver]) -> Iterator[tuple[Driver, str, np.ndarray]]:
    """With each one's name, and where it holds."""
    for each in drivers:
        yield each, f"{law}, {each.name.lower().replace('_', ' ')}", np.abs(driver - each) < 0.01


def _weight(*spreads: np.ndarray) -> np.ndarray:
    """A block counts for less in rough air or a sharp manoeuvre. Spreads are shares of calm flight's noise."""
    return (1 + sum(each * each for each in spreads)) ** -0.5


def _with_slopes(mean: Values, slope: Values, *names: str) -> list[np.ndarray]:
    return [each[name] for name in names for each in (mean, slope)]


def _thrust(mean: Values, slope: Values) -> Iterator[Relation]:
    """An engine that stops shows at once as a step in the forward force. The force itself is known less well, but
    goes on showing it as the autopilot asks for ever more."""

    def causes(age: str, throttle: np.ndarray) -> list[np.ndarray]:
        pressure, load = (1 + mean[f"{age}overspeed"]) ** 2, mean[f"{age}load"]
        demands = [mean[age + name] for name in ("turn_load", "climb_demand", "speed_error")]
        return [pressure, load, load * load / pressure, throttle * throttle, *demands]

    throttle, earlier_throttle, running = mean[ENGINE.channel], mean["earlier_engine"], mean[ENGINE.effectiveness]
    now, earlier = causes("", throttle), causes("earlier_", earlier_throttle)
    pressure = (1 - mean["earlier_speed_error"] / USUAL_SPEED_MPS) ** 2
    gliding = FORWARD_LIFT_MPS2 * (mean["earlier_load"] ** 2 / pressure - 1) - GLIDE_DRAG_MPS2 * pressure
    is_logged = mean["throttle_driver"] == Driver.LOGGED  # then a greater fall only shows an airframe with more drag
    gliding = np.where(is_logged, np.minimum(gliding, mean["forward_force"]), gliding)
    at_stake = np.maximum(mean["earlier_forward_force"] - gliding, LEAST_THRUST_MPS2) * mean["engine_is_trusted"]
    lost = (1 - running) * at_stake * np.minimum(earlier_throttle / IDLE, 1)
    may_saturate = np.maximum(np.maximum(throttle, earlier_throttle) - 0.5, 0) * ~is_logged
    pulling = np.maximum(np.maximum(mean["load"], mean["earlier_load"]) - 1.5, 0)
    pulling += np.maximum(mean["turn_load"] - 1.2, 0)
    pushing = np.maximum(mean["forward_force"] - 0.5, 0)  # hardly a glide
    weight = _weight(3 * pulling, 2 * pushing, mean["gustiness"], now[3] - earlier[3], 6 * may_saturate, mean["upset"])
    force, step = (
        weight * mean["forward_force"],
        weight * (mean["forward_force"] - mean["earlier_forward_force"] + lost),
    )
    drag, maybe_idle = [weight, *(weight * each for each in now[:3])], np.minimum(throttle, MAYBE_IDLE) ** 2
    thrust = [weight * (maybe_idle + running * (now[3] - maybe_idle))]
    drag.append(weight * now[3] * mean["overspeed"])
    changes = [weight * (after - before) for after, before in zip(now, earlier, strict=True)]
    lasting, sudden = NoiseShape(0.0, 0.9, 3.0), NoiseShape(0.0, 0.3, 0.4)
    for _, name, holds in _forms("thrust", mean["throttle_driver"], _DEMANDS):
        yield Relation(name, force, drag, thrust, memory_s=100.0, noise=lasting, roughness=0.3, holds=holds)
    for driver, name, holds in _forms("step of thrust", mean["throttle_driver"], _DEMANDS):
        terms = changes[: 3 + _DEMANDS[driver]]
        yield Relation(name, step, terms, memory_s=300.0, noise=sudden, roughness=0.1, holds=holds)


def _roll(mean: Values, slope: Values) -> Iterator[Relation]:
    # A log does not say just when a command stepped, so the response is in doubt for two blocks.
    steps = [0.5 * (FULL_ERROR_RAD * slope[f"{age}roll_demand"] + mean[f"{age}roll_rate"]) for age in ("", "last_")]
    weight, command = _weight(mean["gustiness"], *steps, 3 * mean["upset"]), mean[AILERONS.channel]
    slipping = [mean[name] for name in ("side_force", "last_side_force", "yaw_rate")]
    acting, measured = weight * mean[AILERONS.effectiveness], weight * mean["roll_rate"]
    terms = [weight, *(weight * each for each in slipping + _with_slopes(mean, slope, "last_roll_rate"))]
    terms.append(acting * mean["roll_error_sum"])
    effects = command, slope[AILERONS.channel], command * mean["overspeed"], command * np.abs(command)
    driven, noise = [acting * each for each in effects], NoiseShape(0.0, 0.01)
    for _, name, holds in _forms("roll", mean["surface_driver"], _STAND_INS):
        yield Relation(name, measured, terms, driven, memory_s=LASTING_S, noise=noise, roughness=0.06, holds=holds)


def _pitch(mean: Values, slope: Values) -> Iterator[Relation]:
    weight = _weight(1.5 * mean["gustiness"], 0.5 * mean["roll_rate"], 0.5 * mean["turn_load"], 3 * mean["upset"])
    flying = [mean["overspeed"], mean["turn_load"], *_with_slopes(mean, slope, "last_pitch_rate", "last_load")]
    terms = [weight, *(weight * each for each in (*flying, mean["pitch_error_sum"]))]
    command, measured, noise = mean[ELEVATOR.channel], weight * mean["pitch_rate"], NoiseShape(0.0, 0.02)
    driven = [weight * each for each in (command, slope[ELEVATOR.channel], command * mean["overspeed"])]
    for _, name, holds in _forms("pitch", mean["surface_driver"], _STAND_INS):
        yield Relation(name, measured, terms, driven, memory_s=LASTING_S, noise=noise, roughness=0.05, holds=holds)


def _yaw(mean: Values, slope: Values) -> Iterator[Relation]:
    """The side force that the yawing does not account for.

    Autopilots move the rudder with the ailerons, so a log cannot show its own effect. That is taken as known, and the
    part's command is how far it is from where it should be.
    """
    weight = _weight(0.5 * mean["gustiness"], mean["roll_rate"])
    flying = [mean["overspeed"], mean["load"], mean["roll_demand"], slope["side_force"]]
    terms = [weight, *(weight * each for each in flying + _with_slopes(mean, slope, "yaw_rate", "roll_rate"))]
    side = weight * (mean["side_force"] + RUDDER_FORCE_MPS2 * mean[RUDDER.channel])
    yield Relation("yaw", side, terms, memory_s=300.0, noise=NoiseShape(0.0, 0.5), roughness=0.25)

"""Thrusters, throttles and servos: a delay, a lag, rate and travel limits and backlash, and how they fail."""

import math
from typing import Annotated

import numpy as np

from limphome.core.compiled import inline
from limphome.core.maths import clip, wrap
from limphome.core.records import Record, Records, fill
from limphome.dynamics.bus import MAX_ACTUATORS, Bus
from limphome.dynamics.delay import DelayLine, delayed, newest, push, set_up_delay
from limphome.dynamics.faults import ActuatorFaults, Fault, Kind, fill_fault_list, strength
from limphome.dynamics.noise import model_errors
from limphome.dynamics.parts import Vehicle
from limphome.health import Condition, Health

SEIZING_DAMAGE = 1.5
THRUST_LOST_PER_DAMAGE = 0.4
THRUST_LOST_TO_FOULING = 0.5
SPEED_LOST_TO_FOULING = 0.3
DRIVEN_SHARE = 0.2  # of full speed: below it a propeller counts as idle
BLIP_S = 0.5  # a shorter spell is a few turns at most, and does not count as being driven
DEPARTED_SHARE = 0.04  # of full travel, 1° in 25°: a command this far from a stuck part has left it


class ActuatorState(Record):
    """Positions are in the unit of the command: rad/s for a thruster, a share for a throttle, rad for a surface."""

    low: float
    high: float
    decay: float  # the share of its error that the lag leaves after a tick
    max_step: float  # the rate limit, for a tick
    half_backlash: float
    mirror: float  # as in Actuator
    is_endless: bool
    slows_when_weak: bool  # steering gear gives no force of its own, and loses its rate
    max_shaft_radps: float  # zero without a propeller
    damage_life_s: float
    position: float
    mean_position: float  # over the last tick
    slack: float  # how far the servo is ahead of `position`, within the backlash
    shaft_radps: float
    shaft_rad: float
    shaft_cos: float
    shaft_sin: float
    effectiveness: float  # the share of its force that it still gives
    damage: float
    wear: float  # the damage that running has added
    fouling: float
    hold: float  # how far a fault has taken it from its command to `held`, from 0 to 1
    held: float
    floating_position: float  # where the flow would put it
    reversal: float  # from 0 to 1
    offset: float
    delay: DelayLine


class ActuatorBank(Record):
    energy_j: float
    damaged_revolutions: float
    count: int
    each: Annotated[Records[ActuatorState], MAX_ACTUATORS]
    faults: ActuatorFaults


def set_up_actuators(
    actuators: ActuatorBank, vehicle: Vehicle, faults: list[Fault], seed: int, model_error: float, dt_s: float
) -> None:
    """Each lag and delay is up to `model_error` off the file's."""
    off, delays_s = model_errors(seed, model_error, "actuator lags"), []
    actuators["count"] = len(vehicle.actuators)
    for state, part in zip(actuators["each"], vehicle.actuators, strict=False):
        decay = math.exp(-dt_s / (part.lag_s * off()))
        fill(state, low=part.low, high=part.high, decay=decay, max_step=part.max_rate * dt_s, effectiveness=1)
        fill(state, half_backlash=part.backlash / 2, mirror=part.mirror)
        fill(state, is_endless=part.is_endless, slows_when_weak=part.role == "steering")
        delays_s.append(part.delay_s * off())
        if part.propeller:
            fill(state, max_shaft_radps=part.propeller.max_radps, damage_life_s=part.propeller.damage_life_s)
    set_up_delay(actuators["each"]["delay"][: len(delays_s)], np.array(delays_s), dt_s)
    slots = {part.name: slot for slot, part in enumerate(vehicle.actuators)}
    own = [(fault, slots[fault.target]) for fault in faults if fault.target in slots]
    fill_fault_list(actuators["faults"], [fault.on_actuator(vehicle.actuators[at], at) for fault, at in own])


@inline
def drive(actuators: ActuatorBank, bus: Bus) -> None:
    """Move every actuator through one tick."""
    if bus.t_s >= actuators.faults.first_onset_s:
        apply_faults(actuators, bus)
    for slot in range(actuators.count):
        actuator = actuators.each[slot]
        target = _within_travel(actuator, bus.command[slot], newest(actuator.delay))
        if actuator.delay.ticks:
            push(actuator.delay, target)
            target = delayed(actuator.delay)
        if actuator.offset or actuator.reversal:
            target = _within_travel(actuator, target + actuator.offset, 0.0)
            target += actuator.reversal * (actuator.mirror - 2 * target)
        target += actuator.hold * (actuator.held - target)
        target *= 1 - SPEED_LOST_TO_FOULING * actuator.fouling
        if bus.power_cut[slot] or actuator.damage >= SEIZING_DAMAGE:
            target = 0.0
        if actuator.is_endless:
            actuator.position = wrap(actuator.position)
            target = _within_travel(actuator, target, actuator.position)
        step = _step_with_backlash(actuator, target) if actuator.half_backlash else _servo_step(actuator, target)
        actuator.mean_position = actuator.position + step * _mean_share(actuator.decay)
        actuator.position += step


@inline
def _within_travel(actuator: ActuatorState, target: float, near: float) -> float:
    """With endless travel, it is the same direction within half a turn of `near`."""
    return near + wrap(target - near) if actuator.is_endless else clip(target, actuator.low, actuator.high)


@inline
def _servo_step(actuator: ActuatorState, target: float) -> float:
    max_step = actuator.max_step * actuator.effectiveness if actuator.slows_when_weak else actuator.max_step
    return clip((target - actuator.position) * (1 - actuator.decay), -max_step, max_step)


@inline
def _step_with_backlash(actuator: ActuatorState, target: float) -> float:
    """The part moves only once the servo has taken up the slack. One that a fault holds has none."""
    play = actuator.half_backlash * (1 - actuator.hold)
    slack = clip(actuator.slack, -play, play)
    ahead = slack + _servo_step(actuator, target - slack)
    actuator.slack = clip(ahead, -play, play)
    return ahead - actuator.slack


@inline
def _mean_share(decay: float) -> float:
    """How far into its step a first-order lag is on average: a close fit to 1/(1 - k) + 1/ln k."""
    return 0.5 + (1 - decay) / (6 * (1 + decay))


@inline
def apply_faults(actuators: ActuatorBank, bus: Bus) -> None:
    """Work out what the faults do to their actuators in this tick."""
    faults = actuators.faults.each[: actuators.faults.count]
    for fault in faults:
        actuator = actuators.each[fault.slot]
        actuator.effectiveness, actuator.damage, actuator.fouling, actuator.hold = 1.0, 0.0, 0.0, 0.0
        actuator.reversal = actuator.offset = 0.0
    for fault in faults:
        actuator, share = actuators.each[fault.slot], strength(fault, bus.t_s)
        if share == 0:
            continue
        if fault.kind == Kind.PROPELLER_DAMAGE:
            _grow_damage(actuators, actuator, share * fault.size, bus.dt_s)
        elif fault.kind == Kind.FOULING:
            actuator.fouling = max(actuator.fouling, share * fault.size)
            actuator.effectiveness *= 1 - THRUST_LOST_TO_FOULING * share * fault.size
        elif fault.kind == Kind.LOST_EFFECTIVENESS:
            actuator.effectiveness *= 1 - share * fault.size
        elif fault.kind == Kind.REVERSED:
            actuator.reversal = max(actuator.reversal, share)
        elif fault.kind == Kind.OFFSET:
            actuator.offset += share * fault.held
        else:
            if fault.kind == Kind.FLOATING:
                fault.held = actuator.floating_position
            elif math.isnan(fault.held):
                fault.held = actuator.position
            actuator.hold, actuator.held = share, fault.held
        if fault.kind == Kind.OFFSET or _is_exposed(actuator, bus.command[fault.slot]):
            fault.exposed_s = min(fault.exposed_s, bus.t_s)
            fault.has_shown |= actuator.max_shaft_radps == 0 or bus.t_s - fault.exposed_s >= BLIP_S
        elif not fault.has_shown and not bus.power_cut[fault.slot]:
            fault.exposed_s = math.inf


@inline
def _grow_damage(actuators: ActuatorBank, actuator: ActuatorState, severity: float, dt_s: float) -> None:
    """Paris's law with exponent 2: each turn grows a crack by its size times stress², and stress goes as n²."""
    speed = abs(actuator.shaft_radps) / actuator.max_shaft_radps
    actuator.damage = min(actuator.damage + severity + actuator.wear, SEIZING_DAMAGE)
    actuator.wear += actuator.damage * speed**5 * dt_s / actuator.damage_life_s
    actuator.effectiveness *= 1 - THRUST_LOST_PER_DAMAGE * actuator.damage
    actuators.damaged_revolutions += abs(actuator.shaft_radps) * dt_s / math.tau


@inline
def _is_exposed(actuator: ActuatorState, command: float) -> bool:
    """An idle propeller tells nothing, and nor does a part that is told to be where it is stuck."""
    has_departed = abs(command - actuator.held) >= DEPARTED_SHARE * actuator.high
    if actuator.max_shaft_radps == 0:
        return has_departed
    told = abs(command) if actuator.hold else 0.0  # a shaft that is held cannot show that it is driven
    is_driven = max(told, abs(actuator.position)) >= DRIVEN_SHARE * actuator.high
    return is_driven and (has_departed or actuator.hold == 0)


@inline
def reveal_actuators(actuators: ActuatorBank, health: Records[Health]) -> None:
    """Tell the oracle the truth."""
    for fault in actuators.faults.each[: actuators.faults.count]:
        actuator, belief = actuators.each[fault.slot], health[fault.slot]
        belief.since_s = fault.at_s
        if actuator.damage >= SEIZING_DAMAGE:
            belief.condition, belief.estimate = Condition.STUCK, 0.0
        elif actuator.hold > 0:
            belief.condition, belief.estimate = Condition.STUCK, actuator.held
        elif actuator.reversal > 0.5:
            belief.condition, belief.estimate = Condition.REVERSED, 0.0
        elif actuator.offset:
            belief.condition, belief.estimate = Condition.OFFSET, actuator.offset
        elif actuator.damage > 0 or actuator.fouling > 0:
            belief.condition = Condition.DAMAGED
        elif actuator.effectiveness < 1 or actuator.reversal:  # on its ramp, a reversal first weakens it
            belief.condition, belief.estimate = Condition.WEAK, actuator.effectiveness * (1 - 2 * actuator.reversal)
        else:
            belief.condition = Condition.HEALTHY


@inline
def throttle_reach(engine: ActuatorState) -> float:
    """The most throttle that any command can give."""
    most = min(1 - engine.offset, 1.0) if engine.reversal > 0.5 else min(1 + engine.offset, 1.0)
    return 0.0 if engine.damage >= SEIZING_DAMAGE else most + engine.hold * (engine.held - most)

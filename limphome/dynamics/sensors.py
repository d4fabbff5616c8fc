"""Sensors: each channel samples the truth at its own rate, late, with noise, bias and slow wander, and can fail."""

import math
from functools import lru_cache
from typing import Annotated, Any

import numpy as np

from limphome.core.compiled import inline
from limphome.core.maths import cos_sin, wrap
from limphome.core.records import Record, Records, fill
from limphome.dynamics.actuators import ActuatorBank
from limphome.dynamics.bus import MAX_CHANNELS, Bus
from limphome.dynamics.delay import DelayLine, delayed, newest, push, set_up_delay
from limphome.dynamics.faults import Fault, FaultState, Kind, SensorFaults, fill_fault_list, strength
from limphome.dynamics.noise import (
    GaussMarkov,
    RandomStream,
    advance_gauss_markov,
    generator,
    model_errors,
    normal,
    set_up_gauss_markov,
    stream_key,
)
from limphome.dynamics.parts import Sensor, Vehicle
from limphome.health import Condition, Health

WANDER_LAG_S = 60.0
IMBALANCE_PER_DAMAGE = 12.0  # beside a sound propeller's


class ChannelState(Record):
    truth: float
    sampled: float  # the truth that the latest reading is of, which is older by the latency
    is_angle: bool
    period_s: float
    due_s: float  # when its next sample is
    noise: float  # a standard deviation
    bias: float
    stream: RandomStream
    wander: GaussMarkov
    vibration_cos: float  # what it picks up of the rotating imbalance
    vibration_sin: float
    vibration_integral: float  # at the latest reading
    sampled_s: float
    latency: DelayLine


class SensorBank(Record):
    count: int
    feels_vibration: bool
    imbalance_cos_s: float  # the time integral of the propellers' rotating imbalance
    imbalance_sin_s: float
    channels: Annotated[Records[ChannelState], MAX_CHANNELS]
    faults: SensorFaults


def set_up_sensors(
    sensors: SensorBank, vehicle: Vehicle, faults: list[Fault], seed: int, model_error: float, dt_s: float
) -> None:
    """Each sensor's latency is up to `model_error` off the file's."""
    signals, off = vehicle.bus_signals, model_errors(seed, model_error, "sensor latencies")
    channels = sensors["channels"][: len(signals)]
    channels[:] = _nominal_channels(tuple(vehicle.bus_sensors), dt_s)
    channels["bias"] *= generator(seed, "sensor biases").standard_normal(len(signals))
    keys = channels["stream"]["state"] = np.array([stream_key(seed, each.name) for each in signals], np.uint64)
    for index in np.flatnonzero(channels["wander"]["noise_gain"]):
        channels["wander"]["stream"]["state"][index] = stream_key(seed, f"{signals[index].name} wander")
    latencies_s = [sensor.latency_s * off() for sensor in vehicle.bus_sensors]
    set_up_delay(channels["latency"], np.repeat(latencies_s, [len(each.signals) for each in vehicle.bus_sensors]), dt_s)
    vibration = channels["vibration_cos"] * np.exp(1j * math.tau * (keys / 2**64))  # each axis has a phase of its own
    fill(channels, vibration_cos=vibration.real, vibration_sin=vibration.imag)
    fill(sensors, count=len(signals), feels_vibration=vibration.any())
    fill_fault_list(sensors["faults"], sensor_fault_states(vehicle, vehicle.bus_sensors, faults))


@lru_cache(maxsize=32)
def _nominal_channels(sensors: tuple[Sensor, ...], dt_s: float) -> Records[ChannelState]:
    """All that no seed changes. The bias is its standard deviation."""
    signals = [(signal, sensor) for sensor in sensors for signal in sensor.signals]
    channels = ChannelState.zeros(len(signals))
    for channel, (signal, sensor) in zip(channels, signals, strict=True):
        period_s = max(1 / sensor.rate_hz, dt_s)
        fill(channel, period_s=period_s, noise=signal.noise, bias=signal.bias, vibration_cos=signal.vibration)
        channel["is_angle"] = signal.quantity == "heading"
        set_up_gauss_markov(channel["wander"], signal.wander, WANDER_LAG_S, period_s, key=0)
    return channels


def sensor_fault_states(vehicle: Vehicle, sensors: list[Sensor], faults: list[Fault]) -> list[dict[str, Any]]:
    """The faults of these sensors, with channels counted through the list."""
    states, first_channel = [], 0
    for sensor in sensors:
        for fault in faults:
            if fault.target == sensor.name:
                states += fault.on_sensor(sensor, vehicle.slots[sensor.name], first_channel)
        first_channel += len(sensor.signals)
    return states


@inline
def sample(sensors: SensorBank, actuators: ActuatorBank, bus: Bus) -> None:
    """Put a reading on the bus for each channel that is due. The vehicle has set every `truth`."""
    if sensors.feels_vibration:
        _turn_shafts(sensors, actuators, bus.dt_s)
    for index in range(sensors.count):
        channel = sensors.channels[index]
        if channel.latency.ticks:  # an angle goes in unwrapped, so that it can be interpolated
            last = newest(channel.latency)
            push(channel.latency, last + wrap(channel.truth - last) if channel.is_angle else channel.truth)
        bus.fresh[index] = bus.t_s > channel.due_s - 1e-6
        if bus.fresh[index]:
            channel.due_s += channel.period_s
            error = channel.bias + channel.noise * normal(channel.stream) + advance_gauss_markov(channel.wander)
            channel.sampled = delayed(channel.latency) if channel.latency.ticks else channel.truth
            bus.sensed[index] = channel.sampled + error
            if channel.vibration_cos:
                bus.sensed[index] += _mean_vibration(sensors, channel, bus)
    if bus.t_s >= sensors.faults.first_onset_s:
        for fault in sensors.faults.each[: sensors.faults.count]:
            if bus.fresh[fault.channel]:
                bus.sensed[fault.channel] = apply_sensor_fault(fault, bus.sensed[fault.channel], bus.t_s)


@inline
def _turn_shafts(sensors: SensorBank, actuators: ActuatorBank, dt_s: float) -> None:
    """Integrate each imbalance through a tick. It grows with the square of the speed, and with damage."""
    for shaft in actuators.each[: actuators.count]:
        if shaft.max_shaft_radps:
            shaft.shaft_rad = wrap(shaft.shaft_rad + shaft.shaft_radps * dt_s)
            cos, sin = cos_sin(shaft.shaft_rad)
            per_rad_s = shaft.shaft_radps / shaft.max_shaft_radps**2 * (1 + IMBALANCE_PER_DAMAGE * shaft.damage)
            sensors.imbalance_cos_s += per_rad_s * (sin - shaft.shaft_sin)
            sensors.imbalance_sin_s -= per_rad_s * (cos - shaft.shaft_cos)
            shaft.shaft_cos, shaft.shaft_sin = cos, sin


@inline
def _mean_vibration(sensors: SensorBank, channel: ChannelState, bus: Bus) -> float:
    """An IMU reports the mean since its last reading. That weakens the tone, and what is left is aliased."""
    integral = channel.vibration_cos * sensors.imbalance_cos_s + channel.vibration_sin * sensors.imbalance_sin_s
    mean = (integral - channel.vibration_integral) / max(bus.t_s - channel.sampled_s, bus.dt_s)
    channel.vibration_integral, channel.sampled_s = integral, bus.t_s
    return mean


@inline
def apply_sensor_fault(fault: FaultState, reading: float, t_s: float) -> float:
    """What a faulty sensor reports in place of `reading`."""
    share = strength(fault, t_s)
    if share == 0:
        return reading
    if fault.kind == Kind.BIAS:
        return reading + share * fault.size
    if fault.kind == Kind.DRIFT:
        return reading + share * fault.size * (t_s - fault.at_s)
    if fault.kind == Kind.BLOCKED:
        return reading * (1 - share * fault.size)
    if fault.kind == Kind.IMPULSE:
        if t_s < fault.next_impulse_s:
            return reading
        fault.next_impulse_s += fault.every_s
        return reading + share * fault.size
    # On its ramp a freeze or a cut comes and goes, taking a growing share of each second.
    if (t_s - fault.at_s) % 1 >= share:
        fault.held = math.nan
        return reading
    if fault.kind == Kind.FREEZE and math.isnan(fault.held):
        fault.held = reading
    return fault.held


@inline
def reveal_sensors(sensors: SensorBank, health: Records[Health], t_s: float) -> None:
    """Tell the oracle the truth."""
    faults = sensors.faults.each[: sensors.faults.count]
    for fault in faults:
        health[fault.slot].condition = Condition.HEALTHY
    for fault in faults:
        if strength(fault, t_s) > 0:
            health[fault.slot].condition, health[fault.slot].since_s = Condition.FAILED, fault.at_s

"""Sensors: each channel samples the truth at its own rate, with noise, bias and slow wander, and can fail."""

import math
from typing import Annotated, Any

from limphome.core.compiled import inline
from limphome.core.records import Record, Records, fill
from limphome.dynamics.bus import MAX_CHANNELS, Bus
from limphome.dynamics.faults import Fault, FaultState, Kind, SensorFaults, fill_fault_list, strength
from limphome.dynamics.noise import (
    GaussMarkov,
    RandomStream,
    advance_gauss_markov,
    generator,
    normal,
    set_up_gauss_markov,
    stream_key,
)
from limphome.dynamics.parts import Sensor, Vehicle
from limphome.health import Condition, Health

WANDER_LAG_S = 60.0


class ChannelState(Record):
    truth: float
    period_s: float
    due_s: float  # when its next sample is
    noise: float  # a standard deviation
    bias: float
    stream: RandomStream
    wander: GaussMarkov


class SensorBank(Record):
    count: int
    channels: Annotated[Records[ChannelState], MAX_CHANNELS]
    faults: SensorFaults


def set_up_sensors(sensors: SensorBank, vehicle: Vehicle, faults: list[Fault], seed: int, dt_s: float) -> None:
    signals = [(signal, sensor.rate_hz) for sensor in vehicle.bus_sensors for signal in sensor.signals]
    biases = generator(seed, "sensor biases").standard_normal(len(signals))
    sensors["count"] = len(signals)
    for channel, (signal, rate_hz), bias in zip(sensors["channels"], signals, biases, strict=False):
        period_s, key = max(1 / rate_hz, dt_s), stream_key(seed, signal.name)
        fill(channel, period_s=period_s, noise=signal.noise, bias=signal.bias * bias, stream=(key,))
        if signal.wander:
            key = stream_key(seed, f"{signal.name} wander")
            set_up_gauss_markov(channel["wander"], signal.wander, WANDER_LAG_S, period_s, key)
    fill_fault_list(sensors["faults"], sensor_fault_states(vehicle, vehicle.bus_sensors, faults))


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
def sample(sensors: SensorBank, bus: Bus) -> None:
    """Put a reading on the bus for each channel that is due. The vehicle has set every `truth`."""
    for index in range(sensors.count):
        channel = sensors.channels[index]
        bus.fresh[index] = bus.t_s > channel.due_s - 1e-6
        if bus.fresh[index]:
            channel.due_s += channel.period_s
            error = channel.bias + channel.noise * normal(channel.stream) + advance_gauss_markov(channel.wander)
            bus.sensed[index] = channel.truth + error
    if bus.t_s >= sensors.faults.first_onset_s:
        for fault in sensors.faults.each[: sensors.faults.count]:
            if bus.fresh[fault.channel]:
                bus.sensed[fault.channel] = apply_sensor_fault(fault, bus.sensed[fault.channel], bus.t_s)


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

"""The check that comes with any detector on a boat: does each shaft do as it is told?

It follows the command through the thruster's limits and a range of lags, which gives a band that the tachometer should
read within. A lasting mismatch makes the thruster a suspect. As the command moves on, a stuck shaft stays, a reversed
one mirrors it and an offset one follows beside it. So does a biased tachometer. Unless its reading jumped as no
shaft can, it becomes a suspect too, until the power is cut: a real shaft then stops, and a false reading does not.
A belief is withdrawn when the readings fit a sound shaft and no longer fit the fault.
"""

import math

import numpy as np

from limphome.core.compiled import inline, kernel
from limphome.core.maths import clip
from limphome.core.records import Record, Records, fill
from limphome.detectors.streaming import Assessment
from limphome.detectors.watches import assess_samples
from limphome.dynamics.parts import Vehicle
from limphome.health import Condition, Health, all_healthy

TOLERANCE, STEADINESS = 0.05, 0.003  # of full speed
QUICKEST_LAG, SLOWEST_LAG = 0.6, 3.6  # times the file's
SLOWEST_FOULED = 0.6  # a fouled shaft turns slowly, and is left to the vibration detectors
PERSISTENCE_S = 0.3
SPIN_UP_LAGS, SPIN_DOWN_LAGS = 2.5, 5.0
CLEAR_S, SPIKE_MEMORY_S = 1.5, 6.0  # how long it takes to clear a suspicion or a tachometer, and one that has spiked
UNCLEAR_S = 1.5  # a suspect whose command has not moved for so long needs its power cut to show more
RACING = 0.45  # of full speed: so does one that runs so far ahead of its command, and at once
TELLING_TRAVEL = 2.0  # tolerances: a command that moves so far tells a stuck shaft from an offset one
STEADY_TRAVEL = 4.0  # likewise, in scatters of the reading, for one that is quite steady
JUMP_SHARE = 0.75  # of a mismatch: if so much came with one reading, no shaft did it
OVERSPEED = 1.2  # of a limit


class Constancy(Record):
    """For how long a quantity that is known only within bounds could have kept one value."""

    low: float  # of that value
    high: float
    held_s: float
    lowest_top: float  # of the band meanwhile
    highest_bottom: float


class WatchedShaft(Record):
    low: float  # the limits of its command, in rad/s like every speed here
    high: float
    keep: float  # the share of its speed that the file's lag keeps in a tick
    tolerance: float
    steadiness: float  # how far the readings of a shaft at one speed scatter
    slack_ticks: float  # how old a reading may be
    patience_s: float  # how long a mismatch or a silence must last
    spin_up_s: float
    spin_down_s: float
    has_noise: bool  # so that a repeated reading is a frozen one
    shows_jumps: bool  # whether readings come fast enough to tell a jump from the shaft's own motion
    kill_switch: bool
    expected: float
    quickest: float
    slowest: float
    moving: float  # the recent peak of the expected change in a tick
    bottom: float  # of the band
    top: float
    last_reading: float
    error: float  # of that reading, from the expected speed
    excess: float  # of that reading, beyond the band
    excess_before: float
    largest_error: float  # this and the next are since the readings last fitted for a while
    largest_jump: float
    mismatch_s: float
    silence_s: float
    suspect_s: float  # for how long the thruster has been a suspect
    back_s: float  # since the tachometer last gave cause to fail it
    fitting_s: float  # for how long the readings have been within the band
    exact_s: float  # and close to the expected speed
    refuted_s: float  # for how long they have fitted the band, and not the fault that is believed
    powered_s: float  # negative for as long as the command has been zero, which may mean that the power is cut
    calm_s: float  # since the last spike
    is_spiking: bool
    is_false: bool  # whether the tachometer has read what no shaft can do
    is_shifted: bool  # whether a suspect's readings have followed its command, at a distance
    stuck: Constancy  # of the reading
    steady: Constancy  # likewise, to within its noise
    shifted: Constancy  # of its error
    mirrored_s: float  # for how long the readings have fitted a reversed shaft


class ShaftWatch:
    """A Monitor whose targets are the nominal vehicle's thrusters, then their tachometers. It may have none."""

    def __init__(self, vehicle: Vehicle, runs: int, rate_hz: float) -> None:
        driven = [part for part in vehicle.actuators if part.propeller]
        tachometers = [sensor for sensor in vehicle.bus_sensors if sensor.role == "tachometer"]
        pairs = [(part, sensor) for part, sensor in zip(driven, tachometers, strict=True) if part.role == "thruster"]
        self.channels = [part.command_channel for part, _ in pairs] + [sensor.signals[0].name for _, sensor in pairs]
        self.targets = [part.name for part, _ in pairs] + [sensor.name for _, sensor in pairs]
        self.health = all_healthy(runs, len(self.targets))
        self._shafts, self._rate_hz, self._samples = np.zeros((runs, len(pairs)), WatchedShaft.dtype), rate_hz, 0
        for shafts, (thruster, tachometer) in zip(self._shafts.T, pairs, strict=True):
            noise, period_s = tachometer.signals[0].noise, max(1 / tachometer.rate_hz, 1 / rate_hz)
            age_s = period_s + thruster.delay_s + tachometer.latency_s  # of the command behind a reading
            fill(
                shafts,
                low=np.float32(thruster.low),  # rounded as the samples are
                high=np.float32(thruster.high),
                keep=math.exp(-1 / (rate_hz * thruster.lag_s)),
                tolerance=TOLERANCE * thruster.high + 4 * noise,
                steadiness=STEADINESS * thruster.high + 4 * noise,
                slack_ticks=1 + age_s * rate_hz,
                patience_s=PERSISTENCE_S + period_s + age_s,
                spin_up_s=SPIN_UP_LAGS * thruster.lag_s + age_s,
                spin_down_s=SPIN_DOWN_LAGS * thruster.lag_s + age_s,
                has_noise=noise > 0,
                shows_jumps=-math.expm1(-period_s / (QUICKEST_LAG * thruster.lag_s)) < JUMP_SHARE,
                kill_switch=getattr(thruster.propeller, "kill_switch", False),
                calm_s=math.inf,
            )

    def update(self, samples: np.ndarray) -> Assessment:
        first, self._samples = self._samples, self._samples + samples.shape[2]
        return assess_samples(_watch, self._shafts, self.health, self.targets, samples, first, self._rate_hz)


@kernel
def _watch(
    shafts: Records[WatchedShaft],
    health: Records[Health],
    samples: np.ndarray,
    t_s: np.ndarray,
    dt_s: float,
    scores: np.ndarray,
    raised: np.ndarray,
) -> None:
    runs, count = len(shafts), samples.shape[1] // 2
    for run in range(runs):
        for index in range(count):
            shaft, thruster, tachometer = shafts[run, index], health[run, index], health[run, count + index]
            for at in range(len(t_s)):
                command, reading = samples[run, index, at], samples[run, count + index, at]
                before = thruster.condition, tachometer.condition
                if not math.isnan(command):
                    is_silent = math.isnan(reading) or (shaft.has_noise and reading == shaft.last_reading)
                    shaft.silence_s = shaft.silence_s + dt_s if is_silent else 0.0
                    _compare(shaft, thruster, shaft.last_reading if is_silent else reading, is_silent, dt_s)
                    _judge_tachometer(shaft, thruster, tachometer)
                    if tachometer.condition != Condition.FAILED and not is_silent:
                        _judge_thruster(shaft, thruster, tachometer)
                    _follow(shaft, command, dt_s)
                scores[run, index, at] = shaft.mismatch_s / shaft.patience_s
                scores[run, count + index, at] = max(shaft.silence_s / shaft.patience_s, 2.0 * shaft.is_false)
                for target, earlier in ((index, before[0]), (count + index, before[1])):
                    if health[run, target].condition not in (earlier, Condition.HEALTHY.value):
                        health[run, target].since_s, raised[run, target, at] = (t_s[at], health[run, target].condition)


@inline
def _follow(shaft: WatchedShaft, command: float, dt_s: float) -> None:
    shaft.powered_s = max(shaft.powered_s, 0.0) + dt_s if command else min(shaft.powered_s, 0.0) - dt_s
    target = clip(command, shaft.low, shaft.high)
    step = (target - shaft.expected) * (1 - shaft.keep)
    shaft.expected += step
    shaft.quickest += (target - shaft.quickest) * (1 - shaft.keep ** (1 / QUICKEST_LAG))
    shaft.slowest += (target - shaft.slowest) * (1 - shaft.keep ** (1 / SLOWEST_LAG))
    shaft.moving = max(abs(step), shaft.moving * shaft.keep)
    slack = shaft.slack_ticks * shaft.moving
    shaft.bottom = min(shaft.quickest, shaft.expected - slack, shaft.slowest)
    shaft.top = max(shaft.quickest, shaft.expected + slack, shaft.slowest)


@inline
def _beyond(reading: float, bottom: float, top: float) -> float:
    return max(reading - top, bottom - reading, 0.0)


@inline
def _compare(shaft: WatchedShaft, thruster: Health, reading: float, is_held: bool, dt_s: float) -> None:
    """Between a slow tachometer's readings the last one's findings go on, until it counts as silent."""
    shaft.calm_s, shaft.back_s = shaft.calm_s + dt_s, shaft.back_s + dt_s
    shaft.suspect_s = (shaft.suspect_s + dt_s) * (thruster.condition == Condition.SUSPECT)
    if shaft.silence_s > shaft.slack_ticks * dt_s:
        shaft.fitting_s = shaft.mismatch_s = 0.0
        return
    bottom, top, tolerance = shaft.bottom, shaft.top, shaft.tolerance
    if not is_held:
        _note_changes(shaft, reading, thruster.condition < Condition.STUCK)
    is_off = _beyond(reading, min(bottom, SLOWEST_FOULED * bottom), max(top, SLOWEST_FOULED * top)) > tolerance
    shaft.mismatch_s = clip(shaft.mismatch_s + (dt_s if is_off else -dt_s), 0.0, 2 * shaft.patience_s)
    fits = not is_off if thruster.condition in (Condition.STUCK, Condition.REVERSED) else shaft.excess <= tolerance
    shaft.fitting_s, shaft.refuted_s = (shaft.fitting_s + dt_s) * fits, shaft.refuted_s * fits
    shaft.exact_s = (shaft.exact_s + dt_s) * (abs(shaft.error) < tolerance / 2)
    if shaft.exact_s > shaft.patience_s:
        shaft.largest_error = shaft.largest_jump = 0.0
    shaft.mirrored_s = (shaft.mirrored_s + dt_s) * (_beyond(-reading, bottom, top) <= tolerance)
    # At a limit, an offset shaft stops short of where its offset would put it.
    least = -math.inf if reading < shaft.low + tolerance else reading - top
    most = math.inf if reading > shaft.high - tolerance else reading - bottom
    _hold(shaft.shifted, shaft, least - tolerance / 2, most + tolerance / 2, dt_s)
    is_spun_up = thruster.condition != Condition.STUCK or shaft.powered_s > shaft.spin_up_s
    if is_spun_up:
        _hold(shaft.stuck, shaft, reading - tolerance / 2, reading + tolerance / 2, dt_s)
        _hold(shaft.steady, shaft, reading - shaft.steadiness, reading + shaft.steadiness, dt_s)
    else:
        shaft.stuck.low = shaft.steady.low = math.inf
    if (
        thruster.condition > Condition.SUSPECT
        and shaft.powered_s > shaft.spin_up_s
        and fits
        and _refutes(shaft, thruster, reading)
    ):
        shaft.refuted_s += dt_s


@inline
def _note_changes(shaft: WatchedShaft, reading: float, is_trusted: bool) -> None:
    error, excess = reading - shaft.expected, _beyond(reading, shaft.bottom, shaft.top)
    shaft.largest_error = max(shaft.largest_error, abs(error))
    shaft.largest_jump = max(shaft.largest_jump, min(abs(reading - shaft.last_reading), abs(error - shaft.error)))
    if shaft.excess > shaft.tolerance + 3 * max(excess, shaft.excess_before) and shaft.shows_jumps and is_trusted:
        shaft.is_spiking, shaft.calm_s = shaft.calm_s < SPIKE_MEMORY_S, 0.0
    shaft.last_reading, shaft.error, shaft.excess, shaft.excess_before = reading, error, excess, shaft.excess


@inline
def _hold(value: Constancy, shaft: WatchedShaft, low: float, high: float, dt_s: float) -> None:
    if low > value.high or high < value.low:
        value.low, value.high, value.held_s, value.lowest_top, value.highest_bottom = (
            low,
            high,
            0.0,
            math.inf,
            -math.inf,
        )
    value.low, value.high, value.held_s = max(value.low, low), min(value.high, high), value.held_s + dt_s
    value.lowest_top, value.highest_bottom = min(value.lowest_top, shaft.top), max(value.highest_bottom, shaft.bottom)


@inline
def _is_proven(value: Constancy, shaft: WatchedShaft, travel: float) -> bool:
    has_travelled = value.highest_bottom - value.lowest_top > travel
    return has_travelled and value.held_s >= shaft.patience_s and value.low <= value.high


@inline
def _refutes(shaft: WatchedShaft, thruster: Health, reading: float) -> bool:
    if thruster.condition == Condition.STUCK:
        return abs(reading - thruster.estimate) > shaft.tolerance
    if thruster.condition == Condition.REVERSED:
        return shaft.mirrored_s == 0
    bottom, top = shaft.bottom + thruster.estimate, shaft.top + thruster.estimate
    return _beyond(reading, min(bottom, shaft.high), max(top, shaft.low)) > shaft.tolerance


@inline
def _is_cut_off(shaft: WatchedShaft, thruster: Health) -> bool:
    """Whether a controller has cut a suspect's power, for long enough."""
    return thruster.condition == Condition.SUSPECT and shaft.kill_switch and -shaft.powered_s >= shaft.spin_down_s


@inline
def _judge_tachometer(shaft: WatchedShaft, thruster: Health, tachometer: Health) -> None:
    has_jumped = shaft.shows_jumps and shaft.largest_jump > JUMP_SHARE * shaft.largest_error
    is_impossible = abs(shaft.last_reading) > OVERSPEED * max(shaft.high, -shaft.low)
    if shaft.mismatch_s >= shaft.patience_s and (
        is_impossible or (has_jumped and thruster.condition < Condition.STUCK)
    ):
        shaft.is_false = True
    is_steady = shaft.steady.held_s > shaft.patience_s and abs(shaft.last_reading) > shaft.tolerance / 2
    shaft.is_false |= _is_cut_off(shaft, thruster) and is_steady
    shaft.is_false &= shaft.exact_s < 2 * shaft.patience_s
    shaft.is_spiking &= shaft.calm_s < SPIKE_MEMORY_S
    if shaft.silence_s >= shaft.patience_s or shaft.is_false or shaft.is_spiking:
        tachometer.condition, shaft.back_s = Condition.FAILED, 0.0
        if thruster.condition == Condition.SUSPECT:
            thruster.condition = Condition.HEALTHY
    elif tachometer.condition == Condition.FAILED and shaft.back_s > CLEAR_S:
        tachometer.condition = Condition.HEALTHY


@inline
def _judge_thruster(shaft: WatchedShaft, thruster: Health, tachometer: Health) -> None:
    is_standing, found = abs(shaft.last_reading) < shaft.tolerance / 2, _fault_shown(shaft)
    if thruster.condition > Condition.SUSPECT and found != thruster.condition:  # a belief stands while it fits
        is_doubtful = shaft.powered_s > shaft.spin_up_s and _refutes(shaft, thruster, shaft.last_reading)
        found = found if is_doubtful else Condition.HEALTHY
    if _is_cut_off(shaft, thruster) and is_standing:
        thruster.condition = Condition.OFFSET if shaft.is_shifted else Condition.STUCK
    elif found == Condition.OFFSET and thruster.condition in (Condition.HEALTHY.value, Condition.SUSPECT.value):
        thruster.condition, tachometer.condition, shaft.is_shifted = Condition.SUSPECT, Condition.SUSPECT, True
    elif found > Condition.SUSPECT or (found == Condition.SUSPECT and thruster.condition == Condition.HEALTHY):
        thruster.condition = found
    elif thruster.condition == Condition.SUSPECT and shaft.fitting_s > CLEAR_S and shaft.powered_s > 0:
        thruster.condition = Condition.HEALTHY
    elif thruster.condition > Condition.SUSPECT and shaft.refuted_s > shaft.patience_s:
        thruster.condition, thruster.estimate, shaft.refuted_s = Condition.HEALTHY, 0.0, 0.0
    is_racing = shaft.last_reading > max(shaft.top, 0.0) + RACING * shaft.high
    if thruster.condition != Condition.SUSPECT:
        tachometer.condition, shaft.is_shifted = Condition.HEALTHY, False
    elif found == Condition.SUSPECT and (min(shaft.stuck.held_s, shaft.suspect_s) > UNCLEAR_S or is_racing):
        tachometer.condition = Condition.SUSPECT
    value = shaft.stuck if found == Condition.STUCK else shaft.shifted
    estimate = (value.low + value.high) / 2
    if found in (Condition.STUCK, Condition.OFFSET) and abs(estimate - thruster.estimate) > shaft.tolerance / 4:
        thruster.estimate = estimate


@inline
def _fault_shown(shaft: WatchedShaft) -> Condition:
    """HEALTHY if the readings show none just now, and SUSPECT while it is not clear which."""
    stuck, shifted, reading, tolerance = shaft.stuck, shaft.shifted, abs(shaft.last_reading), shaft.tolerance
    may_be_offset = _beyond(shaft.last_reading, shaft.low + tolerance, shaft.high - tolerance) > 0  # at its limit
    may_be_offset &= abs(shaft.error) < RACING * shaft.high
    # Even a fouled shaft answers its command. Near a standstill, friction may hold a sound one.
    is_steady = (
        _is_proven(shaft.steady, shaft, STEADY_TRAVEL * shaft.steadiness) and reading > TELLING_TRAVEL * tolerance
    )
    if is_steady and not may_be_offset:
        return Condition.STUCK if shaft.powered_s > 0 else Condition.SUSPECT
    if shaft.mismatch_s < shaft.patience_s:
        return Condition.HEALTHY
    if _is_proven(stuck, shaft, TELLING_TRAVEL * tolerance) and stuck.held_s >= shifted.held_s and not may_be_offset:
        return Condition.STUCK
    if reading < tolerance / 2 and stuck.held_s >= shaft.patience_s and stuck.low <= stuck.high:
        return Condition.STUCK
    # Under a steady command, a shaft that runs ahead may as well have run away.
    rivals_s = max(stuck.held_s, shifted.held_s) if shaft.last_reading > -4 * tolerance or shaft.is_shifted else 0.0
    if shaft.mirrored_s > rivals_s + shaft.patience_s:
        return Condition.REVERSED
    is_known = _is_proven(shifted, shaft, TELLING_TRAVEL * tolerance) and shifted.high - shifted.low < 2 * tolerance
    is_longest = shifted.held_s > max(stuck.held_s, shaft.mirrored_s) + shaft.patience_s
    return Condition.OFFSET if is_known and is_longest and shifted.low * shifted.high > 0 else Condition.SUSPECT

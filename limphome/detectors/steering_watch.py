"""The check that comes with any detector on a boat: does each rudder and steering gear go where it is told?

It needs an angle sensor. Each hypothesis keeps the band of angles that it allows, between its slowest and its quickest
response. A reading outside the band is a miss, and starts the band afresh. Once the sound gear's band keeps missing,
the gear is suspect, so that a controller may probe it, until another hypothesis has foretold its moves.

The sensor is blamed for silence, for a jump that no gear could make, and for an error that never stops growing. An
error that creeps in and then stays could be the sensor's or the gear's, so that is left suspect.
"""

import math
from typing import Annotated

import numpy as np

from limphome.core.compiled import inline, kernel
from limphome.core.maths import approach, clip, wrap
from limphome.core.records import Record, Records, fill
from limphome.detectors.streaming import Assessment
from limphome.detectors.watches import assess_samples
from limphome.dynamics.parts import Vehicle
from limphome.health import Condition, Health, all_healthy

SOUND, STILL, MIRRORED, SHIFTED, SLOW = range(5)
_NAMES = tuple(map(int, (Condition.HEALTHY, Condition.STUCK, Condition.REVERSED, Condition.OFFSET, Condition.WEAK)))
_RATES = (
    (0.8, 1.3),
    (0.0, 0.0),
    (0.8, 1.3),
    (0.8, 1.3),
    (0.2, 0.75),
)  # the least and the most, as shares of the file's
SLOWEST_LAGS = 3.6  # times the file's
LEAST_TOLERANCE_RAD = math.radians(0.5)
MEMORY_S, REJECTING_MISSES, ABRUPT_MISSES, MOST_MISSES = 1.5, 1.6, 2.3, 4.0
FITTING_S = 0.6  # with no miss for this long, a hypothesis fits
ADRIFT_S = 3.0  # a gear that fits none for this long is floating or running away, which counts as stuck
PROOF_TOLERANCES = 2.5  # how far a gear must go each way to prove a hypothesis, and twice that to overturn another
SILENCE_S, QUIET_S = 0.3, 3.0  # until a sensor is blamed, and until it is trusted again
LONGEST_CREEP_S = 11.0


class GearHypothesis(Record):
    low_rad: float  # the band, from the last reading
    high_rad: float
    misses: float  # fading
    clean_s: float  # since the last, as are the rest
    above_rad: float  # how far the reading is above its lowest
    below_rad: float
    rise_rad: float  # the most that those have been
    fall_rad: float


class WatchedGear(Record):
    travel_rad: float  # infinite if it is endless
    rate_radps: float
    lag_s: float
    age_s: float  # of the command behind a reading
    period_s: float
    noise_rad: float
    tolerance_rad: float
    hypotheses: int  # how many: a rudder's weakness does not show in its angle
    last_rad: float
    angle_rad: float  # low-pass filtered, as are the next two
    speed_radps: float
    slewing_share: float  # of its rate, when it is far from its command
    shift_rad: float
    was_abrupt: bool  # whether the error came quicker than a sensor drifts
    silence_s: float
    trusted_s: float  # since the sensor last misbehaved
    unexplained_s: float
    creeping_s: float
    crept_rad: float
    each: Annotated[Records[GearHypothesis], len(_NAMES)]


class SteeringWatch:
    """A Monitor whose targets are the nominal vehicle's gears that have an angle sensor, then those sensors."""

    def __init__(self, vehicle: Vehicle, runs: int, rate_hz: float) -> None:
        sensors = [each for each in vehicle.bus_sensors if each.role == "angle_sensor"]
        by_name = {part.name: part for part in vehicle.actuators}
        gears = [by_name[each.signals[0].name.rpartition(".")[0]] for each in sensors]
        self.channels = [each.command_channel for each in gears] + [each.signals[0].name for each in sensors]
        self.targets = [each.name for each in gears] + [each.name for each in sensors]
        self.health = all_healthy(runs, len(self.targets))
        self._gears, self._rate_hz, self._samples = np.zeros((runs, len(gears)), WatchedGear.dtype), rate_hz, 0
        for watched, gear, sensor in zip(self._gears.T, gears, sensors, strict=True):
            noise_rad, period_s = sensor.signals[0].noise, max(1 / sensor.rate_hz, 1 / rate_hz)
            fill(
                watched,
                travel_rad=math.inf if gear.is_endless else gear.high,
                rate_radps=gear.max_rate,
                lag_s=gear.lag_s + gear.delay_s,
                age_s=period_s + gear.delay_s,
                period_s=period_s,
                noise_rad=noise_rad,
                tolerance_rad=LEAST_TOLERANCE_RAD + 5 * noise_rad + gear.backlash,
                hypotheses=len(_NAMES) - (gear.role == "rudder"),
                last_rad=math.nan,
                slewing_share=0.5,
            )

    def update(self, samples: np.ndarray) -> Assessment:
        first, self._samples = self._samples, self._samples + samples.shape[2]
        return assess_samples(_watch, self._gears, self.health, self.targets, samples, first, self._rate_hz)


@kernel
def _watch(
    gears: Records[WatchedGear],
    health: Records[Health],
    samples: np.ndarray,
    t_s: np.ndarray,
    dt_s: float,
    scores: np.ndarray,
    raised: np.ndarray,
) -> None:
    count = samples.shape[1] // 2
    for run in range(len(gears)):
        for index in range(count):
            gear, belief, sensor = gears[run, index], health[run, index], health[run, count + index]
            for at in range(len(t_s)):
                command_rad, before = samples[run, index, at], (belief.condition, sensor.condition)
                if not math.isnan(command_rad):
                    _compare(gear, command_rad, samples[run, count + index, at], dt_s)
                    _judge_sensor(gear, belief, sensor)
                    if sensor.condition == Condition.HEALTHY:
                        _judge_gear(gear, belief, dt_s)
                scores[run, index, at] = gear.each[SOUND].misses / REJECTING_MISSES
                scores[run, count + index, at] = max(gear.silence_s / SILENCE_S, sensor.condition > 0) * (
                    gear.silence_s > gear.period_s or sensor.condition > 0
                )
                for target, earlier in ((index, before[0]), (count + index, before[1])):
                    if health[run, target].condition not in (earlier, 0):
                        health[run, target].since_s, raised[run, target, at] = t_s[at], health[run, target].condition


@inline
def _compare(gear: WatchedGear, command_rad: float, reading_rad: float, dt_s: float) -> None:
    """Hold the reading against each band, and then move the bands on by this tick's command."""
    is_silent = math.isnan(reading_rad) or (gear.noise_rad > 0 and reading_rad == gear.last_rad)
    if math.isnan(gear.last_rad) and not is_silent:
        gear.last_rad, gear.angle_rad, gear.trusted_s = reading_rad, reading_rad, QUIET_S
    gap_s, step_rad = max(gear.silence_s + dt_s, gear.period_s), 0.0 if is_silent else wrap(reading_rad - gear.last_rad)
    gear.silence_s = gear.silence_s + dt_s if is_silent else 0.0
    has_jumped = abs(step_rad) > _RATES[SOUND][1] * gear.rate_radps * gap_s + 1.5 * gear.tolerance_rad
    gear.trusted_s = 0.0 if has_jumped or gear.silence_s >= SILENCE_S + 2 * gear.period_s else gear.trusted_s + dt_s
    if math.isnan(gear.last_rad):
        return
    if not is_silent:
        gear.last_rad = reading_rad
        _measure_motion(gear, _to_go_rad(gear, command_rad), step_rad, gap_s)
    for index in range(gear.hypotheses):
        band = gear.each[index]
        band.low_rad, band.high_rad = band.low_rad - step_rad, band.high_rad - step_rad
        _note_travel(band, step_rad)
        band.misses, band.clean_s = band.misses * (1 - dt_s / MEMORY_S), band.clean_s + dt_s
        excess_rad = -clip(0.0, band.low_rad, band.high_rad)
        allowed_rad = gear.tolerance_rad + (abs(gear.speed_radps) * gear.age_s if index != STILL else 0.0)
        if not is_silent and abs(excess_rad) > allowed_rad:
            band.low_rad = band.high_rad = band.clean_s = band.rise_rad = band.fall_rad = 0.0
            band.above_rad = band.below_rad = 0.0
            band.misses = min(band.misses + 1, MOST_MISSES)
            gear.shift_rad = wrap(gear.shift_rad + excess_rad) if index == SHIFTED else gear.shift_rad
        aim_rad = -command_rad if index == MIRRORED else command_rad + gear.shift_rad * (index == SHIFTED)
        _advance_band(band, gear, _to_go_rad(gear, aim_rad), _RATES[index], dt_s)


@inline
def _note_travel(band: GearHypothesis, step_rad: float) -> None:
    band.above_rad, band.below_rad = max(band.above_rad + step_rad, 0.0), max(band.below_rad - step_rad, 0.0)
    band.rise_rad, band.fall_rad = max(band.rise_rad, band.above_rad), max(band.fall_rad, band.below_rad)


@inline
def _to_go_rad(gear: WatchedGear, aim_rad: float) -> float:
    if gear.travel_rad > math.pi:
        return wrap(aim_rad - gear.last_rad)
    return clip(aim_rad, -gear.travel_rad, gear.travel_rad) - gear.last_rad


@inline
def _measure_motion(gear: WatchedGear, to_go_rad: float, step_rad: float, gap_s: float) -> None:
    gear.angle_rad = wrap(gear.angle_rad + approach(0.0, wrap(gear.last_rad - gear.angle_rad), gap_s, 0.1))
    gear.speed_radps = approach(gear.speed_radps, step_rad / gap_s, gap_s, 0.1)
    if abs(to_go_rad) > gear.rate_radps * gear.lag_s:
        share = math.copysign(1.0, to_go_rad) * step_rad / gap_s / gear.rate_radps
        gear.slewing_share = approach(gear.slewing_share, share, gap_s, 0.5)


@inline
def _advance_band(
    band: GearHypothesis, gear: WatchedGear, to_go_rad: float, rates: tuple[float, float], dt_s: float
) -> None:
    """Each edge moves towards the aim: quickly if that widens the band, and slowly if not."""
    least_rad, most_rad = rates[0] * gear.rate_radps * dt_s, rates[1] * gear.rate_radps * dt_s
    low_rad, high_rad, lag_s = to_go_rad - band.low_rad, to_go_rad - band.high_rad, SLOWEST_LAGS * gear.lag_s
    band.low_rad += max(low_rad, -most_rad) if low_rad < 0 else min(approach(0.0, low_rad, dt_s, lag_s), least_rad)
    band.high_rad += min(high_rad, most_rad) if high_rad > 0 else max(approach(0.0, high_rad, dt_s, lag_s), -least_rad)


@inline
def _judge_sensor(gear: WatchedGear, belief: Health, sensor: Health) -> None:
    is_drifting = gear.creeping_s > LONGEST_CREEP_S and abs(gear.shift_rad - gear.crept_rad) > 1.5 * gear.tolerance_rad
    if gear.trusted_s == 0 or is_drifting:
        sensor.condition, gear.creeping_s = Condition.FAILED, 0.0
        belief.condition *= belief.condition != Condition.SUSPECT
    elif gear.trusted_s >= QUIET_S and (gear.each[SOUND].clean_s >= QUIET_S or belief.condition != Condition.HEALTHY):
        sensor.condition = Condition.HEALTHY


@inline
def _judge_gear(gear: WatchedGear, belief: Health, dt_s: float) -> None:
    sound, believed, proven, longest_s = gear.each[SOUND], SOUND, SOUND, 0.0
    is_named = belief.condition not in (Condition.HEALTHY, Condition.SUSPECT)
    for index in range(gear.hypotheses - 1, 0, -1):
        believed = index if _NAMES[index] == belief.condition else believed
        proven = index if _is_proven(gear, index, is_named) else proven
        longest_s = max(longest_s, gear.each[index].clean_s)
    is_doubted, is_shifted = sound.misses >= REJECTING_MISSES, abs(gear.shift_rad) > 2 * gear.tolerance_rad
    gear.unexplained_s = gear.unexplained_s + dt_s if is_doubted and longest_s < 1.5 * FITTING_S else 0.0
    gear.was_abrupt |= gear.each[SHIFTED].misses >= ABRUPT_MISSES
    if belief.condition == Condition.HEALTHY:
        belief.condition = Condition.SUSPECT if is_doubted and sound.clean_s < FITTING_S else Condition.HEALTHY
        gear.was_abrupt &= sound.clean_s < QUIET_S
        for band in gear.each:  # what was foretold before the trouble proves nothing
            band.rise_rad = band.fall_rad = band.above_rad = band.below_rad = 0.0
    elif _has_recovered(gear, believed, is_shifted):
        belief.condition, gear.was_abrupt, sound.misses = Condition.HEALTHY, False, 0.0
    elif (
        proven != SOUND
        and is_doubted
        and gear.was_abrupt
        and (believed == SOUND or gear.each[believed].misses >= REJECTING_MISSES)
    ):
        belief.condition = _NAMES[proven] if proven != SHIFTED or is_shifted else belief.condition
    elif gear.unexplained_s >= ADRIFT_S:
        belief.condition = Condition.STUCK
    gear.creeping_s = gear.creeping_s + dt_s if belief.condition == Condition.SUSPECT and not gear.was_abrupt else 0.0
    gear.crept_rad = gear.shift_rad if gear.creeping_s <= LONGEST_CREEP_S else gear.crept_rad
    _estimate(gear, belief)


@inline
def _is_proven(gear: WatchedGear, index: int, is_named: bool) -> bool:
    """A gear that runs away can pass for any moving one for a while, so those must have been followed both ways."""
    band = gear.each[index]
    if index == STILL:
        return band.clean_s >= FITTING_S and min(gear.each[SOUND].misses, gear.each[SHIFTED].misses) >= REJECTING_MISSES
    if index == SLOW and not _RATES[SLOW][0] < gear.slewing_share < _RATES[SOUND][0]:
        return False
    is_ahead = band.clean_s > gear.each[SOUND].clean_s + FITTING_S or index == SOUND
    return is_ahead and min(band.rise_rad, band.fall_rad) >= PROOF_TOLERANCES * (1 + is_named) * gear.tolerance_rad


@inline
def _has_recovered(gear: WatchedGear, believed: int, is_shifted: bool) -> bool:
    """It has followed its command where the belief says that it would not."""
    clean_s, has_followed = gear.each[SOUND].clean_s, _is_proven(gear, SOUND, False)
    if believed in (SOUND, SHIFTED):
        return not is_shifted and clean_s >= (2 * FITTING_S if has_followed else QUIET_S)
    sound = gear.each[SOUND]
    has_followed |= (
        believed == STILL and max(sound.rise_rad, sound.fall_rad) > 4 * PROOF_TOLERANCES * gear.tolerance_rad
    )
    return has_followed and gear.each[believed].misses >= REJECTING_MISSES and gear.each[believed].clean_s < clean_s / 2


@inline
def _estimate(gear: WatchedGear, belief: Health) -> None:
    """It changes in steps, since each change has the controller plan afresh."""
    value, step = 0.0, gear.tolerance_rad / 3
    if belief.condition == Condition.STUCK:
        value = gear.angle_rad
    elif belief.condition == Condition.OFFSET:
        value = gear.shift_rad
    elif belief.condition == Condition.WEAK:
        value, step = clip(gear.slewing_share, *_RATES[SLOW]), 0.05
    if abs(value - belief.estimate) > step:
        belief.estimate = value

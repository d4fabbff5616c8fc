"""Online identification of an attitude loop's plant: a gain and a lag, from output to angular acceleration.

The model is ṙ + a·r = b·u(t − θ), where the damping a is the file's. The output u runs down a chain of lags, whose
taps are u delayed by more and more. The taps that correlate best with the measured left side give θ, and their
regression gives the Jacobian b. Both sides are band-passed, which removes trim and steady disturbances.

Feedback alone would correlate them too, and wrongly. So it learns only while the command moves or the loop hunts.
"""

from typing import Annotated

from limphome.core.compiled import inline
from limphome.core.maths import wrap
from limphome.core.records import Record, Records

# Times are in response times of the loop.
TAPS, FIRST_LAG, LAG_GROWTH = 7, 0.08, 1.4
FILTER_LAG = 0.55
MEMORY = 7.0  # counted only while it is excited
AFTERGLOW = 1.2  # for how long a move of the command keeps it excited
EXCITING_MOVE = 0.09  # of the loop's band
UNREST_WEIGHT, UNREST_MEMORY = 2.5, 20.0  # a move must also stand out from the vehicle's usual unrest
LONG_LAG_DOUBT = 1.5  # what is left of the feedback's correlation looks like a long lag
LEAST_EXCITATION, LEAST_FIT = 0.02, 0.35
DAMPING_TRUSTED = 0.5  # of the file's, since in a quick move less of it shows


class BandPass(Record):
    first: float  # the input through one lag
    second: float  # and through two


class Tap(Record):
    share: float  # of its distance from the tap before that it covers in a tick
    value: float
    cross: float  # its mean product with the response
    power: float


class PlantEstimate(Record):
    gain: float  # angular acceleration for the whole output
    lag_s: float
    fit: float  # the share of the response that the best tap explains
    excitation: float  # from 0 to 1: how much the present tick tells
    damping_per_s: float
    least_move: float  # of the command, for it to excite
    last_command: float
    move_power: float
    unrest_power: float  # of the band-passed angle
    response_power: float
    command: BandPass
    output: BandPass
    rate: BandPass
    taps: Annotated[Records[Tap], TAPS]


@inline
def forget_plant(plant: PlantEstimate) -> None:
    plant.response_power = 0.0
    for tap in plant.taps:
        tap.cross = tap.power = 0.0


@inline
def identify(
    plant: PlantEstimate, command: float, output: float, rate: float, hunting: float, response_s: float, dt_s: float
) -> None:
    """`command` is in radians, and `output` is what acted since the last tick."""
    pace = dt_s / response_s
    if plant.taps[0].share == 0:
        _start(plant, command, output, pace)
    share = pace / (FILTER_LAG + pace)
    step, plant.last_command = wrap(command - plant.last_command), command
    move = _band_pass(plant.command, step * FILTER_LAG / pace, share)
    plant.move_power = max(move**2, plant.move_power * (1 - pace / AFTERGLOW))
    before, now = plant.rate.first - plant.rate.second, _band_pass(plant.rate, rate, share)
    unrest = min((now * FILTER_LAG * response_s) ** 2, 4 * plant.unrest_power + plant.least_move**2)
    plant.unrest_power += pace / UNREST_MEMORY * (unrest - plant.unrest_power)
    noise_power = plant.least_move**2 + UNREST_WEIGHT * plant.unrest_power
    plant.excitation = max((plant.move_power / (plant.move_power + noise_power)) ** 2, hunting)
    response = (now - before) / dt_s + DAMPING_TRUSTED * plant.damping_per_s * (now + before) / 2
    delayed = _band_pass(plant.output, output, share)
    for tap in plant.taps:
        tap.value += tap.share * (delayed - tap.value)
        delayed = tap.value
    if plant.excitation < LEAST_EXCITATION:
        plant.excitation = 0.0
    else:
        _correlate(plant, response, plant.excitation * pace / MEMORY, response_s)


@inline
def _start(plant: PlantEstimate, command: float, output: float, pace: float) -> None:
    plant.last_command, plant.output.first, plant.output.second, lag = command, output, output, FIRST_LAG
    for tap in plant.taps:
        tap.share, lag = pace / (lag + pace), lag * LAG_GROWTH


@inline
def _band_pass(state: BandPass, value: float, share: float) -> float:
    state.first += share * (value - state.first)
    state.second += share * (state.first - state.second)
    return state.first - state.second


@inline
def _correlate(plant: PlantEstimate, response: float, share: float, response_s: float) -> None:
    """Each tap has a say that grows steeply with how well it fits."""
    plant.response_power += share * (response**2 - plant.response_power)
    plant.fit = says = gain = lag = delay = 0.0
    tap_lag = FIRST_LAG
    for tap in plant.taps:
        tap.cross += share * (tap.value * response - tap.cross)
        tap.power += share * (tap.value**2 - tap.power)
        delay, tap_lag = delay + tap_lag, tap_lag * LAG_GROWTH
        slope = max(tap.cross, 0.0) / (tap.power + 1e-30)
        fit = slope * tap.cross / (plant.response_power + 1e-30)
        say = ((fit / (1 + LONG_LAG_DOUBT * delay)) ** 2) ** 2
        plant.fit, says, gain, lag = max(plant.fit, fit), says + say, gain + say * slope, lag + say * delay
    if plant.fit > LEAST_FIT:
        plant.gain, plant.lag_s = gain / says, lag / says * response_s
    else:
        plant.fit = 0.0

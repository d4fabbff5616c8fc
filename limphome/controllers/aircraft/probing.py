"""Active probing: small moves that let a detector see whether a part follows its command.

A suspect part is probed without a pause. One that is believed faulty is probed now and then, so that a recovery or a
wrong diagnosis shows.
"""

import math

from limphome.controllers.aircraft.surfaces import YAW, SurfaceModel
from limphome.core.compiled import inline
from limphome.health import Condition, Health

PROBE_RAD, PROBE_S = math.radians(2.5), 0.4
MIRRORED_PROBE_RAD = math.radians(7)  # on top of that, for a pair of ailerons: moving together, they cancel if sound
RUDDER_RETEST_RAD = math.radians(4)  # its command is otherwise so still that a stuck one would seem to follow it
PROBE_THROTTLE, THROTTLE_PROBE_S = 0.25, 1.0
RETEST_EVERY_S = 4.0


@inline
def square_wave(t_s: float, index: int) -> float:
    """±1, with a period and phase for each surface that its neighbours' waves are orthogonal to."""
    half_periods = (t_s + 1e-6) / (PROBE_S * (1 + index // 2 % 3)) + index % 2 / 2
    return 1.0 if int(half_periods) % 2 else -1.0


@inline
def surface_probe_rad(belief: Health, t_s: float, index: int, model: SurfaceModel) -> float:
    if belief.condition != Condition.SUSPECT:
        return (RUDDER_RETEST_RAD if model.main_axis == YAW else PROBE_RAD) * _retest(belief, t_s, PROBE_S)
    return PROBE_RAD * square_wave(t_s, index + 1) + model.is_mirrored * MIRRORED_PROBE_RAD * square_wave(t_s, 0)


@inline
def throttle_probe(belief: Health, t_s: float, slot: int) -> float:
    """A damaged propeller is spared, since it shows by its vibration."""
    if belief.condition == Condition.SUSPECT:
        return PROBE_THROTTLE * square_wave(t_s * PROBE_S / THROTTLE_PROBE_S, slot)
    return 0.0 if belief.condition == Condition.DAMAGED else PROBE_THROTTLE * _retest(belief, t_s, THROTTLE_PROBE_S)


@inline
def _retest(belief: Health, t_s: float, half_period_s: float) -> float:
    """A doublet at the end of every RETEST_EVERY_S for which a fault is believed."""
    if belief.condition == Condition.HEALTHY:
        return 0.0
    left_s = RETEST_EVERY_S - (t_s + 1e-6) % RETEST_EVERY_S
    return 0.0 if left_s > 2 * half_period_s else 1.0 if left_s > half_period_s else -1.0

"""The autopilot's model of each surface, and how far it acts on what it is told of one.

A diagnosis may be wrong or out of date, so each response is on trial. The others work against a stuck surface, and a
shifted one's command is shifted back, only as far as that does not carry the aircraft away from its attitude.
A reversed surface's command is turned round again if the aircraft keeps going the wrong way.
"""

from limphome.core.compiled import inline
from limphome.core.maths import clip
from limphome.core.records import Record
from limphome.core.vectors import StoredVector, Vector, dot, load
from limphome.health import Condition, Health

ROLL, PITCH, YAW = range(3)
UNDO_RATE = 2.0  # per second, as a multiple of the loop's proportional answer to the same error
WRONG_WAY_S = 0.6


class SurfaceModel(Record):
    travel_rad: float
    reach_rad: float  # as far as the allocator may move it
    step_rad: float  # its rate limit, for a tick
    direct_roll: float  # its share of the ailerons' authority
    is_mirrored: bool  # whether another surface has the opposite effect
    main_axis: int
    effect: StoredVector  # per radian, in shares of each axis's authority
    mix_rad: StoredVector  # its angle for a unit demand on each axis, when all are sound
    probe_rad: float
    told: int  # the Condition that is believed
    trust: float  # how much of the response to that is in force, from 0 to 1
    wrong_way_s: float
    assumed: Health  # the belief, as far as it is acted on


@inline
def review_response(model: SurfaceModel, belief: Health, worsening: Vector, dt_s: float) -> None:
    """`worsening` is the demand that would answer each axis's error, if that is large and growing, or else zero."""
    if belief.condition != model.told:
        model.told, model.trust, model.wrong_way_s = belief.condition, 1.0, -WRONG_WAY_S
    assumed = model.assumed
    assumed.condition, assumed.estimate = belief.condition, belief.estimate
    if belief.condition in (Condition.STUCK, Condition.OFFSET):
        effect, angle_rad = load(model.effect), clip(belief.estimate, -model.travel_rad, model.travel_rad)
        excess_rad = dot((worsening[ROLL], worsening[PITCH], 0.0), effect) / max(dot(effect, effect), 1e-9)
        model.trust = clip(model.trust - UNDO_RATE * dt_s * excess_rad * angle_rad / (angle_rad**2 + 1e-4), 0.0, 1.0)
        assumed.estimate = model.trust * angle_rad
    elif belief.condition == Condition.REVERSED:
        model.wrong_way_s = model.wrong_way_s + dt_s if worsening[model.main_axis] else min(model.wrong_way_s + dt_s, 0)
        if model.wrong_way_s > WRONG_WAY_S:
            model.trust, model.wrong_way_s = 1 - model.trust, -WRONG_WAY_S
        assumed.condition = Condition.REVERSED if model.trust else Condition.HEALTHY

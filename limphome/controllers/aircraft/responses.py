"""How far the autopilot acts on what it is told of a part.

A diagnosis may be wrong or out of date, so each response is on trial. The others work against a stuck surface, and a
shifted one's command is shifted back, only as far as that does not carry the aircraft away from its attitude.
A reversed part's command is turned round again if the aircraft keeps going the wrong way. If it loses control all
the same, it flies as it would with no diagnosis until it has recovered.
"""

from limphome.controllers.aircraft.surfaces import PITCH, ROLL, YAW, SurfaceModel, share_left
from limphome.core.compiled import inline
from limphome.core.maths import clip
from limphome.core.records import Record
from limphome.core.vectors import Vector, dot, load
from limphome.health import Condition, Health

UNDO_RATE = 2.0  # per second, as a multiple of the loop's proportional answer to the same error
MOST_TURNS = 2
RUDDER_WAIT_S = 1.5  # an offset that is coming on looks reversed at first, and to turn that round would start a spin
STUCK_TURNS = 4  # at full command a reversed surface looks like one that is stuck, so that is tried both ways too
SURFACE_PATIENCE_S, ENGINE_PATIENCE_S = (0.5, 0.15), (2.5, 2.5)  # the time to work, and then to go the wrong way


class Response(Record):
    told: int  # the Condition that is believed
    trust: float  # how much of the response to that is in force, from 0 to 1
    wrong_way_s: float  # negative while it is given time to work
    turns: int  # how often its command has been turned round since
    probe: float
    assumed: Health  # the belief, as far as it is acted on


@inline
def review_surface(
    response: Response, model: SurfaceModel, belief: Health, worsening: Vector, defied: Vector, dt_s: float
) -> None:
    """`worsening` is the demand that would answer each axis's error, if that is large and growing, or else zero.

    `defied` is each axis's demand, if that is large and the aircraft turns ever faster against it, or else zero.
    """
    is_rudder, is_new = model.main_axis == YAW, belief.condition != response.told
    _take_belief(response, belief, SURFACE_PATIENCE_S[0])
    is_defied = defied[model.main_axis] != 0 or (model.is_elevon and defied[ROLL] != 0)
    if belief.condition == Condition.REVERSED:
        if is_rudder and is_new:
            response.turns, response.wrong_way_s = -1, -RUDDER_WAIT_S
        is_defied |= response.turns < 0
        _try_both_ways(response, is_defied, SURFACE_PATIENCE_S, dt_s)
    elif belief.condition == Condition.STUCK and response.turns < STUCK_TURNS and not is_rudder:
        _count_turns(response, is_defied, SURFACE_PATIENCE_S, dt_s)
    if belief.condition in (Condition.STUCK, Condition.OFFSET):
        effect, angle_rad = load(model.effect), clip(belief.estimate, -model.travel_rad, model.travel_rad)
        excess_rad = dot((worsening[ROLL], worsening[PITCH], 0.0), effect) / max(dot(effect, effect), 1e-9)
        loss = UNDO_RATE * dt_s * excess_rad * angle_rad / (angle_rad**2 + 1e-4)
        response.trust = clip(response.trust - loss, 0.0, 1.0)
        response.assumed.estimate = response.trust * angle_rad
    elif share_left(belief) == 0:
        response.assumed.condition, response.assumed.estimate = Condition.STUCK, 0.0


@inline
def undo_unless_proven(response: Response) -> None:
    """Once control is lost. Only a reversal is kept, and only if the aircraft has seldom gone against it."""
    if response.told != Condition.REVERSED or response.turns > MOST_TURNS:
        response.assumed.condition = Condition.HEALTHY


@inline
def review_engine(response: Response, belief: Health, is_going_wrong: bool, dt_s: float) -> None:
    _take_belief(response, belief, ENGINE_PATIENCE_S[0])
    if belief.condition in (Condition.REVERSED, Condition.OFFSET):
        _try_both_ways(response, is_going_wrong, ENGINE_PATIENCE_S, dt_s)


@inline
def _take_belief(response: Response, belief: Health, grace_s: float) -> None:
    if belief.condition != response.told:
        response.told, response.turns, response.trust, response.wrong_way_s = belief.condition, 0, 1.0, -grace_s
    response.assumed.condition, response.assumed.estimate = belief.condition, belief.estimate


@inline
def _try_both_ways(response: Response, is_going_wrong: bool, patience_s: tuple[float, float], dt_s: float) -> None:
    _count_turns(response, is_going_wrong, patience_s, dt_s)
    if response.turns % 2:
        response.assumed.condition = Condition.HEALTHY


@inline
def _count_turns(response: Response, is_going_wrong: bool, patience_s: tuple[float, float], dt_s: float) -> None:
    response.wrong_way_s = response.wrong_way_s + dt_s if is_going_wrong else min(response.wrong_way_s + dt_s, 0.0)
    if response.wrong_way_s > patience_s[1]:
        response.turns, response.wrong_way_s = response.turns + 1, -patience_s[0]

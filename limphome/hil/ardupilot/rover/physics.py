"""What ArduRover steers: our boat behind its JSON backend, or its own `motorboat-skid`."""

import math
from typing import Any, ClassVar

import numpy as np

from limphome.core.compiled import inline
from limphome.core.maths import GRAVITY_MPS2, rotate
from limphome.core.records import fill
from limphome.dynamics.boat import physics as model
from limphome.hil.ardupilot import json_backend as backend
from limphome.hil.ardupilot.external_physics import ExternalPhysics
from limphome.hil.ardupilot.frames import FRAME_S, PhysicsBridge, compile_frames, reading, reading_or_truth
from limphome.hil.ardupilot.own_model import OwnModel


@inline
def _describe(plant: model.BoatState, bridge: PhysicsBridge, state: np.ndarray) -> None:
    channels = plant.sensors.channels
    north_mps, east_mps = channels[model.VELOCITY_NORTH].truth, channels[model.VELOCITY_EAST].truth
    gain_mps = north_mps - bridge.velocity_mps[0], east_mps - bridge.velocity_mps[1]
    bridge.velocity_mps[0], bridge.velocity_mps[1] = north_mps, east_mps
    forward_mps, right_mps = rotate(*gain_mps, math.cos(plant.yaw_rad), -math.sin(plant.yaw_rad))
    state[backend.ACCELEROMETER], state[backend.ACCELEROMETER + 1] = forward_mps / FRAME_S, right_mps / FRAME_S
    state[backend.ACCELEROMETER + 2], state[backend.GYRO + 2] = -GRAVITY_MPS2, reading(plant, bridge, model.YAW_RATE)
    for axis in range(2):
        state[backend.POSITION + axis] = reading_or_truth(plant, bridge, model.NORTH + axis)
        state[backend.VELOCITY + axis] = reading_or_truth(plant, bridge, model.VELOCITY_NORTH + axis)
    half_rad = reading_or_truth(plant, bridge, model.YAW) / 2  # SITL makes its compass from the attitude
    state[backend.QUATERNION], state[backend.QUATERNION + 3] = math.cos(half_rad), math.sin(half_rad)


class BoatBehindSitl(ExternalPhysics):
    make_frames = staticmethod(compile_frames(model.step_boat, model.sense_boat, _describe))

    def put_at_rest(self, plant: Any) -> None:
        against, yaw_rad = (-plant["sea"]["current_north_mps"], -plant["sea"]["current_east_mps"]), plant["yaw_rad"]
        plant["surge_mps"], plant["sway_mps"] = rotate(*against, math.cos(yaw_rad), -math.sin(yaw_rad))


class SitlBoat(OwnModel):
    name, speed_parameter = "motorboat-skid", "WP_SPEED"
    oldest_firmware = (4, 6)  # models match by prefix, so 4.5 would start its rudder boat
    why_no_detector = "ArduPilot's own boat has no shaft sensors."
    fittings: ClassVar = {"FRAME_CLASS": 2, "WP_RADIUS": 1}

    def weather_parameters(self, weather: Any) -> dict[str, float]:
        return {"SIM_TIDE_SPEED": weather.current_mps, "SIM_TIDE_DIR": (weather.current_towards_deg + 180) % 360}

    def take_motion(self, plant: Any, truth: Any) -> None:
        surge_mps, sway_mps = rotate(truth.vn, truth.ve, math.cos(truth.yaw), -math.sin(truth.yaw))
        fill(plant, yaw_rad=truth.yaw, yaw_rate_radps=truth.zgyro, surge_mps=surge_mps, sway_mps=sway_mps)

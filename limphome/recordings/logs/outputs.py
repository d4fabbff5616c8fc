"""The `servo.` channels: what the autopilot sent to each control, as a share of its travel.

They come from the outputs, after trims, limits and mixing gains, and so say where the surfaces were told to be.
Positive rolls right, pitches up, yaws right and pushes ahead. Mixed surfaces are resolved into those axes.
"""

from collections.abc import Mapping

import numpy as np

from limphome.recordings.recording import Channel

# By ArduPilot's SERVOn_FUNCTION.
SERVO_CHANNELS = {
    4: "servo.aileron",
    19: "servo.elevator",
    21: "servo.rudder",
    26: "servo.steering",
    70: "servo.throttle",
    73: "servo.throttle_left",
    74: "servo.throttle_right",
}
_THROTTLES = (70, 73, 74)
_MIXED = {  # the left and right functions, and the weights of those two in each axis
    (77, 78): {4: (-0.5, 0.5), 19: (0.5, 0.5)},  # elevons
    (79, 80): {21: (0.5, -0.5), 19: (0.5, 0.5)},  # a V-tail
    (24, 25): {4: (0.5, 0.5)},  # flaperons
}
_OUTPUTS = range(1, 17)


def of_ardupilot(
    own: Mapping[str, Channel], field: str, parameters: Mapping[str, float], can_reverse: bool
) -> dict[str, Channel]:
    """`field` has {} for an output's number. A throttle that can reverse rests at its trim, as a rover's does."""
    shares: dict[float, Channel] = {}
    for output in reversed(_OUTPUTS):
        function, low, trim, high, is_reversed = (
            parameters.get(f"SERVO{output}_{key}", np.nan) for key in ("FUNCTION", "MIN", "TRIM", "MAX", "REVERSED")
        )
        if (pulses := own.get(field.format(output))) and low < high and np.isfinite([function, trim]).all():
            width_us, sign = np.where(pulses.values > 0, pulses.values, np.nan), -1 if is_reversed == 1 else 1
            if function not in _THROTTLES:
                share = sign * (width_us - trim) / ((high - low) / 2)
            elif can_reverse or parameters.get("THR_MIN", 0) < 0:
                share = sign * (width_us - trim) / np.maximum(np.where(width_us > trim, high - trim, trim - low), 1)
            else:
                share = (width_us - low if sign > 0 else high - width_us) / (high - low)
            shares[function] = Channel(pulses.t_s, share.astype(np.float32))
    for pair, axes in _MIXED.items():
        left, right = (shares.get(function) for function in pair)
        for function, weights in axes.items():
            if left and right and len(left.t_s) == len(right.t_s):
                shares.setdefault(function, Channel(left.t_s, weights[0] * left.values + weights[1] * right.values))
    return {name: shares[function] for function, name in SERVO_CHANNELS.items() if function in shares}


def of_px4(own: Mapping[str, Channel], parameters: Mapping[str, float]) -> dict[str, Channel]:
    """From control allocation. Firmware with mixer files logs no geometry, and gives none."""
    made = {}
    servos = [own.get(f"actuator_servos.control[{index}]") for index in range(int(parameters.get("CA_SV_CS_COUNT", 0)))]
    for function, axis in ((4, "R"), (19, "P"), (21, "Y")):
        torques = [parameters.get(f"CA_SV_CS{index}_TRQ_{axis}", 0) for index in range(len(servos))]
        if acting := [(each, np.sign(torque)) for each, torque in zip(servos, torques, strict=True) if each and torque]:
            mean = np.mean([sign * each.values for each, sign in acting], axis=0)
            made[SERVO_CHANNELS[function]] = Channel(acting[0][0].t_s, mean)
    motors = [own.get(f"actuator_motors.control[{index}]") for index in range(12)]
    running = {index: each for index, each in enumerate(motors) if each and np.isfinite(each.values).any()}
    from_port = sorted(running, key=lambda index: parameters.get(f"CA_ROTOR{index}_PY", 0))
    for function, index in zip({1: (70,), 2: (73, 74)}.get(len(running), ()), from_port, strict=False):
        made[SERVO_CHANNELS[function]] = Channel(running[index].t_s, np.nan_to_num(running[index].values))  # NaN: off
    if not servos and (steering := own.get("actuator_servos.control[0]")) and np.isfinite(steering.values).any():
        made[SERVO_CHANNELS[26]] = steering
    return made

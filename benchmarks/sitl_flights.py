"""Flights of ArduPilot's own plane, as the .BIN files that a stock SITL writes. LIMPHOME_ARDUPLANE names the binary."""

import os
from pathlib import Path

import numpy as np
from pymavlink import mavutil

from limphome.hil.ardupilot.process import started

PARAMETERS = {  # the logging is left at its defaults
    **{"AIRSPEED_CRUISE": 22, "AIRSPEED_MIN": 10, "AIRSPEED_MAX": 30, "ARSPD_USE": 1},
    **{"ARMING_CHECK": 0, "INS_GYR_CAL": 0, "THR_FAILSAFE": 0, "TKOFF_ALT": 150, "RC_OVERRIDE_TIME": -1},
    **{"RLL_RATE_FF": 0.24, "RLL_RATE_P": 0.3, "PTCH_RATE_FF": 0.6, "PTCH_RATE_P": 0.15},
}
AT_SEA_LEVEL = "--home=-35.36,149.16,0,0"  # higher up, SITL allows for thin air twice, and its derivatives seem smaller
FBWA, TAKEOFF = 5, 13
ARM_AT_S, CLIMB_S = 30, 30
STICKS = {0: (0.6, 150), 1: (0.5, 200), 3: (0.8, 200)}  # roll, pitch and yaw: each input's time step, and its µs


def fly(log, duration_s, seed, turbulence):
    """A take-off, and then turns, throttle steps and 3-2-1-1 inputs on each stick in FBWA."""
    random, link = np.random.default_rng(seed), mavutil.mavlink_connection("tcpin:127.0.0.1:0")
    weather = {"SIM_WIND_SPD": 4, "SIM_WIND_DIR": random.uniform(0, 360), "SIM_WIND_TURB": turbulence}
    binary, options = Path(os.environ["LIMPHOME_ARDUPLANE"]), ["--model=plane", "--speedup=20", AT_SEA_LEVEL]
    with started(binary, options, PARAMETERS | weather, [link.listen.getsockname()[1]], log):
        link.wait_heartbeat()
        link.mav.request_data_stream_send(1, 1, mavutil.mavlink.MAV_DATA_STREAM_POSITION, 20, 1)
        plans = random.uniform((-300, 1350), (300, 1850), (int(duration_s / 12) + 1, 2))
        t_s = -np.inf
        while t_s < duration_s:
            place = link.recv_match(type="GLOBAL_POSITION_INT", blocking=True, timeout=30)
            t_s = place.time_boot_ms / 1000 - ARM_AT_S - CLIMB_S
            if t_s < 0:
                if t_s > -CLIMB_S and not link.motors_armed():
                    link.set_mode_apm(TAKEOFF)
                    link.arducopter_arm()
                continue
            if link.flightmode != "FBWA":
                link.set_mode_apm(FBWA)
            bank_us, throttle_us = plans[min(int(t_s / 12), len(plans) - 1)]
            sticks_us = [
                1500 + bank_us,
                1500 + np.clip(4 * (150 - place.relative_alt / 1000), -150, 150),
                throttle_us,
                1500,
            ]
            stick, (step_s, size_us) = list(STICKS.items())[int(t_s / 7) % 3]
            sticks_us[stick] += size_us * (1, 1, 1, -1, -1, 1, -1, 0)[min(int(t_s % 7 / step_s), 7)]
            link.mav.rc_channels_override_send(1, 1, *map(int, sticks_us), 0, 0, 0, 0)
    link.close()
    return log

"""Flights of JSBSim's Cessna 172P as recordings, and the vehicle file that is nearest to it."""

import math

import jsbsim
import numpy as np

from limphome import Channel, Recording
from limphome.core.typed_files import validate
from limphome.dynamics.aircraft.file import Aircraft

FOOT_M, POUND_N, SLUG_KG = 0.3048, 4.448222, 14.593903
RATE_HZ, LOGGED_EVERY = 200, 4
SERVO_LAG_S = 0.06
TRAVEL_RAD = {"aileron": math.radians(15), "elevator": math.radians(23), "rudder": math.radians(16)}
OTHER_WAY_RAD = {"aileron": math.radians(20), "elevator": math.radians(28), "rudder": math.radians(16)}
SENSORS = {  # the property, its size in our unit, the noise, the bias, and the logged rows from one reading to the next
    **{
        f"{axis}_rate_radps": (f"velocities/{key}-rad_sec", 1, 0.0035, 0.002, 1)
        for axis, key in zip(("roll", "pitch", "yaw"), "pqr", strict=True)
    },
    **{f"specific_force_{axis}_mps2": (f"forces/fb{axis}-total-lbs", None, 0.1, 0.05, 1) for axis in "xyz"},
    **{f"velocity_{axis}_mps": (f"velocities/v-{axis}-fps", FOOT_M, 0.05, 0, 10) for axis in ("north", "east", "down")},
    **{
        f"{axis}_rad": (f"attitude/{key}-rad", 1, 0.005, 0.005, 5)
        for axis, key in (("roll", "phi"), ("pitch", "theta"), ("yaw", "psi"))
    },
    "north_m": ("position/from-start-neu-n-ft", FOOT_M, 0.3, 0, 10),
    "east_m": ("position/from-start-neu-e-ft", FOOT_M, 0.3, 0, 10),
    "altitude_m": ("position/h-sl-ft", FOOT_M, 0.3, 0, 2),
    "airspeed_mps": ("velocities/ve-fps", FOOT_M, 0.2, 0.15, 2),
}
TRUTHS = (
    *("aero/alpha-rad", "aero/beta-rad", "aero/qbar-psf", "aero/bi2vel", "aero/ci2vel"),
    *(f"velocities/{axis}-aero-rad_sec" for axis in "pqr"),
    *(f"forces/fw{axis}-aero-lbs" for axis in "xyz"),
    *(f"moments/{axis}-aero-lbsft" for axis in "lmn"),
    *("fcs/left-aileron-pos-rad", "fcs/elevator-pos-rad", "fcs/rudder-pos-rad"),
)


def trimmed(severity, seed):
    jsbsim.FGJSBBase().debug_lvl = 0
    fdm = jsbsim.FGFDMExec(None)
    fdm.disable_input(), fdm.disable_output()
    fdm.load_model("c172p")
    fdm.set_dt(1 / RATE_HZ)
    fdm["ic/h-sl-ft"], fdm["ic/vc-kts"], fdm["simulation/randomseed"] = 3000, 90, seed
    fdm.run_ic()
    fdm["propulsion/set-running"], fdm["fcs/mixture-cmd-norm"], fdm["propulsion/fuel_freeze"] = -1, 0.9, 1
    fdm["simulation/do_simple_trim"] = 1
    if severity:
        fdm["atmosphere/turb-type"], fdm["atmosphere/turbulence/milspec/severity"] = 3, severity
    return fdm


def fly(duration_s, seed, severity):
    """Turns, climbs and 3-2-1-1 inputs under an attitude-holding autopilot, in a wind of 5 m/s.

    `severity` is MIL-F-8785C's curve: at this height 1 gives gusts of 0.5 m/s RMS, 2 gives 1 m/s and 3 gives 2.2 m/s.
    Returns the recording, and JSBSim's own values of TRUTHS.
    """
    fdm, random = trimmed(severity, seed), np.random.default_rng(seed)
    wind_fps = 5 / FOOT_M * np.exp(1j * random.uniform(0, math.tau)) * bool(severity)
    positions = dict(zip(TRAVEL_RAD, (fdm[name] for name in TRUTHS[-3:]), strict=True))
    trims, level_rad, throttle = dict(positions), fdm["attitude/theta-rad"], fdm["fcs/throttle-cmd-norm"]
    for axis in ("roll", "pitch", "yaw"):
        fdm[f"fcs/{axis}-trim-cmd-norm"] = 0
    rows, bank_rad, climb_rad, power, sizes = [], 0.0, 0.0, 0.0, np.zeros(3)
    for row in range(int(duration_s * RATE_HZ / LOGGED_EVERY)):
        t_s = row * LOGGED_EVERY / RATE_HZ
        fdm["atmosphere/wind-north-fps"], fdm["atmosphere/wind-east-fps"] = (
            min(t_s / 10, 1) * each for each in (wind_fps.real, wind_fps.imag)
        )
        if t_s % 24 == 0:
            bank_rad, climb_rad, power = random.uniform(-1, 1, 3) * (0.5, 0.04, 0.2)
        if t_s % 8 == 0:
            sizes = np.eye(3)[int(t_s / 8) % 3] * random.choice((-1, 1)) * np.radians((7, 4, 7))
        inputs = sizes * (1, 1, 1, -1, -1, 1, -1, 0)[min(int(t_s % 8 / (0.6, 0.45, 0.8)[int(t_s / 8) % 3]), 7)]
        pitch_rad = level_rad + climb_rad + np.clip(2e-4 * (3000 - fdm["position/h-sl-ft"]), -0.05, 0.05)
        feedback = (
            0.25 * (bank_rad - fdm["attitude/phi-rad"]) - 0.03 * fdm["velocities/p-rad_sec"],
            0.5 * (fdm["attitude/theta-rad"] - pitch_rad) + 0.1 * fdm["velocities/q-rad_sec"],
            0.0,
        )
        commands = np.clip(np.add(feedback, inputs) + list(trims.values()), -0.26, 0.26)
        fdm["fcs/throttle-cmd-norm"] = min(throttle + power, 1.0)
        sensed = [
            fdm[name] * (size or POUND_N / SLUG_KG / fdm["inertia/mass-slugs"]) for name, size, *_ in SENSORS.values()
        ]
        rows.append([*sensed, *commands, fdm["fcs/throttle-cmd-norm"], *(fdm[name] for name in TRUTHS)])
        for _ in range(LOGGED_EVERY):
            for name, command in zip(TRAVEL_RAD, commands, strict=True):
                at = positions[name] = positions[name] + (command - positions[name]) / RATE_HZ / SERVO_LAG_S
                fdm[f"fcs/{name}-cmd-norm"] = at / (TRAVEL_RAD if at > 0 else OTHER_WAY_RAD)[name]
            fdm.run()
    columns, t_s = np.array(rows).T, np.arange(len(rows)) * LOGGED_EVERY / RATE_HZ
    channels = {
        name: Channel(t_s[::every], (values + random.normal(0, bias) + random.normal(0, noise, len(t_s)))[::every])
        for (name, (_, _, noise, bias, every)), values in zip(SENSORS.items(), columns, strict=False)
    }
    aileron, elevator, rudder, throttles, *truths = columns[len(SENSORS) :]
    commanded = {"left_aileron": aileron, "right_aileron": -aileron, "elevator": elevator, "rudder": rudder}
    channels |= {f"{name}.command_rad": Channel(t_s, values) for name, values in commanded.items()}
    return Recording(channels | {"engine.throttle_command": Channel(t_s, throttles)}, f"cessna-{seed}"), truths


def nearest_vehicle():
    """Its derivatives about the centre of mass, by regression on JSBSim's own loads and flow angles in calm air.

    They take in what our equations have no term for: the propeller's wash, the lag of the downwash, and the offset of
    its reference point. The engine is an estimate.
    """
    fdm, (_, truths) = trimmed(0, 0), fly(144, 0, severity=0)
    (
        alpha,
        beta,
        pressure,
        span_time,
        chord_time,
        p,
        q,
        r,
        drag,
        side,
        lift,
        roll,
        pitch,
        yaw,
        aileron,
        elevator,
        rudder,
    ) = truths
    area, span, chord = (fdm[f"metrics/{name}"] for name in ("Sw-sqft", "bw-ft", "cbarw-ft"))

    def slopes(load, length, **causes):
        table = np.column_stack([np.ones(len(alpha)), *causes.values()])
        return dict(
            zip(["zero", *causes], np.linalg.lstsq(table, load / (pressure * area * length))[0].tolist(), strict=True)
        )

    along = {"alpha": alpha, "q": q * chord_time, "elevator": elevator}
    across = {"beta": beta, "p": p * span_time, "r": r * span_time, "aileron": aileron, "rudder": rudder}
    found = {"lift": slopes(lift, 1, **along), "pitch": slopes(pitch, chord, **along)}
    found |= {
        name: slopes(*load, **across)
        for name, load in (("side", (side, 1)), ("roll", (roll, span)), ("yaw", (yaw, span)))
    }
    polar = slopes(drag, 1, lift2=(lift / (pressure * area)) ** 2, beta2=beta**2)

    def surface(name, cause, share=1.0):
        effects = {
            axis: share * each[cause]
            for axis, each in found.items()
            if cause in each and (axis, cause) != ("side", "aileron")
        }
        return {
            "name": name,
            "travel_deg": math.degrees(TRAVEL_RAD[cause]),
            "lag_s": SERVO_LAG_S,
            "rate_degps": 400.0,
            **effects,
        }

    inertias = {
        axis: fdm[f"inertia/i{key}-slugs_ft2"] * SLUG_KG * FOOT_M**2
        for axis, key in (("roll", "xx"), ("pitch", "yy"), ("yaw", "zz"))
    }
    values = {
        "kind": "aircraft",
        "airframe": {
            "mass_kg": fdm["inertia/mass-slugs"] * SLUG_KG,
            **{f"{axis}_inertia_kgm2": value for axis, value in inertias.items()},
            **{"wing_area_m2": area * FOOT_M**2, "span_m": span * FOOT_M, "chord_m": chord * FOOT_M},
            **{"cruise_speed_mps": 48.0, "stall_angle_deg": 16.0, "max_sideslip_deg": 20.0},
        },
        "aerodynamics": {
            **{f"{axis}_{cause}": found[axis][cause] for axis in ("lift", "pitch") for cause in ("zero", "alpha", "q")},
            **{
                f"{axis}_{cause}": found[axis][cause]
                for axis in ("side", "roll", "yaw")
                for cause in ("beta", "p", "r")
            },
            **{"drag_least": polar["zero"], "drag_beta2": polar["beta2"]},
            "oswald_efficiency": area / (math.pi * span**2 * polar["lift2"]),
        },
        "engines": [
            {
                **{
                    "name": "engine",
                    "x_m": 2.0,
                    "y_m": 0.0,
                    "z_m": 0.3,
                    "diameter_m": 1.905,
                    "blades": 2,
                    "max_rpm": 2700.0,
                },
                **{"rotor_inertia_kgm2": 2.26, "lag_s": 0.3, "max_advance_ratio": 1.3},
                "power_of_throttle_w": [0.0, 119e3, 0.0],
                "thrust_coefficient_of_j": [-0.06, 0.0, 0.075],
                "power_coefficient_of_j": [-0.045, 0.01, 0.055],
            }
        ],
        "surfaces": [
            *(surface(f"{side}_aileron", "aileron", share) for side, share in (("left", 0.5), ("right", -0.5))),
            *(surface(name, name) for name in ("elevator", "rudder")),
        ],
    }
    return validate(Aircraft, values, "the Cessna")

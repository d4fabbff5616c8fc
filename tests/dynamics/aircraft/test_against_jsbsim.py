"""JSBSim flies the UltraStick's coefficients with its own integrator, servos, motor and propeller, at 1 kHz."""

import math
from pathlib import Path

import jsbsim
import numpy as np
import pytest

import limphome
from limphome.simulation.batch import Batch
from limphome.simulation.jobs import Job, RunOptions
from limphome.simulation.kernel import MOVE, SCORE, SENSE

FOOT_M = 0.3048
IDEAL = Path(__file__).parents[2] / "stored/1/aircraft.toml"  # ultrastick with no delay or backlash, at sea level
VEHICLE = limphome.load_vehicle(IDEAL)
RESPONSES = {
    "true.roll_rate_radps": "velocities/p-rad_sec",
    "true.pitch_rate_radps": "velocities/q-rad_sec",
    "true.yaw_rate_radps": "velocities/r-rad_sec",
    "true.roll_rad": "attitude/phi-rad",
    "true.pitch_rad": "attitude/theta-rad",
    "true.airspeed_mps": "velocities/vtrue-kts",
    "true.altitude_m": "position/h-sl-meters",
}
# JSBSim limits a servo's rate after its lag and we within it, so the doublets stay under that limit.
DOUBLETS = {"engine": 0.2, "left_aileron": 0.025, "right_aileron": 0.025, "elevator": 0.025, "rudder": 0.025}


def tag(name, /, *content, **attributes):
    listed = "".join(f' {key}="{value}"' for key, value in attributes.items())
    return f"<{name}{listed}>{''.join(map(str, content))}</{name}>"


def operation(name):
    def build(*terms):
        return tag(
            name,
            *(
                term if str(term)[0] == "<" else tag("property" if isinstance(term, str) else "value", term)
                for term in terms
            ),
        )

    return build


product, total, absolute = operation("product"), operation("sum"), operation("abs")


def location(name, forward_m):
    return tag("location", tag("x", -forward_m), tag("y", 0), tag("z", 0), name=name, unit="M")


def aerodynamics():
    frame, aero = VEHICLE.airframe, VEHICLE.aerodynamics
    alpha, beta = "aero/alpha-rad", "aero/beta-rad"
    p, r = (product("aero/bi2vel", f"velocities/{axis}-aero-rad_sec") for axis in "pr")
    q = product("aero/ci2vel", "velocities/q-aero-rad_sec")

    def controls(axis, size=lambda angle: angle):
        angles = [total(f"fcs/{each.name}-pos", math.radians(each.neutral_deg)) for each in VEHICLE.surfaces]
        return total(
            *(product(getattr(each, axis), size(angle)) for each, angle in zip(VEHICLE.surfaces, angles, strict=True))
        )

    def lateral(axis):
        slopes = [getattr(aero, f"{axis}_{cause}") for cause in ("beta", "p", "r")]
        return total(*map(product, slopes, (beta, p, r)), controls(axis))

    lift = total(aero.lift_zero, product(aero.lift_alpha, alpha), product(aero.lift_q, q), controls("lift"))
    extra_lift = total(lift, -aero.drag_least_at_lift)
    induced = product(frame.wing_area_m2 / (math.pi * aero.oswald_efficiency * frame.span_m**2), extra_lift, extra_lift)
    pitch = total(aero.pitch_zero, product(aero.pitch_alpha, alpha), product(aero.pitch_q, q), controls("pitch"))
    axes = {
        "LIFT": lift,
        "DRAG": total(aero.drag_least, induced, product(aero.drag_beta2, beta, beta), controls("drag", absolute)),
        "SIDE": lateral("side"),
        "ROLL": product("metrics/bw-ft", lateral("roll")),
        "PITCH": product("metrics/cbarw-ft", pitch),
        "YAW": product("metrics/bw-ft", lateral("yaw")),
    }
    loads = {
        axis: tag("function", product("aero/qbar-area", each), name=f"aero/load/{axis}") for axis, each in axes.items()
    }
    return tag("aerodynamics", *(tag("axis", load, name=axis) for axis, load in loads.items()))


def flight_controls():
    parts = [tag("property", f"fcs/{each.name}-cmd", value=0) for each in VEHICLE.actuators]
    lags = [
        tag(
            "actuator",
            tag("input", f"fcs/{each.name}-cmd"),
            tag("lag", 1 / each.lag_s),
            tag("rate_limit", min(each.max_rate, 1e6)),
            name=f"fcs/{each.name}-pos",
        )
        for each in VEHICLE.actuators
    ]
    square, linear, constant = (term / 1000 for term in VEHICLE.engines[0].power_of_throttle_w)
    kilowatts = total(product(square, "fcs/engine-pos", "fcs/engine-pos"), product(linear, "fcs/engine-pos"), constant)
    motor = tag("fcs_function", tag("function", kilowatts), tag("output", "fcs/throttle-pos-norm"), name="fcs/motor")
    return tag("flight_control", *parts, tag("channel", *lags, motor, name="servos"), name="controls")


@pytest.fixture(scope="module")
def jsbsim_root(tmp_path_factory):
    root, frame, engine = tmp_path_factory.mktemp("jsbsim"), VEHICLE.airframe, VEHICLE.engines[0]
    folder = root / "aircraft" / "ultrastick"
    folder.mkdir(parents=True)
    (root / "engine").mkdir()
    curves = {"C_THRUST": engine.thrust_coefficient_of_j, "C_POWER": engine.power_coefficient_of_j}
    rows = {
        name: "".join(f"\n{j} {np.polyval(curve, j)}" for j in np.linspace(0, 0.6, 301))
        for name, curve in curves.items()
    }
    tables = [tag("table", tag("tableData", text, "\n"), name=name, type="internal") for name, text in rows.items()]
    rotor = tag("ixx", engine.rotor_inertia_kgm2, unit="KG*M2"), tag("diameter", engine.diameter_m, unit="M")
    (root / "engine/propeller.xml").write_text(
        tag("propeller", *rotor, tag("numblades", 2), *tables, name="apc", version=1.1)
    )
    (root / "engine/motor.xml").write_text(tag("electric_engine", tag("power", 1000, unit="WATTS"), name="motor"))
    sizes = (
        tag("wingarea", frame.wing_area_m2, unit="M2"),
        tag("wingspan", frame.span_m, unit="M"),
        tag("chord", frame.chord_m, unit="M"),
    )
    inertias = zip(("ixx", "iyy", "izz", "ixz"), ("roll", "pitch", "yaw", "cross"), strict=True)
    masses = [tag(name, getattr(frame, f"{axis}_inertia_kgm2"), unit="KG*M2") for name, axis in inertias]
    thruster = tag("thruster", location("hub", engine.x_m), tag("sense", 1), file="propeller")
    model = (
        tag("metrics", *sizes, location("AERORP", frame.aerodynamic_centre_x_m)),
        tag(
            "mass_balance",
            *masses,
            tag("emptywt", frame.mass_kg, unit="KG"),
            location("CG", 0),
            negated_crossproduct_inertia="false",
        ),
        tag("ground_reactions"),
        tag("propulsion", tag("engine", thruster, file="motor")),
        flight_controls(),
        aerodynamics(),
    )
    (folder / "ultrastick.xml").write_text(tag("fdm_config", *model, name="ultrastick", version="2.0", release="ALPHA"))
    return root


def doublet(t_s):
    return (1 <= t_s + 1e-9 < 1.5) - (1.5 <= t_s + 1e-9 < 2)


def fly_jsbsim(root, control, size):
    trim = limphome.trim(VEHICLE, 17)
    jsbsim.FGJSBBase().debug_lvl = 0
    peer = jsbsim.FGFDMExec(str(root))
    peer.set_dt(0.001)
    peer.load_model("ultrastick")
    peer.disable_input()
    peer.disable_output()
    start = {
        "lat-geod-deg": 45,
        "terrain-elevation-ft": -1000,
        "h-sl-ft": 0,
        "phi-rad": trim.roll_rad,
        "theta-rad": trim.pitch_rad,
    }
    start |= {
        "u-fps": 17 * math.cos(trim.alpha_rad) / FOOT_M,
        "v-fps": 0,
        "w-fps": 17 * math.sin(trim.alpha_rad) / FOOT_M,
    }
    for name, value in start.items():
        peer[f"ic/{name}"] = value
    for name, value in trim.controls.items():
        peer[f"fcs/{name}-cmd"] = value
    peer.run_ic()
    integrators = {
        f"simulation/integrator/{what}/{how}"
        for what in ("rate", "position")
        for how in ("rotational", "translational")
    }
    settings = {name: peer[name] for name in integrators}
    for name in integrators:  # hold the airframe while the propeller spins up
        peer[name] = 0
    for _ in range(4000):
        peer.run()
    for name, value in settings.items():
        peer[name] = value
    rows = []
    for tick in range(500):
        rows.append([peer[name] * (1852 / 3600 if name.endswith("kts") else 1) for name in RESPONSES.values()])
        peer[f"fcs/{control}-cmd"] = trim.controls[control] + size * doublet(tick / 50)
        for _ in range(20):
            peer.run()
    return np.array(rows)


def fly_ours(control, size):
    scenario = limphome.load_scenario("plane-healthy", {"vehicle": str(IDEAL), "weather": {"turbulence": "none"}})
    batch = Batch([Job(scenario, "unaided")], RunOptions(trace=True))
    commands, slot = batch.runs["bus"]["command"][0], VEHICLE.slots[control]
    trimmed = commands[slot]
    for tick in range(500):
        commands[slot] = trimmed + size * doublet(tick * scenario.dt_s)
        batch.run(SENSE | SCORE | MOVE)
        batch.take_span()
    return np.column_stack([batch.trace.channels(0, 500)[name] for name in RESPONSES]).astype(float)


@pytest.mark.parametrize(("control", "size"), DOUBLETS.items())
def test_a_doublet_agrees_within_2_percent_of_each_responses_peak(jsbsim_root, control, size):
    theirs = fly_jsbsim(jsbsim_root, control, size) - fly_jsbsim(jsbsim_root, control, 0)
    ours = fly_ours(control, size) - fly_ours(control, 0)
    errors = np.abs(ours - theirs).max(axis=0) / np.abs(theirs).max(axis=0)
    print(control, dict(zip(RESPONSES, errors.round(4).tolist(), strict=True)))
    assert errors.max() < 0.02


def test_our_trim_is_a_trim_in_jsbsim(jsbsim_root):
    flight = fly_jsbsim(jsbsim_root, "engine", 0)
    assert np.ptp(flight[:, :3], axis=0).max() < 1e-3
    assert np.ptp(flight[:, -1]) < 0.2

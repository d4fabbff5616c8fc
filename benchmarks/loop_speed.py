"""Simulated seconds for each CPU second on one core, beside the peers in the same process. Best of three."""

import math
import time

import jsbsim
import numpy as np
from aircraft_trials import aircraft_trials, fault
from MCSimPython.simulator.csad import CSADMan3DOF
from trials import boat_trials, row, table

import limphome


def speed(job):
    """`job` returns how many seconds it simulated. The first of its runs compiles and loads."""
    rates = []
    for _ in range(4):
        start = time.process_time()
        rates.append(job() / (time.process_time() - start))
    return max(rates[1:])


def mcsimpython(duration_s=100, dt_s=0.01):
    vessel = CSADMan3DOF(dt_s, method="Euler")
    for _ in range(round(duration_s / dt_s)):
        yaw_nm = 5 * (math.radians(30) - vessel.get_eta()[2]) - 10 * vessel.get_nu()[2]
        vessel.integrate(0.0, 0.0, np.array([1.0, 0.0, yaw_nm]))
    return duration_s


def jsbsim_c172p(duration_s=100):
    jsbsim.FGJSBBase().debug_lvl = 0
    peer = jsbsim.FGFDMExec(None)
    peer.load_model("c172p")
    peer.disable_input()
    peer.disable_output()
    peer["ic/h-sl-ft"], peer["ic/vc-kts"], peer["fcs/throttle-cmd-norm"] = 5000, 100, 0.8
    peer.run_ic()
    peer["propulsion/set-running"] = -1
    for _ in range(round(duration_s / peer.get_delta_t())):
        peer["fcs/aileron-cmd-norm"] = -peer["attitude/phi-rad"] - 0.3 * peer["velocities/p-rad_sec"]
        peer["fcs/elevator-cmd-norm"] = 2 * peer["attitude/theta-rad"] + 0.5 * peer["velocities/q-rad_sec"]
        peer.run()
    return duration_s


def one_run(name):
    """From the file to the scores and the trace."""
    result = limphome.run(name, {"detector": "none", "variants": ["healthy"]})
    return result.scores["healthy"]["time_s"]


def batch(scenarios, variant):
    return sum(run["time_s"] for run in limphome.run_batch(scenarios, variant))


def compare(peer_name, peer, jobs):
    table("Job", "Simulated s per CPU s", f"Times {peer_name}")
    peer_speed = speed(peer)
    row(peer_name, f"{peer_speed:,.0f}", "1")
    for label, job in jobs.items():
        ours = speed(job)
        row(label, f"{ours:,.0f}", f"{ours / peer_speed:.1f}")


if __name__ == "__main__":
    boats = boat_trials("usv-port-propeller", range(128), {"detector": "orders"})
    tankers, ferries = (
        [limphome.load_scenario(name, {"detector": "none", "seed": seed}) for seed in range(128)]
        for name in ("kvlcc2-healthy", "milliampere-hold-station")
    )
    boat_jobs = {
        "one run, no detector": lambda: one_run("usv-healthy"),
        "128 runs, no detector": lambda: batch(boats, "unaided"),
        "128 runs of `kvlcc2`, no detector": lambda: batch(tankers, "healthy"),
        "128 runs of `milliampere` on station, no detector": lambda: batch(ferries, "healthy"),
        "128 runs, three vibration channels and `orders`": lambda: batch(boats, "healthy"),
    }
    compare("MCSimPython", mcsimpython, boat_jobs)
    flights = aircraft_trials(fault("engine", "dead"), range(512))
    aircraft_jobs = {
        "one run, no detector": lambda: one_run("plane-healthy"),
        "512 runs, no detector": lambda: batch(flights, "unaided"),
        "512 healthy runs with `residual`": lambda: batch(flights, "healthy"),
        "512 engine losses with `residual`": lambda: batch(flights, "aided"),
    }
    compare("JSBSim", jsbsim_c172p, aircraft_jobs)

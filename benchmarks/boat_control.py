"""The ANN-PID against a fixed PID that is tuned for the least heading error on the healthy boat."""

import numpy as np
from scipy.optimize import minimize
from trials import boat_trials, column, row, seeds, table

from limphome import load_vehicle, run_batch
from limphome.controllers.boat.design import heading_gains

TUNING_SEEDS = range(20)
WEAK_BOW = {"faults.0.kind": "lost_effectiveness", "faults.0.severity": 0.7}
CASES = (
    ("healthy", "usv-port-propeller", "healthy", {}),
    ("port shut off", "usv-port-propeller", "oracle", {}),
    ("bow shut off", "usv-bow-dead", "oracle", {}),
    ("port damaged, not told", "usv-port-propeller", "unaided", {}),
    ("bow at 30%, not told", "usv-bow-dead", "unaided", WEAK_BOW),
    ("bow dead, not told", "usv-bow-dead", "unaided", {}),
)


def fixed(gains):
    return {"controller": "pid", "vehicle.autopilot.heading_gains": gains}


def tune():
    def heading_error(log_gains):
        trials = boat_trials("usv-port-propeller", TUNING_SEEDS, fixed(np.exp(log_gains)) | {"detector": "none"})
        return column(run_batch(trials, "healthy"), "heading_rms_deg").mean()

    start = np.log(heading_gains(load_vehicle("usv-3m"), 1.0))
    options = {"maxfev": 150, "initial_simplex": start + np.vstack([np.zeros(3), np.eye(3)])}
    return np.exp(minimize(heading_error, start, method="Nelder-Mead", options=options).x)


if __name__ == "__main__":
    chosen, gains = seeds(__doc__, 100), tune()
    print("Tuned gains: kp {:.1f}, ki {:.2f}, kd {:.1f}".format(*gains))
    controllers = (fixed(gains), {"controller": "pid"}, {"controller": "ann-pid"})
    table(
        "Case",
        "Tuned PID (°)",
        "PID at the ANN-PID's start (°)",
        "ANN-PID (°)",
        "ANN-PID ÷ tuned",
        "Finished, tuned / ANN-PID",
    )
    for label, name, variant, overrides in CASES:
        common = overrides | {"model_error": 0.3, "detector": "none"}
        results = [run_batch(boat_trials(name, chosen, common | controller), variant) for controller in controllers]
        errors = [column(runs, "heading_rms_deg").mean() for runs in results]
        finished = " / ".join(f"{column(runs, 'completed').mean():.0%}" for runs in results[::2])
        row(label, *(f"{error:.1f}" for error in errors), f"{errors[2] / errors[0]:.2f}", finished)

"""The paper's three cases with both detectors, and the faults that make no noise."""

import numpy as np
from trials import boat_trials, column, median_delay_s, row, seeds, table

from limphome import run_batch


def first_alarm_s(run):
    return min((alarm["t_s"] for alarm in run["alarms"]), default=np.inf)


def compare(label, detector, trials):
    unaided, aided, oracle = (run_batch(trials, variant) for variant in ("unaided", "aided", "oracle"))
    from_onset_s = [first_alarm_s(run) - trial.first_onset_s for run, trial in zip(aided, trials, strict=True)]
    row(
        label,
        detector,
        " / ".join(f"{column(runs, 'completed').mean():.0%}" for runs in (unaided, aided)),
        f"{(column(aided, 'isolated') == 1).mean():.0%}",
        f"{median_delay_s(aided):.2f}",
        f"{np.median(from_onset_s):.2f}",
        " / ".join(f"{column(runs, 'cross_track_rms_m').mean():.2f}" for runs in (unaided, aided, oracle)),
        f"{column(aided, 'cross_track_rms_m').max():.2f}",
        " / ".join(f"{column(runs, 'energy_wh').mean():.0f}" for runs in (unaided, aided)),
        " / ".join(f"{column(runs, 'damaged_revolutions').mean():.0f}" for runs in (unaided, aided)),
    )


if __name__ == "__main__":
    chosen = seeds(__doc__, 100)
    table(
        "Fault",
        "Detector",
        "Finished, unaided / aided",
        "Named",
        "Median delay (s)",
        "From the onset (s)",
        "Cross-track RMS (m), unaided / aided / oracle",
        "Worst aided (m)",
        "Energy (Wh), unaided / aided",
        "Damaged revolutions, unaided / aided",
    )
    for thruster in ("port", "starboard", "bow"):
        for detector in ("orders", "lstm-ae"):
            trials = boat_trials(f"usv-{thruster}-propeller", chosen, {"detector": detector})
            compare(f"{thruster} propeller", detector, trials)
    for label, name in (
        ("bow dead", "usv-bow-dead"),
        ("bow runaway", "usv-runaway"),
        ("port runaway", "usv-stern-runaway"),
    ):
        compare(label, "shaft watch", boat_trials(name, chosen))

"""The paper's three cases, and the faults that make no noise."""

from trials import boat_trials, column, median_delay_s, row, seeds, table

from limphome import run_batch


def compare(label, detector, trials):
    unaided, aided, oracle = (run_batch(trials, variant) for variant in ("unaided", "aided", "oracle"))
    row(
        label,
        detector,
        " / ".join(f"{column(runs, 'completed').mean():.0%}" for runs in (unaided, aided)),
        f"{(column(aided, 'isolated') == 1).mean():.0%}",
        " / ".join(f"{median_delay_s(aided, score):.2f}" for score in ("detection_delay_s", "isolation_delay_s")),
        " / ".join(f"{median_delay_s(runs, 'time_lost_s'):.0f}" for runs in (unaided, aided)).replace("inf", "-"),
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
        "Delay (s), detection / isolation",
        "Time lost (s), unaided / aided",
        "Cross-track RMS (m), unaided / aided / oracle",
        "Worst aided (m)",
        "Energy (Wh), unaided / aided",
        "Damaged revolutions, unaided / aided",
    )
    for thruster in ("port", "starboard", "bow"):
        compare(
            f"{thruster} propeller", "orders", boat_trials(f"usv-{thruster}-propeller", chosen, {"detector": "orders"})
        )
    for label, name in (
        ("bow dead", "usv-bow-dead"),
        ("bow runaway", "usv-runaway"),
        ("port runaway", "usv-stern-runaway"),
    ):
        compare(label, "shaft watch", boat_trials(name, chosen, {"detector": "orders"}))

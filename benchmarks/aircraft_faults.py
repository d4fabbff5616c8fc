"""The aircraft's faults: survival, tracking, detection, landings, and the stuck angles survived."""

import math

import numpy as np
from aircraft_trials import ALFA_FAULTS, MODEL_ERROR, OTHER_FAULTS, SENSOR_KINDS, SENSORS, aircraft_trials, fault, stuck
from trials import column, median_delay_s, row, seeds, table

import limphome
from limphome import run_batch

VARIANTS = ("unaided", "aided", "oracle")
DELAYS = ("detection_delay_s", "isolation_delay_s")


def survival(runs):
    return 1 - column(runs, "crashed").mean()


def named(runs):
    return f"{(column(runs, 'isolated') == 1).mean():.0%}"


def time_lost(runs):
    """Over the runs that finish."""
    lost_s = [run["time_lost_s"] for run in runs if run["completed"]]
    return f"{np.median(lost_s):.0f}" if lost_s else "-"


def compare(faults, chosen):
    """Cross-track is the mean over the seeds that both aided and the oracle survive."""
    table(
        "Fault",
        "Survived, unaided / aided / oracle",
        "Cross-track RMS (m), the same",
        "Named",
        "Median delay (s), to the alarm / to naming",
        "Median time lost (s), aided",
    )
    for label, draw in faults.items():
        detector = ["residual", "orders"] if "propeller" in label else "residual"
        results = [run_batch(aircraft_trials(draw, chosen, {"detector": detector}), each) for each in VARIANTS]
        both = column(results[1], "crashed") + column(results[2], "crashed") == 0
        errors = " / ".join(f"{column(runs, 'cross_track_rms_m')[both].mean():.1f}" for runs in results)
        survived = " / ".join(f"{survival(runs):.1%}" for runs in results)
        delays = " / ".join(f"{median_delay_s(results[1], score):.1f}" for score in DELAYS)
        row(label, survived, errors, named(results[1]), delays, time_lost(results[1]))


def share_of_glide_range(scenario):
    """The nearest site's distance, as a share of how far this aircraft could glide towards it in this wind."""
    before = limphome.run(scenario, {"variants": ["healthy"], "detector": "none", "require": None}).outcomes["healthy"]
    onset = np.searchsorted(before.trace["t_s"], scenario.first_onset_s)
    *place, height_m = (before.trace[f"true.{name}_m"][onset] for name in ("north", "east", "altitude"))
    wind, shares = np.array(scenario.weather.wind_north_east_mps), []
    for speed_mps in (12, 13, 14, 15, 17):
        glide = limphome.trim(
            airspeed_mps=speed_mps, climb_mps=None, stuck={"engine": 0}, model_error=MODEL_ERROR, seed=scenario.seed
        )
        aloft_s = height_m / (speed_mps * math.sin(glide.alpha_rad - glide.pitch_rad))
        for site in scenario.route.landing_sites_m:
            distance_m = math.dist(site, place)
            following = wind @ np.subtract(site, place) / distance_m
            shares.append(distance_m / aloft_s / (following + math.sqrt(speed_mps**2 - wind @ wind + following**2)))
    return min(shares)


def landings(chosen):
    trials = [each for each in aircraft_trials(ALFA_FAULTS["engine"], chosen) if share_of_glide_range(each) <= 0.8]
    table(f"Engine loss, {len(trials)} runs with a site in reach", "Survived, and within 30 m", "Median miss (m)")
    for variant in VARIANTS:
        runs = run_batch(trials, variant)
        misses_m = column(runs, "touchdown_miss_m")
        row(
            variant,
            f"{np.mean((misses_m <= 30) & (column(runs, 'crashed') == 0)):.1%}",
            f"{np.nanmedian(misses_m):.0f}",
        )


def angles_survived(chosen):
    """On the nominal aircraft: the stretch around neutral in which every one of three seeds survives."""
    table("Stuck surface", *(f"Survived (°), {variant}" for variant in VARIANTS))
    for surface in ("left_aileron", "elevator", "rudder"):
        angles = np.arange(-25, 26, 2.5) if surface == "left_aileron" else np.arange(-16.0, 17)
        draws = [
            lambda *_, angle=angle, name=surface: [{"target": name, "kind": "stuck", "angle_deg": angle}]
            for angle in angles
        ]
        trials = [each for draw in draws for each in aircraft_trials(draw, chosen[:3], {"model_error": 0.0})]
        cells = []
        for variant in VARIANTS:
            lost = angles[column(run_batch(trials, variant), "crashed").reshape(len(angles), -1).any(axis=1)]
            kept = angles[(angles > lost[lost < 0].max(initial=-99)) & (angles < lost[lost >= 0].min(initial=99))]
            cells.append(f"{kept.min():g} to {kept.max():g}")
        row(surface, *cells)


def beyond_trim(chosen):
    table(
        "Beyond level trim",
        "Aided says that control is lost, or survives",
        "Median sink at impact (m/s), unaided / aided",
    )
    for surface, reach_deg in (("elevator", 12), ("rudder", 15)):
        trials = aircraft_trials(
            stuck(surface, low_deg=-reach_deg, high_deg=reach_deg, trimmable=False), chosen[: len(chosen) // 2]
        )
        unaided, aided = run_batch(trials, "unaided"), run_batch(trials, "aided")
        said = np.mean(["lost" in run["ending"] or not run["crashed"] for run in aided])
        sinks = " / ".join(f"{np.nanmedian(column(runs, 'touchdown_sink_mps')):.1f}" for runs in (unaided, aided))
        row(f"{surface}, within ±{reach_deg}°", f"{said:.0%}", sinks)


def sensors(chosen):
    table("Named, and median delay to that (s)", *SENSOR_KINDS)
    for sensor in SENSORS:
        results = [
            run_batch(aircraft_trials(fault(sensor, kind), chosen[: len(chosen) // 5], {"duration_s": 90}))
            for kind in SENSOR_KINDS
        ]
        row(sensor, *(f"{named(runs)}, {median_delay_s(runs, DELAYS[1]):.1f}" for runs in results))


if __name__ == "__main__":
    chosen = seeds(__doc__, 50)
    compare(ALFA_FAULTS, chosen)
    landings(chosen)
    angles_survived(chosen)
    beyond_trim(chosen)
    compare(OTHER_FAULTS, chosen[: len(chosen) // 2])
    sensors(chosen)

"""The cleaner on the A320 record with faults put in, and on the real spikes of two ADS-B tracks.

It learns from the record's first half, and cleans the second. With --tuning it cleans the first half instead.
"""

import sys
from dataclasses import replace

import numpy as np
from scipy.ndimage import label, maximum, median_filter
from trials import DATA, row, table

import limphome
from limphome.api.cleaning import clean
from limphome.detectors.evaluation import five_metrics
from limphome.recordings.clocks import wrap

AIRLINER = DATA / "airliner"
KINDS = ("dropout", "spike", "frozen")
LENGTH, EVERY = 10, 200  # samples, at 1 Hz
LEAST_STEPS = (1, 2, 5)  # faults are also counted only if they move a value by more than so many steps of its rounding
SEEDS = (1, 2, 3)


def spoilt(values, random):
    """A fault every 200 s or so: 10 s of zeros, a spike of 4 to 10 deviations, or 10 s of the last value."""
    bad, kinds = values.copy(), np.full(len(values), -1)
    for number, slot in enumerate(range(0, len(values) - EVERY, EVERY)):
        at, kind = slot + random.integers(20, EVERY - 20), number % len(KINDS)
        span = slice(at, at + (1 if KINDS[kind] == "spike" else LENGTH))
        spike = values[at] + random.choice([-1, 1]) * random.uniform(4, 10) * values.std()
        bad[span], kinds[span] = (0, spike, values[at - 1])[kind], kind
    return bad, kinds


def samples_of(detector, record, seed):
    """For each channel: the kind of fault, whether it changed the value, by how many steps at most, whether
    the cleaner changed it, and the errors.

    Holding the last value, and a straight line across the fault, are both told where each fault is.
    """
    random = np.random.default_rng(seed)
    faults = {name: spoilt(each.values, random) for name, each in record.channels.items()}
    channels = {name: replace(each, values=faults[name][0]) for name, each in record.channels.items()}
    cleaning = clean(detector, replace(record, channels=channels))
    for name, (bad, kinds) in faults.items():
        truth, t_s, after = record.channels[name].values, channels[name].t_s, cleaning.after.channels[name].values
        held = truth[np.maximum.accumulate(np.where(kinds < 0, np.arange(len(truth)), 0))]
        line = np.interp(
            t_s, t_s[kinds < 0], np.unwrap(truth, period=360)[kinds < 0] if name == "track" else truth[kinds < 0]
        )
        flagged = np.zeros(len(t_s), bool)
        for each in (each for each in cleaning.anomalies if each.channel == name):
            flagged |= (t_s >= each.start_s) & (t_s <= each.end_s)
        errors = [np.abs(wrap(each - truth, 360) if name == "track" else each - truth) for each in (after, held, line)]
        faults_of, _ = label(kinds >= 0)
        reach = maximum(np.abs(bad - truth), faults_of, faults_of)
        steps = np.rint(reach / np.quantile(np.abs(np.diff(truth))[np.diff(truth) != 0], 0.02))
        yield name, np.array([kinds, bad != truth, steps, flagged, *errors])


def figures(title, samples, least_steps=-1):
    kinds, is_changed, _, flagged, error, held_error, line_error = samples[
        :, (samples[0] < 0) | (samples[2] > least_steps)
    ]
    flagged, is_faulty = flagged > 0, (kinds >= 0) & (is_changed > 0)
    counted = (kinds < 0) | is_faulty  # a fault that leaves the true value is neither good nor bad
    cells = (flagged & is_faulty, flagged & ~is_faulty, ~flagged & is_faulty, ~flagged & ~is_faulty)
    found = five_metrics(*(np.sum(each & counted) for each in cells))
    by_kind = [np.ma.array(flagged, mask=~is_faulty | (kinds != kind)).mean() or 0.0 for kind in range(len(KINDS))]
    ratios = [each[kinds >= 0].sum() / held_error[kinds >= 0].sum() for each in (error, line_error)]
    shares = [found["precision"], *by_kind, found["f1"], *ratios]
    row(title, f"{found['accuracy']:.2%}", *(f"{each:.3f}" for each in shares))


def main():
    record = limphome.read(AIRLINER / "fuelflow_a320.json.gz")
    first, second = record.trim(0, record.end_s / 2), record.trim(record.end_s / 2)
    detector = limphome.train("lstm", first)
    tested, seeds = (first, (0,)) if "--tuning" in sys.argv else (second, SEEDS)
    runs = [dict(samples_of(detector, tested, seed)) for seed in seeds]
    pooled = {name: np.hstack([run[name] for run in runs]) for name in tested.channels}
    table(
        "Channel",
        "Accuracy",
        "Precision",
        *(f"Recall, {kind}" for kind in KINDS),
        "F1",
        "Error of the repair",
        "Error of linear interpolation",
    )
    for name, samples in pooled.items():
        figures(name, samples)
        samples[4:] /= samples[5][samples[0] >= 0].mean()  # so that every channel counts alike below
    figures("**every fault**", np.hstack(list(pooled.values())))
    for steps in LEAST_STEPS:
        figures(f"**steps moved: over {steps}**", np.hstack(list(pooled.values())), steps)
    untouched = clean(detector, tested).summary()
    print(f"\nWith no fault put in, it changes {untouched['replaced']} of {untouched['samples']} values.")

    table("Track", "Channel", "Spikes before", "Spikes after")
    for name in ("noisy_landing", "noisy_takeoff"):
        track = limphome.read(AIRLINER / f"{name}.json.gz")
        after = clean(limphome.train("lstm", track), track).after
        for channel in (each for each in track.channels if "altitude" in each):
            series = [each.channels[channel].values for each in (track, after)]
            row(name, channel, *(str(np.sum(np.abs(each - median_filter(each, 11)) > 1000)) for each in series))


if __name__ == "__main__":
    main()

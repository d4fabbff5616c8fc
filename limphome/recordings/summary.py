"""What a recording holds, as plain data."""

import math
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from limphome.recordings.clocks import dropped
from limphome.recordings.logs.impacts import impacts_s, until_impacts
from limphome.recordings.options import ReadOptions
from limphome.recordings.reading import are_variants, read_all, usual_variant
from limphome.recordings.recording import Channel, Recording
from limphome.recordings.symptoms import Symptom, first_cause, symptoms

LISTED_GAPS = 20

Diagnose = Callable[[Recording], tuple[list[Symptom], list[str]]]  # what a detector finds, and its notes


def _no_diagnosis(recording: Recording) -> tuple[list[Symptom], list[str]]:
    return [], []


def read_whole(path: str | Path, options: ReadOptions | None = None) -> list[Recording]:
    """What `inspect` and `convert` work on: time on the ground is kept by default, and a trace gives one run."""
    options = options or ReadOptions()
    found = read_all(path, replace(options, whole_log=options.whole_log is not False))
    return [usual_variant(found)] if are_variants(found) else found


def describe(recording: Recording, diagnose: Diagnose = _no_diagnosis) -> dict[str, Any]:
    """A recording's channels, rates, gaps, labels, events and symptoms, for JSON. Times count from the file's start."""
    start_s, end_s = recording.start_s, recording.end_s
    clocks: dict[int, dict[str, Any]] = {}
    channels = {}
    for name, channel in recording.channels.items():
        if id(channel.t_s) not in clocks:
            clocks[id(channel.t_s)] = _clock(channel)
        channels[name] = {"unit": channel.unit, **clocks[id(channel.t_s)], **_range(channel.values)}
    flights_s, hits_s, (diagnosis, notes) = (
        until_impacts(recording).flights_s,
        impacts_s(recording),
        diagnose(recording),
    )
    shown = symptoms(recording)
    cause = first_cause([*shown, *diagnosis], *hits_s[:1])
    return {
        **{key: getattr(recording, key) for key in ("source", "format", "variant", "group")},
        "started_at": recording.started_at and recording.started_at.isoformat(),
        "start_s": start_s,
        "duration_s": end_s - start_s,
        "flights_s": flights_s
        and [[max(a, start_s), min(b, end_s)] for a, b in flights_s if a < end_s and b > start_s],
        "ends_in_the_air": bool(flights_s and flights_s[-1][1] == math.inf),
        "events": [each._asdict() for each in recording.events],
        "symptoms": [each._asdict() for each in shown],
        "diagnosis": [each._asdict() for each in diagnosis],
        "impacts_s": hits_s,
        "first_cause": cause and cause._asdict(),
        "faults": [asdict(fault) for fault in recording.faults],
        "losses": list(recording.losses),
        "notes": [*recording.notes, *notes],
        "channels": channels,
    }


def describe_all(recordings: Iterable[Recording], diagnose: Diagnose = _no_diagnosis) -> dict[str, Any]:
    """`describe` for one recording. For several, each one's, their total time and the channels that all have."""
    each = [describe(recording, diagnose) for recording in recordings]
    if len(each) == 1:
        return each[0]
    shared = {
        name: {
            "unit": first["unit"],
            "samples": sum(one["channels"][name]["samples"] for one in each),
            "rate_hz": float(np.median([one["channels"][name]["rate_hz"] or 0 for one in each])) or None,
        }
        for name, first in each[0]["channels"].items()
        if all(name in one["channels"] for one in each)
    }
    return {"duration_s": sum(one["duration_s"] for one in each), "channels": shared, "recordings": each}


def _clock(channel: Channel) -> dict[str, Any]:
    gaps_s = channel.gaps_s
    return {
        "samples": len(channel.t_s),
        "rate_hz": channel.rate_hz,
        "dropped_samples": int(dropped(channel.t_s).sum()),
        "gaps": len(gaps_s),
        "longest_gap_s": float(np.diff(gaps_s).max(initial=0)),
        "first_gaps_s": gaps_s[:LISTED_GAPS].tolist(),
    }


def _range(values: np.ndarray) -> dict[str, Any]:
    is_finite = np.isfinite(values)
    finite = values if is_finite.all() else values[is_finite]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (None, None)
    return {"min": low, "max": high, "not_finite": len(values) - len(finite)}

"""What a detector file of format 1 or 2 had learnt, in today's layout.

Its coefficients and their spread are physical, and carry over. Its thresholds were for other statistics, so it gets
cautious ones, and it starts each run from a generous guess at the noise.
"""

from dataclasses import replace

import numpy as np

from limphome.detectors.detector import Detector
from limphome.detectors.methods.residual.blocks import Timing
from limphome.detectors.methods.residual.calibration import DELIBERATE, MOST_RISE
from limphome.detectors.methods.residual.layout import RelationLayout

SPIKE_GROWTH = 2.0  # spikes are now measured from a trend, which is itself noisy
STRAIN_GROWTH = 1.2  # and strain counts side force too
# A boat's blocks were four times as long, and smoothed. Two relations of one term each followed its heading's.
BOAT_BLOCKS, BOAT_NOISE_GROWTH, BOAT_DROPPED = 4, 100.0, 2
PROPELLER_TERMS = 4  # of which the last is new


def from_format_2(detector: Detector, layout: RelationLayout) -> Detector:
    arrays, settings, is_boat = detector.arrays, dict(detector.settings), detector.settings["relations"] == "boat"
    relations, terms = len(layout.relations), len(layout.term_rows)
    coefficients, covariance = np.zeros(terms), np.zeros((terms, layout.most_terms))
    noise, limits = np.ones(relations), np.zeros((relations, 6))
    old_relation = old_term = 0
    for number, relation in enumerate(layout.example):
        if relation.name in [each.name for each in layout.example[:number]]:
            continue  # another form of the relation before it, which is left unused
        own = layout.terms_of(number)
        is_new = [False] * len(relation.terms + relation.coupled)
        is_new += [relation.name == "thrust" and (at + 1) % PROPELLER_TERMS == 0 for at in range(len(relation.driven))]
        kept = np.flatnonzero(np.logical_not(is_new))
        old = slice(old_term, old_term + len(kept))
        coefficients[own[kept]] = arrays["coefficients"][old]
        covariance[np.ix_(own[kept], kept)] = arrays["covariance"][old, : len(kept)]
        _, _, most_strain, least_noise, least_excitation = arrays["limits"][old_relation]
        growth = BOAT_NOISE_GROWTH if is_boat else 1.0
        least_excitation = min(least_excitation, DELIBERATE**2) if relation.coupled else 0.0
        noise[number] = growth * arrays["noise"][old_relation]
        limits[number] = (
            *layout.form.highest_levels,
            STRAIN_GROWTH * most_strain,
            growth * least_noise,
            least_excitation,
            1.0,
        )
        dropped = BOAT_DROPPED if relation.name == "heading" else 0
        old_relation, old_term = old_relation + 1 + dropped, old.stop + dropped
    silence = np.round((arrays["longest_silence"] - 1.5) / 3)
    learnt = {"coefficients": coefficients, "covariance": covariance, "noise": noise, "limits": limits}
    learnt["largest_spike"] = SPIKE_GROWTH * arrays["largest_spike"]
    learnt["longest_silence"] = BOAT_BLOCKS * silence + 1 if is_boat else silence
    roles = [part.role for part in layout.form.actuators]
    lags_s, delays = (dict.fromkeys(roles, settings.pop(name)) for name in ("lag_s", "delay_samples"))
    timing = Timing(lags_s, delays, {}, settings.get("backlashes", {}))
    return replace(
        detector,
        settings=settings | timing._asdict() | {"alarm_level": MOST_RISE * layout.form.alarm_level, "confusions": []},
        arrays=learnt,
    )

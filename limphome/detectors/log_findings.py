"""What the pre-trained `residual` makes of one log, as lines for its timeline."""

import numpy as np

from limphome.core.errors import InputError
from limphome.recordings import Recording
from limphome.recordings.logs.flights import is_fixed_wing
from limphome.recordings.symptoms import Symptom

LEAST_SUSPICION_S = 4.0  # a suspicion that is dropped sooner is not worth a line
_WORDS = {
    ("engine", "weak"): "the engine has lost its thrust",
    ("ailerons", "weak"): "the ailerons have lost some of their effect, as when one is stuck",
    ("ailerons", "stuck"): "the ailerons are stuck",
    ("ailerons", "offset"): "the ailerons are off centre, as when one is stuck there",
    ("ailerons", "reversed"): "the ailerons are reversed",
    ("rudder", "offset"): "the rudder is stuck off centre",
}


def diagnosis(recording: Recording) -> tuple[list[Symptom], list[str]]:
    """Each part that it blames, for as long as it does, and a note if a fixed wing's flight could not be judged."""
    if not is_fixed_wing(recording) or recording.flights_s == () or recording.variant:
        return [], []
    from limphome.detectors.detection import detect_in
    from limphome.detectors.detector import load_detector
    from limphome.detectors.methods.residual.flight_logs.training import PRETRAINED

    try:
        found = detect_in(load_detector(PRETRAINED), recording)
    except InputError as error:
        return [], [f"No part was diagnosed. {error}"]
    findings = []
    for part, scores in zip(found.detector.targets, found.scores, strict=True):
        t_s, is_blamed = found.t_s[~np.isnan(scores)], scores[~np.isnan(scores)] >= 1
        spells: dict[float, list[str]] = {}
        starts_s: dict[float, float] = {}
        for alarm in (each for each in found.alarms if each.target == part):
            end_s = float(t_s[(t_s > alarm.t_s) & ~is_blamed].min(initial=t_s[-1]))
            starts_s.setdefault(end_s, alarm.t_s)
            spells.setdefault(end_s, []).append(alarm.condition.name.lower())
        for end_s, conditions in spells.items():
            condition = next((each for each in conditions if each != "suspect"), "suspect")
            if condition != "suspect" or end_s - starts_s[end_s] >= LEAST_SUSPICION_S or end_s == t_s[-1]:
                text = _WORDS.get((part, condition), f"the {part} {'are' if part == 'ailerons' else 'is'} {condition}")
                findings.append(Symptom(round(starts_s[end_s], 2), round(end_s, 2), text, names_a_part=True))
    if not any(each["judged_s"] for each in found.findings["targets"].values()):
        return [], ["No part was diagnosed, since the autopilot never flew it well clear of the ground."]
    return sorted(findings), []

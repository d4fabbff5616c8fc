"""The plot of `detect`: the signals, and under them each target's score against the threshold."""

from collections.abc import Sequence

import numpy as np

from limphome.detectors import Detection
from limphome.detectors.stream_monitor import telling_scores
from limphome.recordings.clocks import runs_of
from limphome.reports.colours import ALARM_COLOUR, INK, PART_COLOURS
from limphome.reports.panels import LINE_COLOUR, as_shown, with_unit
from limphome.reports.strip_chart import Mark, Strip, strip_chart

MOST_PANELS = 9
COMMAND_COLOUR = "#e69138"


def plot_detection(detection: Detection) -> bytes:
    """A PNG image."""
    detector = detection.detector
    strips = [_signals(detection, rows) for rows in _with_commands(detector.channels)[:MOST_PANELS]]
    strips += [_scores(detection, place) for place in range(len(detector.targets))]
    alarms = ", ".join(f"{each.target} at {each.t_s:.1f} s" for each in detection.alarms)
    unjudged = [part for part, each in detection.findings["targets"].items() if each["verdict"] == "not judged"]
    verdicts = alarms and f"alarm for {alarms}", unjudged and f"{_shortened(', '.join(unjudged))} not judged"
    verdict = "; ".join(each for each in verdicts if each) or "no alarm"
    span_s = detection.outline_t_s[0], max([detection.outline_t_s[-1], *detection.t_s[-1:]])
    title = f"{detector.method} on {_shortened(detection.source)}: {verdict}"
    return strip_chart(title, [[each] for each in strips], span_s, "time (s)")


def _with_commands(channels: Sequence[str]) -> list[list[int]]:
    """The rows of each panel: a channel, then its command if the detector reads both."""
    panels: dict[str, list[int]] = {}
    for row in sorted(range(len(channels)), key=lambda row: "_command_" in channels[row]):
        panels.setdefault(channels[row].replace("_command_", "_"), []).append(row)
    return list(panels.values())


def _signals(detection: Detection, rows: Sequence[int]) -> Strip:
    name, unit, scale = as_shown(detection.detector.channels[rows[0]], detection.detector.units[rows[0]])
    marks = [
        Mark("line", colour, detection.outline_t_s.repeat(2), scale * detection.outline[:, row].T.ravel(), label)
        for row, colour, label in zip(rows, (LINE_COLOUR, COMMAND_COLOUR), ("", "its command"), strict=False)
    ]
    return Strip(with_unit(name, unit), marks, 70)


def _scores(detection: Detection, place: int) -> Strip:
    target, obstacles, t_s = detection.detector.targets[place], detection.obstacles[place], detection.t_s
    scores, found = telling_scores(detection.scores[place], obstacles), detection.findings["targets"][target]
    unjudged = f"not judged ({found['unjudged_share']:.0%})"
    edges = runs_of(obstacles > 0).ravel()
    others = set(detection.detector.targets) - {target}
    onsets_s = [each.onset_s for each in detection.faults if each.target not in others]
    alarms_s = [each.t_s for each in detection.alarms if each.target == target]
    marks = [
        Mark("spans", INK, t_s[np.minimum(edges, len(t_s) - 1)], label=unjudged),
        Mark("line", PART_COLOURS[0], t_s, scores, "score"),
        Mark("levels", ALARM_COLOUR, values=[1], label="threshold", is_dashed=True),
        *[Mark("times", INK, onsets_s, label="labelled onset")] * bool(onsets_s),
        *[Mark("times", ALARM_COLOUR, alarms_s, label="alarm")] * bool(alarms_s),
    ]
    reasons = "".join(f"\n{share:.0%}: {why}" for why, share in found["unjudged_reasons"].items() if share >= 0.02)
    note = unjudged + reasons if found["verdict"] == "not judged" else ""
    return Strip(target, marks, 165, (0, 1.1 * float(scores[np.isfinite(scores)].max(initial=1.1))), note)


def _shortened(source: str) -> str:
    return source if len(source) <= 60 else "…" + source[-59:]

"""The plot of `detect`: the signals, and under them each target's score against the threshold."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from limphome.detectors import Detection
from limphome.detectors.stream_monitor import telling_scores
from limphome.reports.colours import ALARM_COLOUR, INK
from limphome.reports.figures import canvas, png
from limphome.reports.panels import LINE_COLOUR, as_shown, stack

MOST_PANELS = 9
COMMAND_COLOUR = "#e69138"
NOTE_BOX = {"facecolor": "white", "alpha": 0.8, "linewidth": 0}


def plot_detection(detection: Detection) -> bytes:
    """A PNG image."""
    detector = detection.detector
    shown = _with_commands(detector.channels)[:MOST_PANELS]
    heights = [0.75] * len(shown) + [1.7] * len(detector.targets)
    with canvas(0.8 + 1.1 * sum(heights)) as figure:
        panels = stack(figure, heights, top_in=0.6)[:, 0]
        verdict = ", ".join(f"{each.target} at {each.t_s:.1f} s" for each in detection.alarms)
        unjudged = [part for part, each in detection.findings["targets"].items() if each["verdict"] == "not judged"]
        verdicts = verdict and f"alarm for {verdict}", unjudged and f"{_shortened(', '.join(unjudged))} not judged"
        verdict = "; ".join(each for each in verdicts if each) or "no alarm"
        figure.suptitle(f"{detector.method} on {_shortened(detection.source)}: {verdict}", x=0.01, y=0.995, ha="left")
        for panel, rows in zip(panels, shown, strict=False):
            name, unit, scale = as_shown(detector.channels[rows[0]], detector.units[rows[0]])
            for row, colour in zip(rows, (LINE_COLOUR, COMMAND_COLOUR), strict=False):
                panel.fill_between(
                    detection.outline_t_s, *scale * detection.outline[:, row], color=colour, linewidth=0.6, zorder=2
                )
            title = name + f" ({unit})" * bool(unit) + ", and its command in orange" * (len(rows) > 1)
            panel.set_title(title, fontsize=8, pad=2, y=1)
        for place, panel in enumerate(panels[len(shown) :]):
            _draw_scores(panel, detection, place)
        panels[-1].set_xlabel("time (s)")
        panels[-1].set_xlim(detection.outline_t_s[0], detection.t_s[-1] if len(detection.t_s) > 1 else None)
        return png(figure)


def _with_commands(channels: Sequence[str]) -> list[list[int]]:
    """The rows of each panel: a channel, then its command if the detector reads both."""
    panels: dict[str, list[int]] = {}
    for row in sorted(range(len(channels)), key=lambda row: "_command_" in channels[row]):
        panels.setdefault(channels[row].replace("_command_", "_"), []).append(row)
    return list(panels.values())


def _draw_scores(panel: Axes, detection: Detection, place: int) -> None:
    target, obstacles = detection.detector.targets[place], detection.obstacles[place]
    scores, found = telling_scores(detection.scores[place], obstacles), detection.findings["targets"][target]
    unjudged = f"not judged ({found['unjudged_share']:.0%})"
    top = 1.1 * np.nanmax(scores, initial=1.1)
    panel.fill_between(detection.t_s, 0, top, obstacles > 0, color="#f0f0f0", linewidth=0, label=unjudged)
    panel.plot(detection.t_s, scores, label="score")
    panel.axhline(1, color=ALARM_COLOUR, linestyle="--", label="threshold")
    others = set(detection.detector.targets) - {target}
    onsets = [each.onset_s for each in detection.faults if each.target not in others]
    alarms = [each.t_s for each in detection.alarms if each.target == target]
    for times, colour, label in ((onsets, INK, "labelled onset"), (alarms, ALARM_COLOUR, "alarm")):
        if times:
            panel.vlines(times, 0, top, color=colour, label=label)
    if found["verdict"] == "not judged":
        reasons = "".join(f"\n{share:.0%}: {why}" for why, share in found["unjudged_reasons"].items() if share >= 0.02)
        note = unjudged + reasons
        panel.text(0.01, 0.97, note, transform=panel.transAxes, va="top", fontsize=7, parse_math=False, bbox=NOTE_BOX)
    panel.set(ylabel="score", ylim=(0, top))
    panel.set_title(target, y=1)
    panel.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=5, borderaxespad=0, borderpad=0.1)


def _shortened(source: str) -> str:
    return source if len(source) <= 60 else "…" + source[-59:]

"""The plot of `detect`: the signals, and under them each target's score against the threshold."""

import numpy as np
from matplotlib.axes import Axes

from limphome.detectors import Detection
from limphome.reports.figures import ALARM_COLOUR, ONSET_COLOUR, canvas, png

MOST_CHANNELS = 8


def plot_detection(detection: Detection) -> bytes:
    """A PNG image."""
    detector = detection.detector
    shown = min(len(detector.channels), MOST_CHANNELS)
    heights = [0.75] * shown + [1.7] * len(detector.targets)
    with canvas(0.8 + sum(heights)) as figure:
        panels = figure.subplots(len(heights), sharex=True, height_ratios=heights)
        verdict = ", ".join(f"{each.target} at {each.t_s:.1f} s" for each in detection.alarms)
        verdict = f"alarm for {verdict}" if verdict else "no alarm"
        figure.suptitle(f"{detector.method} on {_shortened(detection.source)}: {verdict}", x=0.01, ha="left")
        for index, panel in enumerate(panels[:shown]):
            panel.fill_between(
                detection.outline_t_s, *detection.outline[:, index], color="#5d7f9e", linewidth=0.6, zorder=2
            )
            unit = detector.units[index]
            panel.set_title(detector.channels[index] + (f" ({unit})" if unit else ""), fontsize=8, pad=2)
        for panel, target, scores in zip(panels[shown:], detector.targets, detection.scores, strict=True):
            _draw_scores(panel, detection, target, scores)
        panels[-1].set_xlabel("time (s)")
        panels[-1].margins(x=0)
        return png(figure)


def _draw_scores(panel: Axes, detection: Detection, target: str, scores: np.ndarray) -> None:
    top = 1.1 * np.nanmax(scores, initial=1.1)
    panel.fill_between(detection.t_s, 0, top, np.isnan(scores), color="#f0f0f0", linewidth=0, label="not judged")
    panel.plot(detection.t_s, scores, label="score")
    panel.axhline(1, color=ALARM_COLOUR, linestyle="--", label="threshold")
    others = set(detection.detector.targets) - {target}
    onsets = [each.onset_s for each in detection.faults if each.target not in others]
    alarms = [each.t_s for each in detection.alarms if each.target == target]
    for times, colour, label in ((onsets, ONSET_COLOUR, "labelled onset"), (alarms, ALARM_COLOUR, "alarm")):
        if times:
            panel.vlines(times, 0, top, color=colour, label=label)
    panel.set(title=target, ylabel="score", ylim=(0, top))
    panel.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=5, borderaxespad=0, borderpad=0.1)


def _shortened(source: str) -> str:
    return source if len(source) <= 60 else "…" + source[-59:]

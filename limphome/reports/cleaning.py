"""The plot of `clean`: each channel before and after, with the changed values marked."""

from collections import Counter

import numpy as np

from limphome.detectors.cleaning.cleaner import Cleaning
from limphome.reports.colours import ALARM_COLOUR
from limphome.reports.figures import canvas, png
from limphome.reports.panels import LINE_COLOUR, as_shown, outline, stack

MOST_CHANNELS = 12
REPAIR_COLOUR = "#1e8449"


def plot_cleaning(cleaning: Cleaning) -> bytes:
    """A PNG image. Of many channels, it shows those with the most anomalies."""
    counts = Counter(each.channel for each in cleaning.anomalies)
    names = sorted(cleaning.before, key=lambda name: -counts[name])[:MOST_CHANNELS]
    with canvas(0.8 + 1.25 * len(names)) as figure:
        rows = stack(figure, [1] * len(names), columns=2)
        for name, panels in zip(names, rows, strict=True):
            title, unit, scale = as_shown(name, cleaning.before[name].unit)
            title += f" ({unit})" * bool(unit)
            titles = f"{title}: recorded", f"repaired in {counts[name]} place{'s' * (counts[name] != 1)}"
            spans_s = [(each.start_s, each.end_s) for each in cleaning.anomalies if each.channel == name]
            channels = cleaning.before[name], cleaning.after.channels[name]
            for panel, channel, text, colour in zip(
                panels, channels, titles, (ALARM_COLOUR, REPAIR_COLOUR), strict=True
            ):
                is_changed = np.zeros(len(channel.t_s), bool)
                for start_s, end_s in spans_s:
                    is_changed[channel.t_s.searchsorted(start_s) : channel.t_s.searchsorted(end_s, "right")] = True
                panel.plot(*outline(channel, scale), color=LINE_COLOUR, linewidth=0.7)
                panel.plot(channel.t_s[is_changed], scale * channel.values[is_changed], ".", color=colour, markersize=4)
                panel.set_title(text, fontsize=8, pad=2, y=1)
        for panel in rows[-1]:
            panel.set_xlabel("time (s)")
        return png(figure)

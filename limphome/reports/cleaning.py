"""The plot of `clean`: each channel before and after, with the changed values marked."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from limphome.detectors.cleaning.cleaner import Anomaly, Cleaning
from limphome.recordings import Channel
from limphome.reports.colours import ALARM_COLOUR
from limphome.reports.panels import LINE_COLOUR, as_shown, outline, with_unit
from limphome.reports.strip_chart import Mark, Strip, strip_chart

MOST_CHANNELS = 12
REPAIR_COLOUR = "#1e8449"


def plot_cleaning(cleaning: Cleaning) -> bytes:
    """A PNG image. Of many channels, it shows those with the most anomalies."""
    anomalies, rows = defaultdict(list), []
    for each in cleaning.anomalies:
        anomalies[each.channel].append(each)
    for name in sorted(cleaning.before, key=lambda name: -len(anomalies[name]))[:MOST_CHANNELS]:
        title, unit, scale = as_shown(name, cleaning.before[name].unit)
        own, before, after = anomalies[name], cleaning.before[name], cleaning.after.channels[name]
        recorded = Strip(f"{with_unit(title, unit)}: recorded", _marks(before, scale, own, ALARM_COLOUR))
        repairs = f"repaired in {len(own)} place{'s' * (len(own) != 1)}"
        rows.append([recorded, Strip(repairs, _marks(after, scale, own, REPAIR_COLOUR))])
    return strip_chart("", rows, (cleaning.after.start_s, cleaning.after.end_s), "time (s)")


def _marks(channel: Channel, scale: float, anomalies: Sequence[Anomaly], colour: str) -> list[Mark]:
    is_changed = np.zeros(len(channel.t_s), bool)
    for each in anomalies:
        is_changed[channel.t_s.searchsorted(each.start_s) : channel.t_s.searchsorted(each.end_s, "right")] = True
    changed = Mark("dots", colour, channel.t_s[is_changed], scale * channel.values[is_changed])
    return [Mark("line", LINE_COLOUR, *outline(channel, scale)), changed]

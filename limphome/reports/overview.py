"""A first look at a recording: its main channels against time, with gaps, faults and time on the ground."""

import re
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from limphome.core.errors import InputError
from limphome.core.output import output_file, output_folder, whole_file, whole_files
from limphome.detectors.log_findings import diagnosis
from limphome.recordings import ReadOptions, Recording
from limphome.recordings.logs.common import COMMON_CHANNELS
from limphome.recordings.summary import describe_all, read_whole
from limphome.reports.colours import ALARM_COLOUR, INK, PART_COLOURS
from limphome.reports.panels import as_shown, outline, with_unit
from limphome.reports.strip_chart import Mark, Strip, strip_chart

MOST_PANELS, MOST_NAMED_FAULTS = 12, 4
_PANELS = (
    "altitude(_command)?_m",
    "airspeed(_command)?_mps",
    "velocity_.*",
    "roll(_command)?_rad",
    "pitch(_command)?_rad",
    "yaw(_command)?_rad",
    ".*_rate_radps",
    "specific_force_.*",
    ".*_command",
)


def inspect(path: str | Path, options: ReadOptions | None = None, out: str | Path | None = None) -> dict[str, Any]:
    """Describe a file, folder or manifest. With `out`, a folder or a .png, also plot each recording there."""
    is_picture, is_chosen = str(out).lower().endswith(".png"), bool(options and options.channels)
    with (output_file if is_picture else output_folder)(out) as out:
        recordings = read_whole(path, options)
        summary = describe_all(recordings, diagnosis)
        described = summary.get("recordings", [summary])
        if out is None:
            return summary
        if is_picture:
            if len(recordings) > 1:
                raise InputError(f"{path} holds {len(recordings)} recordings, so --out must be a folder.")
            with whole_file(out) as scratch:
                scratch.write_bytes(overview(recordings[0], summary, is_chosen=is_chosen))
            return summary | {"plots": [str(out)]}
        names = [f"overview{f'-{index + 1}' * (len(recordings) > 1)}.png" for index in range(len(recordings))]
        earlier = {each.name for each in out.iterdir() if re.fullmatch(r"overview(-\d+)?\.png", each.name)}
        with whole_files(out, sorted({*names, *earlier})) as scratch:  # or some would pass for this run's
            for recording, facts, name in zip(recordings, described, names, strict=True):
                (scratch / name).write_bytes(overview(recording, facts, is_chosen=is_chosen))
        return summary | {"plots": [str(out / name) for name in names]}


def overview(recording: Recording, summary: dict[str, Any], *, is_chosen: bool = False) -> bytes:
    """A PNG of a flight's common channels, or else, or if the channels were chosen, of the first ones."""
    common = [name for name in COMMON_CHANNELS if name in recording.channels]
    panels = [[name] for name in recording.channels]
    if len(panels) > MOST_PANELS and len(common) > 5 and not is_chosen:
        panels = [names for pattern in _PANELS if (names := list(filter(re.compile(pattern).fullmatch, common)))]
    panels = panels[:MOST_PANELS]
    events = _events(recording, summary)
    unlabelled = [each._replace(label="") for each in events]
    strips = [_strip(recording, names, unlabelled if index else events) for index, names in enumerate(panels)]
    title = f"{Path(recording.name).name[-70:]}: {sum(map(len, panels))} of {len(recording.channels)} channels"
    return strip_chart(title, [[each] for each in strips], (recording.start_s, recording.end_s), "time in the file (s)")


def _strip(recording: Recording, names: Sequence[str], events: Sequence[Mark]) -> Strip:
    marks = []
    for name, colour in zip(names, cycle(PART_COLOURS), strict=False):
        label, unit, scale = as_shown(name, recording.channels[name].unit)
        t_s, values = outline(recording.channels[name], scale)
        marks.append(Mark("line", colour, t_s, values, with_unit(label[-40:], unit)))
        marks += [Mark("dots", colour, t_s, values)] * (len(t_s) < 50)
    return Strip("", [*marks, *events])


def _events(recording: Recording, summary: dict[str, Any]) -> list[Mark]:
    """Time on the ground, labelled faults, the first cause and any impact."""
    start_s, end_s, marks = recording.start_s, recording.end_s, []
    if summary["flights_s"] is not None:
        marks.append(Mark("spans", INK, [start_s, *np.ravel(summary["flights_s"]), end_s], label="on the ground"))
    for index, fault in enumerate(recording.faults):
        label = f"{fault.target} {fault.kind}".strip()[:40] + f" at {fault.onset_s:.1f} s"
        span_s = [fault.onset_s, end_s if fault.end_s is None else fault.end_s]
        marks.append(Mark("spans", ALARM_COLOUR, span_s, label=label * (index < MOST_NAMED_FAULTS)))
    if cause := summary["first_cause"]:
        marks.append(Mark("times", ALARM_COLOUR, [cause["start_s"]], label="first cause", is_dashed=True))
    if summary["impacts_s"]:
        marks.append(Mark("times", INK, summary["impacts_s"], label="impact"))
    return marks

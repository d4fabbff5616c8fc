"""What limphome's detectors read during a run under ArduPilot, which it sends to both logs as named values.

Each channel has a key, since a name is too long for the message. Values stamped 0 spell the name. The others are
the channel's changes, stamped in milliseconds of the run's own clock.
"""

import re

import numpy as np

from limphome.core.units import unit_in_name
from limphome.recordings.recording import Channel, printable

PREFIX = "watched."
KEY = "limphome{:02x}"
FIRST_STAMP_MS = 1
_KEYED = re.compile(r"(NVAL|NAMED_VALUE_FLOAT@\d+)\[limphome[\da-f]{2}\]\.")
_FIELDS = {"Value": "TimeBootMS", "value": "time_boot_ms"}  # a value's, and its stamp's


def with_watched(own: dict[str, Channel]) -> dict[str, Channel]:
    """A log's channels, with those named values turned into `watched.NAME`, each held between its changes."""
    changes = {}
    for message, _, field in (name.rpartition(".") for name in own if _KEYED.match(name)):
        if stamped := own.get(f"{message}.{_FIELDS.get(field)}"):
            values, is_letter = own[f"{message}.{field}"].values, stamped.values == 0
            name = bytes(np.nan_to_num(values[is_letter]).clip(0, 255).astype(np.uint8)).decode(errors="replace")
            if name and not is_letter.all():
                changes[printable(name)] = stamped.t_s[~is_letter], stamped.values[~is_letter], values[~is_letter]
    if not changes:
        return own
    ticks_ms = np.unique(np.concatenate([stamps_ms for _, stamps_ms, _ in changes.values()]))
    t_s = ticks_ms / 1000 + min(np.min(logged_s - stamps_ms / 1000) for logged_s, stamps_ms, _ in changes.values())
    watched = {
        PREFIX + name: Channel(t_s, values[np.searchsorted(stamps_ms[1:], ticks_ms, "right")], unit_in_name(name))
        for name, (_, stamps_ms, values) in changes.items()
    }
    return {name: each for name, each in own.items() if not _KEYED.match(name)} | watched

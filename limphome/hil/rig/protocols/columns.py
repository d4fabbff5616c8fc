"""What each value of a sample is: a channel with a unit, the device's time, its counter, or nothing."""

from collections.abc import Sequence

from limphome.core.errors import InputError
from limphome.core.units import SECONDS_IN, split_heading, standard
from limphome.hil.rig.sources.source import MOST_COLUMNS, SKIPPED, SourceOptions
from limphome.recordings.recording import find
from limphome.recordings.tables.table import LABEL_NAMES

TIME_NAMES = ("t", "time", "timestamp")
COUNTER_NAMES = ("seq", "sequence", "counter")


class Columns:
    """The source's own headings, under any names and units that the user gives.

    Attributes:
        names, units, places: the channels, and where each stands in a sample.
        time: where the device's time stands, if it sends one.
        marks: where that or else its counter stands.
        time_unit_s: the unit of the time, if its name tells.
    """

    def __init__(self, own: Sequence[str], options: SourceOptions) -> None:
        if len(own) > MOST_COLUMNS:
            raise InputError(f"it has {len(own)} columns, and the limit is {MOST_COLUMNS}.")
        self.names: list[str] = []
        self.units: list[str] = []
        self.places: list[int] = []
        self.time: int | None = None
        self.marks: int | None = None
        self.time_unit_s: float | None = None
        for place, (name, unit) in enumerate(_renamed(own, options)):
            unit_s = SECONDS_IN.get(unit or standard(name) * (len(name) > 1))
            if unit_s or name.lower() in TIME_NAMES:
                self.time, self.marks, self.time_unit_s = place, place, unit_s
            elif name.lower() in COUNTER_NAMES:
                self.marks = place if self.time is None else self.time
            elif name in self.names or name.lower() in LABEL_NAMES or not name.isprintable():
                raise InputError(f"a column cannot be named {name!r}: that is taken or unreadable. Use --columns.")
            elif name != SKIPPED:
                self.names.append(name)
                self.units.append(unit)
                self.places.append(place)
        if not self.names:
            raise InputError("none of its columns is a channel.")
        for name, unit in options.units.items():
            self.units[self.names.index(find(name, self.names, "it has no column"))] = standard(unit)


def _renamed(own: Sequence[str], options: SourceOptions) -> list[tuple[str, str]]:
    """The user's names replace the source's, less a time that it puts first and the speed that an ESC adds."""
    headings, given = list(map(split_heading, own)), list(map(split_heading, options.columns))
    first = int(own[0] == "t_s" and len(given) + bool(options.esc) < len(own))
    if given and len(given) not in (len(own) - first, len(own) - first - bool(options.esc)):
        raise InputError(f"it has the columns {', '.join(own[first:])}, and {len(given)} names were given.")
    for place, (name, unit) in enumerate(given, first):
        headings[place] = name, unit or headings[place][1]
    return headings

"""What a user can say about how to read their files."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from limphome.core.errors import InputError


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. The defaults suit any file that describes itself.

    Attributes:
        channels: keep only these, in this order; `*` stands for any text. Empty keeps all.
        time: the name of a table's time column.
        time_unit: its unit: s, ms, us, ns, min, h or d.
        rate_hz: the rate of a table's rows. It replaces the time column, unless `time` names one.
        units: units by channel name, where the file gives none or the wrong one. Values are not converted.
        columns: a TOML file that maps the columns to our channels, with their units and signs.
        label: the column that names the fault in each row.
        decimal: "." or ",", for a table whose numbers could be read either way.
        sheet: the sheet of a workbook.
        variant: the run to take from a simulated trace.
        system: the MAVLink system to take from a telemetry log.
        whole_log: keep the time on the ground, rather than only take-off to landing. Unless it is set,
            only `describe` and `convert` do so.
        start_s, end_s: keep only this part, in seconds from the start of the whole file.
    """

    channels: tuple[str, ...] = ()
    time: str | None = None
    time_unit: str | None = None
    rate_hz: float | None = None
    units: Mapping[str, str] = field(default_factory=dict)
    label: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    variant: str | None = None
    system: int | None = None
    whole_log: bool | None = None
    start_s: float | None = None
    end_s: float | None = None
    columns: str | Path | None = None

    def __post_init__(self) -> None:
        if self.rate_hz is not None and not 0 < self.rate_hz < math.inf:
            raise InputError(f"The rate must be above 0 Hz, not {self.rate_hz:g}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark must be '.' or ',', not '{self.decimal}'.")
        if not 0 <= (self.start_s or 0) < (math.inf if self.end_s is None else self.end_s):
            raise InputError("The start must be 0 s or later, and before the end.")

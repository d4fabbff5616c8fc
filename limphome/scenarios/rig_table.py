"""The `[rig]` table of a scenario."""

from limphome.typed_files import Table

RIG_SCORES: dict[str, tuple[str, str]] = {}  # name: its label and number format in a report


class RigTable(Table):
    """Live sensors and outputs. With this table the loop keeps wall-clock time."""

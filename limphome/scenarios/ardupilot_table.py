"""The `[ardupilot]` table of a scenario."""

from limphome.typed_files import Table


class ArduPilotTable(Table):
    """Settings for `controller = "ardupilot"`."""

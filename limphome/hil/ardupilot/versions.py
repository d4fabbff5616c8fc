"""What differs between ArduPilot's releases. Our code names parameters as 4.7 does."""

from collections.abc import Mapping

Firmware = tuple[int, int, int, str]

OLDEST = (4, 5)
RENAMED_IN = (4, 7)  # SIM_ENGINE_FAIL went from an index to a mask, and these got new names
_BEFORE = {"ALT_SLOPE_MIN": "GLIDE_SLOPE_MIN", "ALT_SLOPE_MAXHGT": "GLIDE_SLOPE_THR"}
_BEFORE |= {f"SIM_GPS1_GLTCH_{axis}": f"SIM_GPS_GLITCH_{axis}" for axis in "XZ"}
_NOW = {before: now for now, before in _BEFORE.items()}


def named_for(firmware: Firmware, parameters: Mapping[str, float]) -> dict[str, float]:
    """Parameters of 4.7, as this firmware has them."""
    if firmware[:2] >= RENAMED_IN:
        return dict(parameters)
    return dict(
        ("SIM_GPS_DISABLE", 1 - value) if name == "SIM_GPS1_ENABLE" else (_BEFORE.get(name, name), value)
        for name, value in parameters.items()
    )


def renamed(parameters: Mapping[str, float]) -> dict[str, float]:
    """Parameters of any release, as 4.7 names them."""
    return {_NOW.get(name, name): value for name, value in parameters.items()}

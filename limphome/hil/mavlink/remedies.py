"""What ArduPilot is told when one of its sensors has failed."""

# By sensor: the announcement, and the parameters that stop ArduPilot from using it.
SENSOR_REMEDIES: dict[str, tuple[str, dict[str, float]]] = {
    "pitot": ("ignoring the pitot", {"ARSPD_USE": 0}),
    "magnetometer": ("ignoring the compass", {"COMPASS_USE": 0}),
    "compass": ("ignoring the compass", {"COMPASS_USE": 0}),
    "barometer": ("taking height from the GPS", {"EK3_SRC1_POSZ": 3}),
}

"""Ground stations' missions: their files, and what their items mean to ArduPlane and ArduRover."""

from limphome.scenarios.missions.files import read_mission
from limphome.scenarios.missions.items import METRES_PER_DEGREE, AltitudeFrame, Command, Mission, MissionItem, Origin

__all__ = ["METRES_PER_DEGREE", "AltitudeFrame", "Command", "Mission", "MissionItem", "Origin", "read_mission"]

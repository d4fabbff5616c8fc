"""A boat under ArduRover."""

from limphome.hil.ardupilot.mapping import ArduPilotMapping
from limphome.hil.ardupilot.rover import physics, servo_override, tuning

ARDUROVER = ArduPilotMapping(
    firmware="rover",
    mav_types=(10, 11),  # MAV_TYPE_GROUND_ROVER and MAV_TYPE_SURFACE_BOAT
    functions=tuning.FUNCTIONS,
    idle_functions=tuning.idle_functions,
    mixer=tuning.mixer,
    tune=tuning.tune,
    route_parameters=tuning.route_parameters,
    radio_failsafe="FS_THR_ENABLE",
    physics={"limphome": physics.BoatBehindSitl, "ardupilot": physics.SitlBoat},
    telemetry=servo_override.RoverTelemetry,
    servo_override=servo_override.RoverOverride,
    own_faults=("left-thruster", "right-thruster"),
    command_exponent=0.5,  # so that thrust follows the pulse width
    arming_mode="HOLD",  # a boat that is in AUTO as it is armed may never move
)

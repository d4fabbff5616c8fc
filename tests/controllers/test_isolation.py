import ast
from pathlib import Path

import pytest

from limphome import controllers, load_vehicle
from limphome.dynamics.aircraft import physics as aircraft
from limphome.dynamics.boat import physics as boat

KNOWN_TO_CONTROLLERS = {"bus", "parts", "boat.file", "aircraft.file", "aircraft.performance", "aircraft.atmosphere"}
KNOWN_TO_CONTROLLERS |= {"boat.hull", "boat.propulsion"}  # the axes, and laws that they evaluate for the nominal boat


def test_controllers_import_only_the_bus_and_the_nominal_vehicle():
    imported = set()
    for path in Path(controllers.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                imported.add(node.module)
            elif isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
    dynamics = {name.removeprefix("limphome.dynamics.") for name in imported if name.startswith("limphome.dynamics")}
    assert dynamics == KNOWN_TO_CONTROLLERS


@pytest.mark.parametrize(
    ("name", "written_at"),
    [
        ("otter", {"position": boat.NORTH, "velocity": boat.VELOCITY_NORTH, "heading": boat.YAW}),
        ("usv-3m", {"body_rate": boat.YAW_RATE, "shaft_speed": boat.FIRST_SHAFT}),
        ("ultrastick", {"velocity": aircraft.VELOCITY, "body_rate": aircraft.RATES, "magnetic_field": aircraft.FIELD}),
        ("ultrastick", {"pressure_altitude": aircraft.ALTITUDE, "shaft_speed": aircraft.FIRST_SHAFT}),
    ],
)
def test_a_role_finds_the_channel_that_the_plant_writes(name, written_at):
    vehicle = load_vehicle(name)
    assert {quantity: vehicle.channel_of(quantity) for quantity in written_at} == written_at

"""The generated references are up to date, and the JSON Schemas agree with the loader."""

import json
import runpy
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

import limphome
from limphome.scenarios.catalogue import SCENARIOS, VEHICLES
from limphome.scenarios.overriding import overridden

ROOT = Path(__file__).parents[1]
KEPT = [*ROOT.glob("examples/**/*.toml"), *ROOT.glob("tests/stored/**/*.toml")]
FILES = [*SCENARIOS.values(), *VEHICLES.values(), *sorted(path for path in KEPT if "columns" not in path.stem)]


def is_admitted(values):
    name = "vehicle" if "kind" in values else "scenario"
    schema = json.loads((ROOT / f"docs/{name}.schema.json").read_text(encoding="utf-8"))
    return Draft202012Validator(schema).is_valid(values)


def test_the_references_are_up_to_date():
    for name, text in runpy.run_path(str(ROOT / "docs/make_references.py"))["references"]().items():
        assert (ROOT / "docs" / name).read_text(encoding="utf-8") == text, "Run python docs/make_references.py"
        if name.endswith(".json"):
            Draft202012Validator.check_schema(json.loads(text))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_the_schemas_admit_every_built_in_example_and_stored_file(path):
    assert is_admitted(tomllib.loads(path.read_text(encoding="utf-8")))


@pytest.mark.parametrize(
    ("source", "key", "value", "is_right"),
    [
        ("usv-bow-dead", "vehicle.hull.mass_kg", 300, True),
        ("usv-bow-dead", "detector", "none", True),
        ("usv-bow-dead", "route.at", [{"waypoint": 1, "hold_s": 5}], True),
        ("plane-healthy", "require.crashed", "any", True),
        ("usv-bow-dead", "duraton_s", 10, False),
        ("usv-bow-dead", "duration_s", "10", False),
        ("usv-bow-dead", "model_error", 0.7, False),
        ("usv-bow-dead", "faults.0.kind", "broken", False),
        ("usv-bow-dead", "weather.turbulence", "light", False),
        ("usv-bow-dead", "route.waypoints_m", None, False),
        ("usv-bow-dead", "require.completed", {"max": 1}, False),
        ("usv-bow-dead", "require.height_rms_m", {"max": 1}, False),
        ("plane-healthy", "route.waypoints_m", [[0, 0], [900, 0]], False),
        ("otter", "hull.mass_kg", -1, False),
        ("otter", "thrusters.0.lag_s", None, False),
        ("otter", "kind", "aircraft", False),
        ("x8", "surfaces.0.delay_s", 0.1, True),
        ("x8", "surfaces.0.delay_s", 20, False),
    ],
)
def test_the_schemas_and_the_loader_agree_on_an_edit(source, key, value, is_right):
    path, load = (SCENARIOS | VEHICLES)[source], limphome.load_vehicle if source in VEHICLES else limphome.load_scenario
    assert is_admitted(overridden(tomllib.loads(path.read_text(encoding="utf-8")), {key: value}, path)) == is_right
    if is_right:
        load(source, {key: value})
    else:
        with pytest.raises(limphome.InputError):
            load(source, {key: value})

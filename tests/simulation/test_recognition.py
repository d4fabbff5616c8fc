import re
from pathlib import Path

import pytest

from limphome.scenarios.catalogue import SCENARIOS, VEHICLES
from limphome.simulation.recognition import is_plainly_a_scenario

LEAST = 'vehicle = "my-boat.toml"\n[route]\nwaypoints_m = [[0, 0], [9, 0]]\nspeed_mps = 1\n'
OTHERS = [
    '[project]\nname = "x"\n[tool.sim]\nvehicle = "otter"\ncontroller = "evil:X"\n[tool.sim.route]\nwaypoints_m = []',
    'vehicle = "truck"\ncontroller = "evil.py:X"\n',
    'vehicle = "truck"\ncontroller = "evil.py:X"\n[route]\nfrom = "A"\nto = "B"\n[require]\npython = "3.11"',
    'vehicle = "truck"\n[route]\nfile = "a.gpx"\nwaypoints = [1, 2]',
    'vehicle = "car"\n[[faults]]\ncode = "P0300"\n[require]\nspeed = 1',
    '[[recordings]]\nfile = "a.csv"\nvehicle = "otter"\n[[faults]]\ntarget = "a"\nkind = "b"\nonset_s = 1',
    f"[docs]\nexample = '''\n{LEAST}'''\n",
    'name = "x"\nowner = "y"\nmap = "z"\nvehicle = "truck"\n[route]\nwaypoints_m = []',
    'vehicle = {{ template }}\n[route]\nfrom = "A"',
    "",
    "\x00\xff[[[",
]


def is_scenario(folder, text, name="a.toml", encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return is_plainly_a_scenario(folder / name)


@pytest.mark.parametrize("name", ["config.toml", "test_config.toml"])
@pytest.mark.parametrize("text", OTHERS)
def test_another_tools_file_is_none(tmp_path, text, name):
    assert not is_scenario(tmp_path, text, name)


def test_vehicles_and_this_projects_settings_are_none():
    assert not any(map(is_plainly_a_scenario, [*VEHICLES.values(), Path(__file__).parents[2] / "pyproject.toml"]))


@pytest.mark.parametrize("text", [LEAST, *(path.read_text(encoding="utf-8") for path in SCENARIOS.values())], ids=len)
def test_no_slip_in_one_line_hides_a_scenario(tmp_path, text):
    assert all(is_scenario(tmp_path, text, encoding=each) for each in ("utf-8", "utf-8-sig", "utf-16"))
    lines = text.splitlines()
    for at, line in enumerate(lines):
        slips = [re.sub(r"([a-z])([a-z])", r"\2\1", line, count=1), line[:-1], line.replace("=", ":"), line.upper()]
        for slip in slips + [""] * (text != LEAST) if line and not line.startswith("#") else []:
            assert is_scenario(tmp_path, "\n".join([*lines[:at], slip, *lines[at + 1 :]])), slip


@pytest.mark.parametrize(
    "text",
    [
        'vehicle = "otter"\nroute = { file = "mission.txt" }',
        'vehicle = "otter"\nroute.waypoints_m = [[0, 0], [1, 1]]',
        'vehicle = "oter"\n["route"]\n"file" = "a.plan"',
        'vehicle = "otter"\n[require]\ncompleted = true',
    ],
)
def test_any_spelling_of_toml_will_do(tmp_path, text):
    assert is_scenario(tmp_path, text)

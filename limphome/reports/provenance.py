"""What was run: versions, and digests that change with the vehicle, the controller or a detector."""

import platform
from collections.abc import Collection
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import limphome
from limphome.core.fingerprint import code_of, digest
from limphome.detectors.methods import is_method
from limphome.scenarios.scenario import Scenario
from limphome.simulation.calibration import detector_for

DIGITS = 12


def what_was_run(
    scenario: Scenario, varied: Collection[str] = (), firmware: str | None = None
) -> list[tuple[str, str, str]]:
    """Rows of what, which, and its digest. A study has no one digest of what it varies."""
    is_watched = not {"healthy", "aided"}.isdisjoint(scenario.variants)
    is_settled = is_watched and not any(key.startswith(("vehicle", "controller", "detector")) for key in varied)
    parts = [
        ("vehicle", scenario.vehicle_name, scenario.vehicle),
        ("controller", scenario.controller, "controller" not in varied and _controller(scenario)),
        *(("detector", name, is_settled and _detector(name, scenario)) for name in scenario.detector),
    ]
    rows = [
        (what, "varied", "") if what in varied else (what, name, digest(source)[:DIGITS] if source else "")
        for what, name, source in parts
    ]
    rows += [("firmware", firmware, "")] if firmware else []
    libraries = ", ".join(f"{name} {version(name)}" for name in ("NumPy", "Numba", "SciPy"))
    return [
        *dict.fromkeys(rows),
        ("limphome", version("limphome"), digest(_sources(""))[:DIGITS]),
        ("Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}; {libraries}", ""),
    ]


def _controller(scenario: Scenario) -> Any:
    if scenario.controller != "ardupilot":
        ours = [scenario.controller, scenario.nominal_vehicle.autopilot, _sources("controllers")]
        return _users_code(scenario.controller, scenario) or ours
    binary = scenario.ardupilot.address or import_module("limphome.hil.ardupilot.mapping").binary_for(scenario)
    return [binary, scenario.ardupilot]


def _detector(name: str, scenario: Scenario) -> Any:
    """What it has learnt. The runs have found or trained it already."""
    if name in scenario.stepped_code:
        return _users_code(name, scenario)
    if not is_method(name):
        return scenario.locate(name)
    if scenario.controller == "ardupilot":
        return import_module("limphome.hil.ardupilot.assembly").detector_for(name, scenario)
    return _users_code(name, scenario) or detector_for(name, scenario)


def _users_code(name: str, scenario: Scenario) -> Any:
    code = scenario.user_code.get(name)
    return code and (code_of(code) if isinstance(code, type) else code.contents())


def _sources(folder: str) -> list[Path]:
    return sorted(Path(limphome.__file__).parent.joinpath(folder).rglob("*.py"))

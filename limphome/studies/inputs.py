"""All that shapes the scores of some scenarios, for the fingerprint under which a sweep keeps its finished runs."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from limphome.core.fingerprint import code_of, unrepeatable
from limphome.detectors.detector import method_in
from limphome.detectors.methods import is_method
from limphome.recordings import read_all
from limphome.scenarios.external_code import Program
from limphome.scenarios.overriding import PATH_KEYS
from limphome.scenarios.parameters import branches
from limphome.scenarios.scenario import Scenario
from limphome.simulation.calibration import users_code_of


def inputs_of(scenarios: Sequence[Scenario]) -> list[Any]:
    """A file that many of them name is listed once."""
    files = sorted({file for scenario in scenarios for file in _files(scenario, scenario.settings)})
    training = {each.locate(path) for each in scenarios for sensor in each.recordings for path in sensor.train_on}
    methods = {name for each in scenarios for name in each.detector if name not in each.user_code}
    methods |= {sensor.detector for each in scenarios for sensor in each.recordings}
    methods |= set(map(method_in, {*files} - {each.locate(name) for each in scenarios for name in each.user_code}))
    classes = {id(code): code for each in scenarios for code in each.user_code.values()}
    return [
        [(each.settings, each.vehicle, each.nominal_vehicle, each.route.digest) for each in scenarios],
        files,
        read_all(sorted(training)) if training else [],  # a manifest names further files
        [code_of(code) if isinstance(code, type) else code.contents() for code in classes.values()],
        [users_code_of(method) for method in sorted(filter(is_method, methods))],
        list(dict.fromkeys(map(_outside, scenarios))),
    ]


def _files(scenario: Scenario, value: Any, key: str = "") -> Iterator[Path]:
    if key == "parameters":  # any text there may name a file, from either folder
        texts = [each for _, each in branches(value) if isinstance(each, str)]
        yield from filter(
            os.path.isfile, (folder / each for each in texts for folder in (scenario.source.parent, Path.cwd()))
        )
    elif isinstance(value, dict | list):
        for name, each in value.items() if isinstance(value, dict) else ((key, each) for each in value):
            yield from _files(scenario, each, name)
    elif key in PATH_KEYS and key != "train_on" and isinstance(value, str) and scenario.locate(value).exists():
        yield scenario.locate(value)


def _outside(scenario: Scenario) -> Path | str | None:
    """The firmware. Nothing tells whether a live rig, a SITL that was already running, or all that a
    program opens, is as it was.
    """
    has_program = any(isinstance(code, Program) for code in scenario.user_code.values())
    if has_program or scenario.ardupilot.address or (scenario.rig and not scenario.rig.replay):
        return unrepeatable()
    if scenario.controller != "ardupilot":
        return None
    from limphome.hil.ardupilot.mapping import binary_for

    return binary_for(scenario)

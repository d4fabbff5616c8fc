"""A testbed for fault-tolerant autonomous boats and fixed-wing aircraft.

The public names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Channel": "limphome.recordings",
    "DivergenceError": "limphome.core.errors",
    "FaultLabel": "limphome.recordings",
    "InputError": "limphome.core.errors",
    "NoTrimError": "limphome.dynamics.trimming",
    "ReadOptions": "limphome.recordings",
    "Recording": "limphome.recordings",
    "Result": "limphome.simulation.result",
    "Scenario": "limphome.scenarios.scenario",
    "clean": "limphome.api.cleaning",
    "compare": "limphome.api.studies",
    "convert": "limphome.recordings",
    "describe": "limphome.recordings",
    "detect": "limphome.api.detectors",
    "evaluate": "limphome.api.evaluation",
    "fmea": "limphome.api.fmea",
    "fit": "limphome.api.fitting",
    "inject": "limphome.api.sitl",
    "inspect": "limphome.reports.overview",
    "install_sitl": "limphome.api.sitl",
    "linearize": "limphome.dynamics.trimming",
    "list_built_in": "limphome.api.scenarios",
    "load_detector": "limphome.detectors",
    "load_scenario": "limphome.simulation.loading",
    "load_vehicle": "limphome.simulation.loading",
    "new": "limphome.scenarios.catalogue",
    "read": "limphome.recordings",
    "read_all": "limphome.recordings",
    "register_method": "limphome.detectors.methods",
    "rig_play": "limphome.api.rig",
    "rig_record": "limphome.api.rig",
    "rig_watch": "limphome.api.rig",
    "run": "limphome.api.scenarios",
    "run_batch": "limphome.simulation.batches",
    "search": "limphome.api.studies",
    "sweep": "limphome.api.studies",
    "train": "limphome.api.detectors",
    "trim": "limphome.api.trim",
    "validate": "limphome.api.fitting",
    "write": "limphome.recordings",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'limphome' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__

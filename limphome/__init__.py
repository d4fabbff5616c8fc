"""A testbed for fault-tolerant autonomous boats and fixed-wing aircraft.

The public names load on first use, so that importing the package costs nothing.
"""

from limphome.core.start_up import lazy_names

_HOMES = {
    "Channel": "recordings",
    "DivergenceError": "core.errors",
    "FaultLabel": "recordings",
    "InputError": "core.errors",
    "NoTrimError": "dynamics.trimming",
    "ReadOptions": "recordings",
    "Recording": "recordings",
    "Result": "simulation.result",
    "Scenario": "scenarios.scenario",
    "clean": "api.cleaning",
    "compare": "api.studies",
    "convert": "recordings",
    "describe": "recordings",
    "detect": "api.detectors",
    "evaluate": "api.evaluation",
    "fmea": "api.fmea",
    "fit": "api.fitting",
    "inject": "api.sitl",
    "inspect": "reports.overview",
    "install_sitl": "api.sitl",
    "linearize": "dynamics.trimming",
    "list_built_in": "api.catalogue",
    "load_detector": "detectors",
    "load_scenario": "simulation.loading",
    "load_vehicle": "simulation.loading",
    "new": "scenarios.catalogue",
    "read": "recordings",
    "read_all": "recordings",
    "register_method": "detectors.methods",
    "rig_play": "api.rig",
    "rig_record": "api.rig",
    "rig_watch": "api.rig",
    "run": "api.scenarios",
    "run_batch": "simulation.batches",
    "search": "api.studies",
    "sweep": "api.studies",
    "train": "api.detectors",
    "trim": "api.trim",
    "validate": "api.fitting",
    "write": "recordings",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__

"""The detection methods, a module each.

A method's module has two functions: `fit(recordings, training) -> Detector`, which may take options of its
own by keyword, and `start(detector, runs) -> Monitor`.
"""

from importlib import import_module
from types import ModuleType
from typing import NamedTuple

from limphome.errors import InputError, suggest


class Method(NamedTuple):
    """Where a method lives, and what it does in one line."""

    module: str
    description: str


METHODS = {
    "lstm-ae": Method(
        f"{__name__}.lstm_ae", "vibration: how badly an LSTM autoencoder rebuilds the waveform"
    ),
    "orders": Method(f"{__name__}.orders", "vibration: amplitudes at multiples of the shaft speed"),
    "residual": Method(f"{__name__}.residual", "motion: what the vehicle did against what its commands should do"),
    "rls": Method(f"{__name__}.rls", "flight: recursive least squares from commanded to measured attitude"),
}


def implementation(method: str) -> ModuleType:
    """The module of the method with this name."""
    if method not in METHODS:
        raise InputError(f"There is no method '{method}'. {suggest(method, METHODS)}")
    return import_module(METHODS[method].module)

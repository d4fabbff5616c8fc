"""The detection methods: ours by name, and a user's own as "module:NAME".

A method is a module, class or object with two functions: `fit(recordings, training) -> Detector`, which may take
options of its own by keyword, and `start(detector, runs) -> Monitor`. If it has a third,
`migrate(detector, format_version) -> Detector`, every detector read from a file passes through that.
"""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, NamedTuple

from limphome.core.errors import InputError, suggest

PAIR = "cae-svdd+ts-mscnn"


class Method(NamedTuple):
    """Where a method lives, what it does in one line, and which simulated runs it learns from."""

    module: str
    description: str
    learns_from: Literal["everything", "motion", "responses", "faults"] = "everything"


def _ours(module: str, description: str, learns_from: Any = "everything") -> Method:
    return Method(f"{__name__}.{module}", description, learns_from)


METHODS = {
    "lstm-ae": _ours("lstm_ae", "vibration or flight: how badly an LSTM autoencoder rebuilds the signals"),
    "orders": _ours("orders", "vibration: amplitudes at multiples of the shaft speed"),
    "residual": _ours("residual", "motion: what the vehicle did against what its commands should do", "responses"),
    "rls": _ours("rls", "flight: recursive least squares from commanded to measured attitude"),
    "cae-svdd": _ours("cae_svdd", "flight: a sphere around a convolutional autoencoder's residuals", "motion"),
    "svdd": _ours("cae_svdd", "flight: a sphere around the windows themselves (a baseline)", "motion"),
    "ae": _ours("cae_svdd", "flight: how badly a dense autoencoder rebuilds a window (a baseline)", "motion"),
    "ts-mscnn": _ours("ts_mscnn", "flight: a separable CNN of two branches names the faulty part", "faults"),
    "cnn": _ours("ts_mscnn", "flight: a plain CNN names the faulty part (a baseline)", "faults"),
    "scnn": _ours("ts_mscnn", "flight: a separable CNN of one branch names the faulty part (a baseline)", "faults"),
    PAIR: _ours("pair", "flight: cae-svdd raises the alarm, and ts-mscnn names the part", "faults"),
    "mlstm": _ours("mlstm", "sensors: an LSTM for each channel finds its impulses, drifts and cuts", "motion"),
    "convlstm": _ours("mlstm", "sensors: one convolutional LSTM does the same for all channels", "motion"),
    "lstm": _ours("lstm", "any table: a predictor for each channel finds bad values, for `clean`", "motion"),
}


def register_method(name: str, source: str, description: str = "", *, learns_from: Any = "everything") -> None:
    """Let `name` stand for a method of your own, in the module `source` or at "module:NAME".

    With `learns_from="faults"`, training on a scenario gives it labelled faulty runs as well as healthy ones.
    """
    if name in METHODS and METHODS[name].module != source:
        raise InputError(f"There is already a method '{name}'. Give yours another name.")
    _imported(source)
    METHODS[name] = Method(source, description, learns_from)


def is_method(name: str) -> bool:
    """Whether a name that a user gave is that of a method, rather than of a file."""
    module, colon, attribute = name.partition(":")
    return name in METHODS or (bool(colon) and all(each.isidentifier() for each in (*module.split("."), attribute)))


def is_ours(method: str) -> bool:
    return method in METHODS and METHODS[method].module.startswith(__name__)


def implementation(method: str) -> Any:
    """What holds the `fit` and `start` of the method with this name."""
    if not is_method(method):
        raise InputError(f"There is no method '{method}'. {suggest(method, METHODS)} Or give your own as module:NAME.")
    return _imported(METHODS[method].module if method in METHODS else method)


def _imported(source: str) -> Any:
    module, _, attribute = source.partition(":")
    if attribute and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        found = getattr(import_module(module), attribute) if attribute else import_module(module)
    except (ImportError, AttributeError) as error:
        raise InputError(f"The method '{source}' cannot be imported: {error}.") from error
    if not (hasattr(found, "fit") and hasattr(found, "start")):
        raise InputError(f"'{source}' is no method: it needs fit(recordings, training) and start(detector, runs).")
    return found

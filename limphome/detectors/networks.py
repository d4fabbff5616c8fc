"""Running a trained network, which needs ONNX Runtime alone."""

import os
from functools import lru_cache

import numpy as np

from limphome.core.errors import InputError

# ONNX Runtime would otherwise keep a device's id, and report its use to Microsoft. The call is for Windows.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

onnxruntime.disable_telemetry_events()


class Network:
    """An ONNX graph with one input and one output, each with a first axis of any length."""

    def __init__(self, graph: bytes) -> None:
        self._session = _session(graph)

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        try:
            return self._session.run(None, {"input": np.ascontiguousarray(batch, np.float32)})[0]
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise InputError(f"The detector's network cannot be run: {error}") from error


@lru_cache(maxsize=8)
def _session(graph: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # an error is raised, and need not be printed too
    options.intra_op_num_threads = 1  # batches are small, and sweeps use a process a core
    try:
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise InputError(f"The detector's network cannot be loaded: {error}") from error

"""Says so, once, when Numba starts on one of our kernels, since that takes a while."""

import logging

from numba.core import event

log = logging.getLogger(__name__)


class _Notice(event.Listener):
    has_spoken = False

    def on_start(self, started: event.Event) -> None:
        if not self.has_spoken and started.data["dispatcher"].py_func.__module__.startswith("limphome."):
            self.has_spoken = True
            log.info("Compiling to machine code. This takes up to half a minute, and is kept for later runs.")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Notice())

"""What the loop asks of a plant, a controller and a clock, and limphome's own three."""

from abc import ABC, abstractmethod
from contextlib import ExitStack
from typing import Any, ClassVar

from limphome.simulation.batch import Batch
from limphome.simulation.jobs import Outcome
from limphome.simulation.kernel import CONTROL, MOVE, SENSE


class LoopPart:
    """Making one opens nothing. It is closed however the loop ends, even if it was never opened."""

    is_compiled: ClassVar[bool] = False  # whether the kernel does all its work, so that Python need not call it

    def __init__(self, batch: Batch) -> None:
        self.batch, self.resources = batch, ExitStack()

    def open(self) -> None:
        """Get ready for the first tick. Whatever needs closing goes on `resources`."""

    def close(self, *error: Any) -> None:
        """Takes what `__exit__` takes, so that a resource can add what it knows to an error."""
        self.resources.__exit__(*error)

    def annotate(self, run: int, outcome: Outcome) -> None:
        """Add its own scores and events to a finished run."""


class Plant(LoopPart, ABC):
    """The vehicle and its sensors. It alone has the true vehicle."""

    @abstractmethod
    def sense(self) -> None:
        """Put the time and the sensors' readings on the bus."""

    @abstractmethod
    def step(self) -> None:
        """Run the deferred stages, and move on by a tick under the commands on the bus. Faults act here."""


class Controller(LoopPart, ABC):
    @abstractmethod
    def step(self) -> None:
        """Put commands on the bus, from its readings and the health records."""


class Clock(LoopPart, ABC):
    @abstractmethod
    def wait(self) -> bool:
        """Return when the next tick is due, or False to end the run."""

    def tick_done(self) -> None:
        """The tick's commands are on the bus."""


class SimulatedPlant(Plant):
    is_compiled = True

    def sense(self) -> None:
        self.batch.defer(SENSE)

    def step(self) -> None:
        self.batch.run(MOVE)


class BuiltInAutopilot(Controller):
    is_compiled = True

    def step(self) -> None:
        self.batch.defer(CONTROL)


class FreeClock(Clock):
    """Never waits."""

    is_compiled = True

    def wait(self) -> bool:
        return True

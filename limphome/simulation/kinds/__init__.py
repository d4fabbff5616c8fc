"""The table from a vehicle file's `kind` to its parts."""

from limphome.simulation.kinds.aircraft import FLIGHTS
from limphome.simulation.kinds.boat import BOATS

KINDS = {"boat": BOATS, "aircraft": FLIGHTS}

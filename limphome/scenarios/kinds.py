"""The table from a vehicle file's `kind` to its parts."""

from limphome.scenarios.boats import BOATS
from limphome.scenarios.flights import FLIGHTS

KINDS = {"boat": BOATS, "aircraft": FLIGHTS}

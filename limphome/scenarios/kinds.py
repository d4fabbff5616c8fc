"""The table from a vehicle file's `kind` to its parts."""

from limphome.scenarios.boats import BOATS

KINDS = {"boat": BOATS}

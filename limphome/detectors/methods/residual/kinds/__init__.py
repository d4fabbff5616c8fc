"""The relations of each kind of vehicle: one module a kind, registered here under the name that detector files keep."""

from limphome.detectors.methods.residual.kinds.aircraft import AIRCRAFT_RELATIONS
from limphome.detectors.methods.residual.kinds.boat import BOAT_RELATIONS

RELATIONS = {each.name: each for each in (AIRCRAFT_RELATIONS, BOAT_RELATIONS)}

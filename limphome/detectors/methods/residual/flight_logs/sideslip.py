"""Whether a steady sideslip is the fault of the rudder or of the ailerons.

Autopilots move the rudder with the ailerons, so one that holds against an aileron stuck off centre also holds a sound
rudder over. The roll relation may miss that fault, since the autopilot's integrator soon ends the roll error. The side
tells them apart: the side force is then towards the side to which the ailerons are held. A stuck rudder rolls the
aircraft towards its side force, so the ailerons are held to the other side.
"""

import numpy as np

from limphome.detectors.methods.residual.flight_logs.relations import AILERONS, PARTS, RUDDER
from limphome.detectors.methods.residual.flight_logs.signals import ATTITUDE_LAG_S, CONDITIONS, DT_S, FULL_ERROR_RAD
from limphome.detectors.streaming import Assessment
from limphome.health import Condition, all_healthy

HOLDING_LAG_S, SLIP_LAG_S = 20.0, 1.0
LEAST_HOLDING = 0.012  # of a full roll error: less does not show a side
_AILERONS, _RUDDER = PARTS.index(AILERONS), PARTS.index(RUDDER)
_READ = [CONDITIONS.index(name) for name in ("roll_demand", "roll_rate", "side_force")]


class SideslipBlame:
    """Passes what the relations find against the rudder on to the ailerons, in the runs where they are the cause."""

    def __init__(self, runs: int) -> None:
        self._holding, self._side_force = np.zeros((2, runs))
        self._is_ailerons, self._was_ailerons, self._are_named = np.zeros((3, runs), bool)

    def follow(self, signals: np.ndarray) -> None:
        """The roll error that no roll rate answers is what the autopilot's integrator gathers."""
        for demand, rate, side_force in np.nan_to_num(signals[:, _READ]).T:
            self._holding += (demand - ATTITUDE_LAG_S * rate / FULL_ERROR_RAD - self._holding) * DT_S / HOLDING_LAG_S
            self._side_force += (side_force - self._side_force) * DT_S / SLIP_LAG_S

    def decide(self, health: np.ndarray) -> None:
        """`health` is the relations' own. The sign fades, so a slip keeps its cause, and the next inherits it."""
        is_slipping = health["since_s"][:, _RUDDER] > 0
        self._was_ailerons = np.where(is_slipping, self._is_ailerons, self._was_ailerons)
        least = np.where(self._was_ailerons, -LEAST_HOLDING, LEAST_HOLDING)
        self._is_ailerons = np.where(is_slipping, self._is_ailerons, self._holding * np.sign(self._side_force) > least)
        self._are_named = ~np.isin(health["condition"][:, _AILERONS], (Condition.HEALTHY, Condition.SUSPECT))

    def assessment(self, found: Assessment) -> Assessment:
        scores, runs, alarms = found.scores.copy(), self._is_ailerons, []
        scores[runs, _AILERONS] = np.maximum(scores[runs, _AILERONS], scores[runs, _RUDDER])
        scores[runs, _RUDDER] *= 0
        for alarm in found.alarms:
            if alarm.target != RUDDER.name or not runs[alarm.run]:
                alarms.append(alarm)
            elif not self._are_named[alarm.run]:
                alarms.append(alarm._replace(target=AILERONS.name))
        return Assessment(found.t_s, scores, alarms)

    def health(self, own: np.ndarray) -> np.ndarray:
        health = own.copy()
        is_passed = self._is_ailerons & ~self._are_named & (own["since_s"][:, _RUDDER] > 0)
        health[is_passed, _AILERONS] = own[is_passed, _RUDDER]
        health["estimate"][is_passed, _AILERONS] = 0.0  # the slip does not say how far off centre they are
        health[self._is_ailerons, _RUDDER] = all_healthy(1, 1)[0, 0]
        return health

"""`residual`: what the vehicle did, against what its commands should have made it do.

With a command for each actuator, as in simulation, it names the part and estimates the fault. Flight logs
that hold only attitude commands get the form in `attitude_residual`.
"""

from collections.abc import Sequence

from limphome.core.errors import InputError
from limphome.detectors import attitude_residual
from limphome.detectors.detector import Detector
from limphome.detectors.residual.calibration import calibrate
from limphome.detectors.residual.monitor import ResidualMonitor
from limphome.detectors.residual.relations import form_for
from limphome.detectors.residual.table import Table
from limphome.detectors.streaming import Monitor
from limphome.detectors.training import Training
from limphome.recordings import Recording

JUDGES_RESPONSE = True  # commands serve only to predict the motion, so `evaluate` may show them all


def fit(recordings: Sequence[Recording], training: Training) -> Detector:
    form = form_for(training.channels or list(recordings[0].channels))
    if form is None:
        return attitude_residual.fit(recordings, training)
    if training.threshold != "false-alarms":
        raise InputError("residual sets its thresholds from healthy runs, by the false-alarms rule alone.")
    return calibrate(Table(form), recordings, training)


def start(detector: Detector, runs: int) -> Monitor:
    form = form_for(detector.channels)
    if form is None:
        return attitude_residual.start(detector, runs)
    return ResidualMonitor(detector, Table(form), runs)

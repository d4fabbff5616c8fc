"""The `residual` detector that ships for flight logs."""

from limphome.detectors import Detector
from limphome.detectors.methods.residual.flight_logs.training import pretrain
from limphome.simulation.flight_logs import simulated_logs

SEEDS = {"alfa": range(320), "telemetry": range(400, 450), "onboard": range(500, 550)}


def pretrained_residual() -> Detector:
    return pretrain(flight for logger, seeds in SEEDS.items() for flight in simulated_logs(seeds, logger=logger))

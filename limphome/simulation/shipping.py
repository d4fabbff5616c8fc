"""Trains the networks and detectors that ship. `make models` runs it; name methods to train only those."""

import sys

from limphome.detectors.detector import SHIPPED
from limphome.detectors.flight.pretrained import network_path
from limphome.detectors.methods.residual.flight_logs.training import PRETRAINED
from limphome.scenarios.catalogue import SCENARIOS
from limphome.simulation.calibration import save_whole, train_on_scenario
from limphome.simulation.flight_logs.pretraining import pretrained_residual
from limphome.simulation.kinds import KINDS
from limphome.simulation.loading import load_scenario
from limphome.simulation.pretraining import pretrained_networks

PAPERS_VEHICLES = ("usv-3m", "otter", "ultrastick")  # only these get the networks too, which are large
QUICK_METHODS = ("orders", "residual")


def train_shipped(only: list[str]) -> None:
    for method, form, graph in pretrained_networks(only):  # first, as the detectors below start from them
        print(f"Pre-trained {method} on {form} equations", file=sys.stderr)
        network_path(method, form).write_bytes(graph)
    for vehicle, scenario in {each.vehicle_name: each for each in map(load_scenario, SCENARIOS)}.items():
        for method in KINDS[scenario.vehicle.kind].shipped_methods:
            if (not only or method in only) and (vehicle in PAPERS_VEHICLES or method in QUICK_METHODS):
                print(f"Training {method} for {vehicle}", file=sys.stderr)
                save_whole(train_on_scenario(method, scenario), SHIPPED / f"{vehicle}.{method}.detector")
    if not only or "residual" in only:
        print("Training residual for flight logs", file=sys.stderr)
        save_whole(pretrained_residual(), PRETRAINED)


if __name__ == "__main__":
    train_shipped(sys.argv[1:])

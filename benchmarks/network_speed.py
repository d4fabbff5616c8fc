"""One window through each network: as a saved detector runs it, and in eager PyTorch, each on one thread."""

import time
import timeit

import numpy as np
import torch
from trials import row, table

from limphome.detectors.cleaning.network import Predictor
from limphome.detectors.learning import to_onnx
from limphome.detectors.methods.cae_svdd import autoencoders
from limphome.detectors.methods.lstm_ae.network import LstmAutoencoder
from limphome.detectors.methods.mlstm import networks as sensor_networks
from limphome.detectors.methods.mlstm.sensor_faults import Estimates
from limphome.detectors.methods.ts_mscnn.networks import SliceNetwork
from limphome.detectors.networks import Network

CHANNELS, MONITORED = 18, 15  # as for `ultrastick`


def networks():
    estimates = Estimates(np.ones((MONITORED, 2 * CHANNELS)), *np.ones((3, MONITORED, 1)))
    for method in ("cae-svdd", "ae", "lstm-ae"):
        yield f"`{method}`", autoencoders.NETWORKS[method](CHANNELS, 25), (CHANNELS, 25)
    yield "`lstm-ae`, vibration", LstmAutoencoder(), (30,)
    for method in ("ts-mscnn", "cnn", "scnn"):
        yield f"`{method}`", SliceNetwork(method, CHANNELS, 6, 12, 14), (CHANNELS, 12)
    for method, network in sensor_networks.NETWORKS.items():
        yield f"`{method}`", network(sensor_networks.Pairs(estimates, 26)), (CHANNELS, 26)
    yield "`lstm`, one channel", Predictor(3, 50), (3, 50)


def microseconds(function, argument):
    return min(timeit.repeat(lambda: function(argument), timer=time.process_time, number=20, repeat=7)) / 20 * 1e6


def main():
    torch.set_num_threads(1)
    table("Network", "Saved (µs)", "Eager PyTorch (µs)", "Times as fast")
    for name, network, shape in networks():
        window = np.random.default_rng(0).normal(size=(1, *shape)).astype(np.float32)
        saved_us = microseconds(Network(to_onnx(network.eval(), window)), window)
        with torch.inference_mode():
            eager_us = microseconds(network, torch.from_numpy(window))
        row(name, f"{saved_us:.0f}", f"{eager_us:.0f}", f"{eager_us / saved_us:.1f}")


if __name__ == "__main__":
    main()

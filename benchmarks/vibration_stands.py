"""`orders` with no tachometer, on made-up test stands whose mounts have random resonances.

    python benchmarks/vibration_stands.py [--seeds 30]

Each stand has four modes, of which two lie between 8 and 150 Hz, and may have loud aliased lines. Its throttle steps up
after 1.5 s. The speeds are shares of one between 30 and 55 rev/s.
"""

from collections import defaultdict
from itertools import chain

import numpy as np
from trials import row, seeds, table

from limphome.core.errors import InputError
from limphome.detectors import detect_in, fit
from limphome.recordings import Channel, Recording

RATE_HZ, SPIN_UP_S = 1600, 0.12
T_S = np.arange(16 * RATE_HZ) / RATE_HZ
SPEEDS, IMBALANCES = (0.68, 1.0, 1.3, 1.55), (1, 2, 4)


class Stand:
    def __init__(self, seed):
        self._random = random = np.random.default_rng(seed)
        modes_hz = np.exp(random.uniform(np.log([8, 25, 80, 80]), np.log([40, 150, 600, 600])))
        s = 1j * np.fft.rfftfreq(len(T_S), 1 / RATE_HZ)[:, None]
        modes = s * s / (s * s + 2 * random.uniform(0.02, 0.1, 4) * modes_hz * s + modes_hz**2)
        self._response = (random.normal(size=(3, 4)) * random.uniform(0.2, 1, 4)) @ modes.T
        self._tones = np.r_[1, random.uniform(0.5, 3), random.uniform(0.05, 0.5, 6)]
        self._flow, self._noise = np.exp(random.uniform(np.log([0.3, 0.05]), np.log([3, 0.7])))
        self._aliased, self._speed_hz = random.choice([0, 2, 8]), random.uniform(30, 55)

    def run(self, speed, imbalance=1):
        """A recording, and when its shaft reaches 95% of the speed."""
        random = self._random
        start_s, wander = random.uniform(1.5, 1.7), np.interp(T_S, np.arange(34) / 2, random.normal(0, 0.002, 34))
        throttle = -np.expm1(-np.maximum(T_S - start_s, 0) / SPIN_UP_S) * np.exp(-2 * np.maximum(T_S - 14, 0))
        share = speed * (random.normal(1, 0.01) + wander) * throttle
        angle = 2 * np.pi * np.cumsum(self._speed_hz * share) / RATE_HZ
        sizes = self._tones * random.lognormal(0, 0.05, 8) * np.r_[imbalance, np.ones(7)]
        tones = sum(size * np.cos(order * angle + order**2) for order, size in enumerate(sizes, 1))
        force = share**2 * (tones + random.normal(0, self._flow, len(T_S)))
        axes = np.fft.irfft(np.fft.rfft(force) * self._response) * random.lognormal(0, 0.04, (3, 1))
        axes += np.outer([1, 0.6, 0.3], self._aliased * share * (np.cos(42 * angle) + np.cos(84 * angle)))
        channels = dict(zip("XYZ", (Channel(T_S, each, "") for each in random.normal(axes, self._noise)), strict=True))
        return Recording(channels), start_s + 3 * SPIN_UP_S


def main():
    delays_s, refused = defaultdict(list), 0
    for stand in map(Stand, seeds(__doc__, 30)):
        runs = {speed: [stand.run(speed)[0] for _ in range(2)] for speed in SPEEDS}
        try:
            detectors = {"all speeds": fit("orders", chain(*runs.values())), "1 alone": fit("orders", runs[1])}
        except InputError:
            refused += 1
            continue
        for speed in SPEEDS:
            for imbalance in IMBALANCES:
                recording, steady_s = stand.run(speed, imbalance)
                for name, detector in detectors.items():
                    first_s = min((each.t_s for each in detect_in(detector, recording).alarms), default=np.inf)
                    delays_s[name, imbalance, speed].append(first_s - steady_s)
    table("Trained at", "Imbalance", *(f"Alarms at {each:g}" for each in SPEEDS), "Median delay (s)")
    for name in detectors:
        for imbalance in IMBALANCES:
            found = np.array([delays_s[name, imbalance, speed] for speed in SPEEDS])
            counts = [f"{count} of {found.shape[1]}" for count in np.isfinite(found).sum(axis=1)]
            row(name, f"× {imbalance}", *counts, f"{np.median(found):.1f}" if imbalance > 1 else "")
    print(f"\nOn {refused} further stands no steady shaft was found, and training was refused.")


if __name__ == "__main__":
    main()

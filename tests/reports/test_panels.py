import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import limphome
from limphome.reports.panels import as_shown, peaks
from limphome.reports.provenance import what_was_run


@given(st.integers(0, 1000), st.integers(1, 5000), st.integers(1, 50))
def test_thinning_keeps_the_ends_the_extremes_and_long_gaps(seed, count, spans):
    random = np.random.default_rng(seed)
    t_s, values = np.cumsum(random.uniform(0.9, 1.1, count)), random.standard_cauchy(count)
    values[count // 4 : count // 2] = np.nan
    kept = peaks(t_s, values, spans)
    assert {0, count - 1} <= set(kept) and len(kept) <= 2 * spans + 2
    assert (np.nanmin(values[kept]), np.nanmax(values[kept])) == (np.nanmin(values), np.nanmax(values))
    assert np.isnan(values[kept]).any() or spans < 12 or count < 8


def test_angles_are_shown_in_degrees_and_shafts_in_rpm():
    assert as_shown("roll_rate_radps", "rad/s") == ("roll_rate", "°/s", pytest.approx(180 / math.pi))
    assert as_shown("port.shaft_radps", "rad/s") == ("port.shaft", "rpm", pytest.approx(9.5493, abs=1e-4))
    assert as_shown("altitude_m", "m") == ("altitude_m", "m", 1)


def test_each_digest_follows_its_own_part_alone(tmp_path):
    def digests(**overrides):
        return {what: digest for what, _, digest in what_was_run(limphome.load_scenario("usv-healthy", overrides))}

    def changed(first, second):
        return {what for what in first if first[what] != second[what]}

    usual, own = digests(), []
    assert changed(usual, digests(seed=7)) == set()
    assert changed(usual, digests(detector="orders")) == {"detector"}
    assert changed(usual, digests(**{"vehicle.hull.mass_kg": 260})) == {"vehicle"}
    for gain in (1, 1, 22):
        (tmp_path / "mine.py").write_text(
            f"class Mine:\n    def step(self, s, h):\n        return {{'heading': {gain}}}\n"
        )
        own.append(digests(controller=f"{tmp_path / 'mine.py'}:Mine"))
    assert (changed(*own[:2]), changed(*own[1:])) == (set(), {"controller"})

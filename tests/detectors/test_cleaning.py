import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.ndimage import median_filter
from scipy.signal import lfilter

import limphome
from limphome import Channel, FaultLabel, InputError, Recording
from limphome.api.cleaning import clean
from limphome.detectors.cleaning.fitting import window_from

T_S = np.arange(1200.0)


def record(seed, **changed):
    random = np.random.default_rng(seed)
    climb = lfilter([1], [1, -0.9], random.normal(size=len(T_S)))
    height = 5000 + 3 * T_S + np.cumsum(climb)
    signals = {
        "height": height,
        "pressure": 900 - height / 30 + random.normal(0, 0.002, len(T_S)),
        "heading": (300 + 0.5 * T_S + random.normal(0, 0.05, len(T_S))) % 360,
        "high": (height > 6800).astype(float),
    }
    return Recording({name: Channel(T_S, changed.get(name, each)) for name, each in signals.items()})


def spoilt(name, where, value):
    values = record(1).channels[name].values.copy()
    values[where] = value
    return record(1, **{name: values})


def errors(cleaning, name):
    return np.abs(cleaning.after.channels[name].values - record(1).channels[name].values)


def found(cleaning):
    return [(each.channel, each.kind, each.start_s, each.end_s) for each in cleaning.anomalies]


@pytest.fixture(scope="module")
def detector():
    return limphome.train("lstm", record(0))


def test_good_data_is_left_alone_even_where_an_angle_wraps(detector):
    cleaning = clean(detector, record(1))
    assert cleaning.anomalies == []
    misses = [each.score for each in cleaning.near_misses if each.channel == "height"]
    assert len(misses) == 5
    assert misses == sorted(misses, reverse=True) and misses[0] < 1


@settings(max_examples=10)
@example(599, 15, (np.nan, "missing"))  # the climb changes within the gap
@given(st.integers(60, 1150), st.integers(4, 25), st.sampled_from([(0, "dropout"), (np.nan, "missing")]))
def test_a_dropout_is_repaired_and_nothing_else_changes(detector, first, length, fault):
    cleaning = clean(detector, spoilt("height", slice(first, first + length), fault[0]))
    assert found(cleaning) == [("height", fault[1], first, first + length - 1)]
    assert not np.delete(errors(cleaning, "height"), slice(first, first + length)).any()
    assert errors(cleaning, "height").max() < 15


def test_a_frozen_value_is_repaired_far_better_than_by_holding_it(detector):
    truth = record(1).channels["height"].values
    cleaning = clean(detector, spoilt("height", slice(500, 510), truth[499]))
    assert found(cleaning) == [("height", "frozen", 500, 509)]
    assert errors(cleaning, "height").sum() < 0.2 * np.abs(truth[500:510] - truth[499]).sum()


@pytest.fixture(scope="module")
def rounded():
    """A smooth signal in whole steps, which often holds, and a detector for it."""
    values = np.round(lfilter([0.2], [1, -1.9, 0.903], np.random.default_rng(0).normal(size=len(T_S)))) + 500
    return values, limphome.train("lstm", Recording({"speed": Channel(T_S, values)}), epochs=1)


def test_in_a_rounded_channel_a_freeze_is_found_by_its_jump(rounded):
    values, detector = rounded
    assert clean(detector, Recording({"speed": Channel(T_S, values)})).anomalies == []
    starts = [at for at in range(50, 1150, 25) if abs(values[at + 12] - values[at - 1]) >= 7]
    assert len(starts) > 2
    for at in starts:
        frozen = np.where((at <= T_S) & (at + 12 > T_S), values[at - 1], values)
        assert [each[1::2] for each in found(clean(detector, Recording({"speed": Channel(T_S, frozen)})))] == [
            ("frozen", at + 11)
        ]


def test_a_spike_that_ends_a_hold_is_not_taken_for_the_end_of_a_freeze(detector):
    values = record(1).channels["height"].values.copy()
    values[500:506], values[506] = values[499], 20_000
    assert errors(clean(detector, record(1, height=values)), "height").max() < 50


def test_a_value_that_rests_against_its_stop_is_not_frozen(detector):
    values = np.minimum(record(1).channels["height"].values - 0.008 * (T_S - 300) ** 2, 6500)
    values = np.minimum(values, np.sort(values)[-20])
    assert clean(detector, Recording({"height": Channel(T_S, values)})).anomalies == []


def test_a_real_change_of_level_is_kept_and_cleaning_goes_on_after_it(detector):
    values = record(1).channels["height"].values + 400 * (T_S >= 300)
    cleaning = clean(detector, record(1, height=np.where(T_S == 320, 9999, values)))
    assert found(cleaning) == [("height", "spike", 320, 320)]
    assert ("height", 300) in [each[:2] for each in cleaning.level_changes]


@pytest.mark.parametrize(("start", "count"), [("padding", 1), ("autoencoder", 1), ("autoencoder", 10)])
def test_bad_first_values_are_repaired(detector, start, count):
    cleaning = clean(detector, spoilt("height", slice(count), 0), start=start)
    assert [each[2:] for each in found(cleaning)] == [(0, count - 1)]
    assert errors(cleaning, "height").max() < 100


@pytest.mark.parametrize("start", ["padding", "autoencoder"])
@pytest.mark.parametrize("at", [1, 7, 1199])
def test_a_spike_near_either_end_is_repaired(detector, start, at):
    assert found(clean(detector, spoilt("height", at, 20_000), start=start)) == [("height", "spike", at, at)]


def test_an_angle_is_repaired_the_short_way_round(detector):
    cleaning = clean(detector, spoilt("heading", slice(115, 125), 170))
    assert np.minimum(errors(cleaning, "heading"), 360 - errors(cleaning, "heading")).max() < 1
    assert cleaning.after.channels["heading"].values.max() < 360


def test_a_flip_that_the_other_channels_deny_is_put_back(detector):
    cleaning = clean(detector, spoilt("high", slice(100, 103), 1))
    assert found(cleaning) == [("high", "flip", 100, 102)]
    assert not errors(cleaning, "high").any()


def test_a_related_channel_makes_a_better_predictor(detector):
    helped, alone = (
        each.settings["parameters"][0] for each in (detector, limphome.train("lstm", record(0).select(["height"])))
    )
    assert list(helped["helpers"]) == ["pressure"]
    assert helped["usual_error"] < 0.6 * alone["usual_error"]


def test_the_window_reaches_as_far_as_the_autocorrelation():
    changes = lfilter([1], [1, -0.95], np.random.default_rng(0).normal(size=200_000))
    assert window_from(changes) == pytest.approx(np.log(0.2) / np.log(0.95), abs=3)


def test_data_at_another_rate_is_refused(detector):
    faster = {name: replace(each, t_s=each.t_s / 10) for name, each in record(1).channels.items()}
    with pytest.raises(InputError, match="at 10 Hz"):
        clean(detector, Recording(faster))


def test_the_command_fills_empty_cells_and_writes_its_findings(detector, limphome_command, tmp_path):
    detector.save(tmp_path / "lstm.detector")
    columns = {name: each.values for name, each in spoilt("height", slice(200, 210), np.nan).channels.items()}
    given = pl.DataFrame({"t_s": T_S} | columns, nan_to_null=True)
    given.write_csv(tmp_path / "flight.csv")
    done = limphome_command("clean", "lstm.detector", "flight.csv", "--out", "out/good.csv", "--json")
    assert json.loads(done.stdout)["replaced"] == 10
    written = pl.read_csv(tmp_path / "out/good.csv")
    assert written.filter(given["height"].is_not_null()).equals(given.drop_nulls())
    assert not written["height"].has_nulls()
    assert pl.read_csv(tmp_path / "out/good-anomalies.csv").row(0)[:5] == ("height", "missing", 200, 209, 10)
    assert (tmp_path / "out/good.png").read_bytes().startswith(b"\x89PNG")


def test_the_repaired_table_differs_only_in_the_repaired_cell(detector, tmp_path):
    heights = spoilt("height", 300, 0).channels["height"].values
    lines = ["Flight 7", "Time,pilot,height"]
    lines += [f"12:{n // 60:02}:{n % 60:02},Zoë,{height:.1f}" for n, height in enumerate(heights)]
    (tmp_path / "flight.csv").write_text("\n".join(lines), encoding="utf-8")
    (anomaly,) = clean(detector, tmp_path / "flight.csv", out=tmp_path / "good.csv").anomalies
    assert anomaly.repaired == round(anomaly.repaired, 1) == pytest.approx(heights[299:302:2].mean(), abs=2)
    lines[302] = f"12:05:00,Zoë,{anomaly.repaired:g}"
    assert (tmp_path / "good.csv").read_text(encoding="utf-8") == "\n".join(lines)


@pytest.mark.parametrize("out", ["x-anomalies.csv", "x.csv"])
def test_the_input_is_never_overwritten(detector, tmp_path, out):
    limphome.write(record(1), tmp_path / "x-anomalies.csv")
    with pytest.raises(InputError, match="never overwritten"):
        clean(detector, tmp_path / "x-anomalies.csv", out=tmp_path / out)
    assert [each.name for each in tmp_path.iterdir()] == ["x-anomalies.csv"]


def test_the_real_spikes_of_an_adsb_track_are_removed(shared_data):
    track = limphome.read(shared_data / "airliner/noisy_landing.json.gz").select(["*altitude"])
    after = clean(limphome.train("lstm", track, epochs=2), track).after
    for name in track.channels:
        before, cleaned = (each.channels[name].values for each in (track, after))
        assert np.abs(before - median_filter(before, 11)).max() > 10_000
        assert np.abs(cleaned - median_filter(cleaned, 11)).max() < 1000


@pytest.mark.parametrize(
    ("name", "first", "value", "late_s"),
    [("height", 300, 0, 0), ("height", 300, 0, 3), ("height", 0, 0, 0), ("high", 100, 1, 0)],
)
def test_a_labelled_fault_is_real_and_is_left_alone(detector, name, first, value, late_s):
    recording = spoilt(name, slice(first, first + 10), value)
    recording.channels["height"].values[900] = 20_000
    cleaning = clean(detector, replace(recording, faults=(FaultLabel("engine", "dead", first + late_s, first + 10),)))
    assert found(cleaning) == [("height", "spike", 900, 900)]
    assert set(cleaning.after.channels[name].values[first : first + 10]) == {value}


def test_no_file_is_replaced_unless_all_can_be_written(detector, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("limphome.reports.cleaning.plot_cleaning", full_disk)
    (tmp_path / "a.csv").write_text("earlier")
    with pytest.raises(OSError, match=r"a\.csv could not be written"):
        clean(detector, record(1), out=tmp_path / "a.csv")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import limphome
from limphome import Channel, InputError, Recording
from limphome.detectors import detect_in, fit, load_detector, samples_for
from limphome.detectors.flight.windows import Windows
from limphome.detectors.methods.ts_mscnn.slices import axial_first
from limphome.health import Condition

NOVELTIES = ["cae-svdd", "svdd", "ae", "lstm-ae"]
CLASSIFIERS = ["ts-mscnn", "cnn", "scnn", "cae-svdd+ts-mscnn"]
SENSOR_WATCHERS = ["mlstm", "convlstm"]
ALL = [*NOVELTIES, *CLASSIFIERS, *SENSOR_WATCHERS, "lstm"]


@pytest.mark.parametrize("method", [*NOVELTIES, *CLASSIFIERS, "lstm"])
def test_a_fault_in_an_unseen_flight_is_found_soon_after_its_onset(trained, flight, method):
    assert detect_in(trained(method), flight(100)).alarms == []
    assert 40 <= detect_in(trained(method), flight(101, "aileron")).alarms[0].t_s < 44


@pytest.mark.parametrize("method", CLASSIFIERS)
@pytest.mark.parametrize("part", ["aileron", "elevator"])
def test_a_classifier_names_the_part(trained, flight, method, part):
    alarms = detect_in(trained(method), flight(102, part)).alarms
    assert [(each.target, each.condition) for each in alarms if each.target != "aircraft"] == [(part, Condition.STUCK)]


@pytest.mark.parametrize("method", SENSOR_WATCHERS)
@pytest.mark.parametrize(
    ("kind", "spoil"),
    [
        ("impulse", lambda since_s: 6.0 * (np.round(since_s * 10) % 10 == 0)),
        ("drift", lambda since_s: 0.1 * since_s),
        ("cut", lambda since_s: np.nan),
    ],
)
def test_the_sensor_and_its_kind_of_fault_are_named(trained, flight, method, kind, spoil):
    healthy = flight(103)
    t_s, values = healthy.channels["airspeed_mps"].t_s, healthy.channels["airspeed_mps"].values
    faulty = Channel(t_s, values + np.where(t_s >= 30, spoil(t_s - 30), 0))
    first = detect_in(trained(method), replace(healthy, channels=healthy.channels | {"airspeed_mps": faulty})).alarms[0]
    assert (first.target, first.kind, first.condition) == ("pitot", kind, Condition.FAILED)
    assert first.t_s >= 30


@pytest.mark.parametrize("method", ALL)
@settings(max_examples=3)
@example(cuts=[144], runs=1)  # these two give a network an odd number of rows
@example(cuts=[72], runs=3)
@given(cuts=st.lists(st.integers(0, 150), max_size=8), runs=st.integers(1, 3))
def test_scores_do_not_depend_on_the_chunks_or_the_batch(trained, flight, method, cuts, runs):
    detector = trained(method)
    batch = np.stack([samples_for(detector, flight(seed, "aileron"))[1][:, 300:450] for seed in range(runs)])
    batch[:, 0, 60] = np.nan
    whole, monitor = detector.start().update(batch[-1:]), detector.start(runs)
    pieces = [monitor.update(each) for each in np.split(batch, sorted(cuts), axis=2)]
    np.testing.assert_array_equal(np.concatenate([each.scores[-1] for each in pieces], axis=1), whole.scores[0])
    alarms = [alarm._replace(run=0) for each in pieces for alarm in each.alarms if alarm.run == runs - 1]
    assert alarms == whole.alarms


def test_saved_detectors_run_without_pytorch(trained, flight, tmp_path):
    limphome.write(flight(104, "elevator"), tmp_path / "flight.parquet")
    files = [str(trained(method).save(tmp_path / f"{method}.detector")) for method in ALL]
    script = (
        "import sys, limphome\n"
        "for file in sys.argv[2:]: print(limphome.detect(file, sys.argv[1]).each[0].summary()['targets'])\n"
        "assert 'torch' not in sys.modules"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "flight.parquet", *files], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    expected = [str(detect_in(trained(method), flight(104, "elevator")).summary()["targets"]) for method in ALL]
    assert done.stdout.splitlines() == expected


def test_the_same_seed_gives_the_same_file(flight, tmp_path):
    flights = [flight(seed) for seed in range(2)]
    files = [
        fit("ae", flights, epochs=1, seed=seed).save(tmp_path / f"{at}.detector") for at, seed in enumerate((5, 5, 6))
    ]
    assert files[0].read_bytes() == files[1].read_bytes() != files[2].read_bytes()
    assert load_detector(files[0]).method == "ae"


def test_the_papers_threshold_is_three_deviations_over_the_mean_of_held_out_scores(flight):
    flights = [flight(seed) for seed in range(4)]
    scores = detect_in(fit("ae", flights, epochs=1, threshold="paper"), flights[0]).scores
    assert scores.mean() + 3 * scores.std() == pytest.approx(1, rel=1e-4)


@pytest.mark.parametrize(
    ("method", "options", "complaint"),
    [
        ("ts-mscnn", {}, "labelled faults"),
        ("cae-svdd", {"window": 500}, "too little unbroken data"),
        ("cae-svdd", {"stride": 0}, "stride"),
        ("svdd", {"threshold": "precision-recall"}, "false-alarms or paper"),
        ("mlstm", {"channels": ["pitch_rad"]}, "watches sensors"),
    ],
)
def test_what_cannot_be_learnt_is_refused(flight, method, options, complaint):
    with pytest.raises(InputError, match=complaint):
        fit(method, [flight(0)], **options)


@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=12), min_size=1, max_size=4), st.integers(2, 5))
def test_windows_are_all_the_runs_of_samples_with_no_hole_within_one_series(holes, length):
    series = [np.where(each, np.nan, 100.0 * at + np.arange(len(each)))[None] for at, each in enumerate(holes)]
    series.append(np.arange(5.0)[None])
    cut = [each[0, at : at + length].tolist() for each in series for at in range(each.shape[1] - length + 1)]
    assert Windows.within(series, length, 1).array()[:, 0].tolist() == [
        each for each in cut if not np.isnan(each).any()
    ]


def test_three_axis_channels_form_their_own_image():
    names = ["airspeed_mps", "acc_z", "acc_x", "acc_y", "roll_rad", "pitch_rad", "max_x"]
    assert axial_first(names) == (["acc_x", "acc_y", "acc_z", "airspeed_mps", "roll_rad", "pitch_rad", "max_x"], 3)


def test_the_convolution_equals_pytorchs():
    import torch

    from limphome.detectors.methods.ts_mscnn.networks import PLANES, Convolution

    layer, image = Convolution(2, 3, 7, 4).eval(), torch.randn(5, 2, 3, 7, generator=torch.Generator().manual_seed(0))
    kernels = layer.depthwise.permute(0, 2, 1).reshape(8, 1, 3, 3)
    spread = torch.conv2d(image, kernels, stride=(1, 2), padding=(0, 1), groups=2)
    mixed = torch.conv2d(spread, layer.pointwise.weight.reshape(PLANES, 8, 1, 1), layer.pointwise.bias)[:, :, 0]
    expected = layer.norm(mixed).relu().transpose(1, 2)
    torch.testing.assert_close(layer(image.flatten(1, 2).transpose(1, 2)), expected)


def test_alfas_roll_command_and_position_are_not_learnt_from(shared_data):
    flights = limphome.read_all(sorted((shared_data / "alfa").glob("*07-30-16-39-00_[13]*")))
    channels = fit("svdd", flights).channels
    assert "pitch_command_rad" in channels
    assert not {"roll_command_rad", "north_m", "throttle_command"} & set(channels)


def test_the_papers_protocol_reaches_table_4_for_a_stuck_aileron(shared_data):
    from limphome.detectors.methods.cae_svdd.paper import by_fault, figures_of, split_windows

    flights = by_fault(limphome.read_all(sorted((shared_data / "alfa").glob("*both_ailerons*"))))
    split = split_windows(flights["left_aileron stuck + right_aileron stuck"], 25, 1, seed=0)
    assert not set(split.learnt.ends) & set(split.test[0].ends)
    assert figures_of("cae-svdd", split, seed=0)["f1"] > 0.9979 - 0.02


def test_a_paper_protocol_needs_its_data(flight):
    with pytest.raises(InputError, match="ALFA"):
        limphome.evaluate("cae-svdd", [Recording(flight(0).channels)], protocol="paper")

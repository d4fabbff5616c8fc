import json
import re

import numpy as np
import polars as pl
import pytest

from limphome.api.detectors import detect, train
from limphome.core.errors import InputError
from limphome.recordings import ReadOptions


def write_run(path, seed, damaged_from_s=np.inf, names=("accel [g]", "rpm")):
    t_s = np.arange(20_000) / 1000
    angle, noise = 2 * np.pi * 30 * t_s, np.random.default_rng(seed).normal(0, 0.3, len(t_s))
    signal = np.where(t_s < damaged_from_s, 0.3, 3) * np.cos(angle) + np.cos(2 * angle) + noise
    path.parent.mkdir(exist_ok=True)
    pl.DataFrame({"time [s]": t_s, names[0]: signal, names[1]: 1800.0}).write_csv(path)
    return path


@pytest.fixture
def healthy(tmp_path):
    for seed in range(2):
        write_run(tmp_path / "healthy" / f"{seed}.csv", seed)
    return tmp_path / "healthy"


def test_train_then_detect(limphome_command, healthy, tmp_path):
    trained = limphome_command("train", "orders", healthy, "--out", "rig.detector", "--json")
    assert json.loads(trained.stdout)["channels"] == ["accel", "rpm"]

    broken = write_run(tmp_path / "broken.csv", 9, damaged_from_s=12)
    done = limphome_command("detect", "rig.detector", broken, "--start", 5, "--out", "found", "--json")
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["samples"]) == (0, 15_000)
    (alarm,) = summary["alarms"]
    assert alarm["target"] == "propeller" and 12 < alarm["t_s"] < 13
    assert (tmp_path / "found" / "detection.png").read_bytes().startswith(b"\x89PNG")
    scores = pl.read_parquet(tmp_path / "found" / "scores.parquet")
    assert scores.filter(pl.col("score") > 1)["t_s"][0] == pytest.approx(alarm["t_s"])

    refused = limphome_command("detect", broken, broken)
    assert refused.returncode == 2 and "not a detector file" in refused.stderr


def test_chosen_channels_stand_in_for_the_detectors(healthy, tmp_path):
    detector = train("orders", healthy)
    other = write_run(tmp_path / "other.csv", 9, 12, ("ch1 [g]", "speed [rpm]"))
    with pytest.raises(InputError, match="no channel 'accel'"):
        detect(detector, other)
    assert len(detect(detector, other, reading=ReadOptions(channels=("ch1", "speed"))).summary()["alarms"]) == 1


def test_data_that_tells_nothing_is_not_called_healthy(healthy):
    with pytest.raises(InputError, match="Nothing could be judged"):
        detect(train("orders", healthy), healthy / "0.csv", reading=ReadOptions(end_s=0.2))


def test_a_recording_that_is_not_judged_exits_with_2_and_still_gives_its_results(limphome_command, healthy, tmp_path):
    train("orders", healthy, out=tmp_path / "rig.detector")
    table = pl.read_csv(healthy / "0.csv")
    table.with_columns(rpm=pl.lit(2400)).write_csv(tmp_path / "fast.csv")
    table.with_columns(pl.when(pl.col("time [s]") < 15).then("accel [g]").otherwise(0)).write_csv(tmp_path / "cut.csv")

    done = limphome_command("detect", "rig.detector", "fast.csv", "--json")
    assert done.returncode == 2 and "shaft speed was far" in json.loads(done.stdout)["unjudged_parts"][0]
    assert pl.read_parquet(tmp_path / "results/fast/scores.parquet")["not_judged"].null_count() == 0

    done = limphome_command("detect", "rig.detector", healthy / "1.csv", "cut.csv")
    good, cut = (line for line in done.stdout.splitlines() if " propeller " in line)
    assert done.returncode == 2 and "no alarm" in good
    assert re.search(r"not judged +2\d%, mostly as a signal was missing, flat", cut)


def test_mistaken_arguments_are_named(healthy):
    with pytest.raises(InputError, match=r"usv-3m\.orders"):
        detect("orders", healthy)
    with pytest.raises(InputError, match="takes no other data"):
        train("orders", ["usv-healthy", healthy])
    with pytest.raises(InputError, match="is the data to train on"):
        train("orders", healthy / "0.csv", out=healthy / "0.csv")


def test_a_rerun_leaves_no_plot_of_the_run_before(healthy, tmp_path):
    detector = train("orders", healthy)
    detect(detector, healthy, out=tmp_path / "out")
    detect(detector, healthy / "0.csv", out=tmp_path / "out")
    assert [each.name for each in (tmp_path / "out").glob("*.png")] == ["detection.png"]
    assert len(list((tmp_path / "out/earlier/1").glob("*.png"))) == 2
    with pytest.raises(NotADirectoryError, match="name of a folder"):
        detect(detector, healthy, out=healthy / "0.csv")


def test_a_detector_for_other_data_says_all_that_it_lacks(healthy):
    with pytest.raises(InputError, match=r"'port\.vibration_mps2' \(nor .*simulated vehicle\. Train one"):
        detect("usv-3m.orders", healthy)


def test_a_detector_trained_on_logs_names_a_stuck_aileron(limphome_command, shared_data):
    logs = shared_data / "logs/sitl"
    limphome_command("train", "residual", logs / "healthy.BIN", logs / "healthy.tlog")
    lines = limphome_command("detect", "residual.detector", logs / "stuck_aileron.BIN").stdout.splitlines()
    assert any("suspect at" in line for line in lines if " ailerons " in line)
    assert any("no alarm" in line for line in lines if " rudder " in line)

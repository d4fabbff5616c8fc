import json

import numpy as np
import polars as pl
import pytest


@pytest.fixture
def flights(tmp_path):
    """Three logs, of which the last has an upset at 60 s."""
    random, t_s = np.random.default_rng(1), np.arange(400) / 5
    for name, upset in (("a", 0), ("b", 0), ("c $x$", 1)):
        columns = {each: random.normal(0, 0.01, 400) for each in ("roll_command_rad", "roll_rad", "pitch_command_rad")}
        pitch = random.normal(0, 0.01, 400) + upset * (t_s >= 60)
        pl.DataFrame({"t_s": t_s, **columns, "pitch_rad": pitch}).write_csv(tmp_path / f"{name}.csv")
    (tmp_path / "list.csv").write_text(
        "file,fault,onset\na.csv,healthy,\nb.csv,healthy,\nc $x$.csv,elevator:stuck,59\n"
    )
    return "list.csv"


def test_evaluate_prints_json_and_keeps_earlier_results(limphome_command, flights, tmp_path):
    text = limphome_command("evaluate", "rls", flights, "--out", "out")
    assert "3 of 3" in text.stdout
    assert 'Always "normal"' in text.stdout
    summary = json.loads(limphome_command("evaluate", "rls", flights, "--out", "out", "--json").stdout)
    assert (summary["flights_right"], summary["mean_delay_s"]) == (3, pytest.approx(1))
    assert (tmp_path / "out" / "evaluation.png").read_bytes().startswith(b"\x89PNG")
    assert len(pl.read_parquet(tmp_path / "out" / "earlier" / "1" / "scores.parquet")) == 1200


def test_a_slip_in_the_method_exits_with_2(limphome_command, flights):
    done = limphome_command("evaluate", "rsl", flights)
    assert (done.returncode, "Did you mean 'rls'" in done.stderr) == (2, True)

import json
import re

import polars as pl

SHORT = ("--set", "detector=orders", "--set", "route.waypoints_m=[[0, 0], [60, 0]]")


def test_run_prints_json_and_writes_a_page_that_needs_nothing_else(limphome_command, tmp_path):
    done = limphome_command(
        "run", "usv-port-propeller", *SHORT, "--set", "description=<b>$x^$</b>", "--json", "--out", "out"
    )
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["passed"]) == (0, True)
    assert "Warning" not in done.stderr
    assert list(summary["variants"]) == ["healthy", "unaided", "aided", "oracle"]
    assert json.loads((tmp_path / "out/scores.json").read_text())["variants"] == summary["variants"]
    trace = pl.read_parquet(tmp_path / "out/trace.parquet")
    assert trace.filter(variant="aided")["t_s"].max() == summary["variants"]["aided"]["time_s"]
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert page.index("PASSED") < page.index("<h2>Track")
    assert re.findall("<h2>(.*)</h2>", page)[1:6] == ["Track", "The fault", "Detection", "Vibration", "Errors"]
    assert "<b>" not in page
    assert not re.search("https?://", page)


def test_a_failed_requirement_exits_with_1_and_earlier_results_are_kept(limphome_command, tmp_path):
    earlier = tmp_path / "results/usv-healthy/scores.json"
    earlier.parent.mkdir(parents=True)
    earlier.write_text("precious")
    done = limphome_command(
        "run", "usv-healthy", "--set", "duration_s=5", "--set", "variants=[aided]", "--set", "detector=none"
    )
    assert done.returncode == 1
    assert "FAIL  completed = no" in done.stdout
    assert (earlier.parent / "earlier/1/scores.json").read_text() == "precious"


def test_bad_input_exits_with_2_and_no_traceback(limphome_command):
    done = limphome_command("run", "usv-healthy", "--set", "detector=order")
    assert (done.returncode, done.stdout) == (2, "")
    assert "Did you mean 'orders'?" in done.stderr
    assert "Traceback" not in done.stderr


def test_new_copies_with_comments_and_never_overwrites(limphome_command, tmp_path):
    assert limphome_command("new", "boat.toml", "--from", "otter").returncode == 0
    assert limphome_command("new", "boat.toml", "--from", "usv-3m").returncode == 2
    assert "# Published figures are from T. I. Fossen" in (tmp_path / "boat.toml").read_text(encoding="utf-8")


def test_list_shows_what_each_part_can_suffer(limphome_command):
    listed = json.loads(limphome_command("list", "--json").stdout)
    assert "runaway" in listed["vehicles"]["usv-3m"]["parts"]["bow"]
    assert {"usv-runaway", "orders"} <= listed["scenarios"].keys() | listed["methods"].keys()


def test_a_controllers_prints_stay_out_of_the_json_and_its_own_commands_are_plotted(limphome_command, tmp_path):
    step = "def step(self, signals, health):\n        print('debug')\n        return {'port': 50, 'starboard': 50}"
    (tmp_path / "mine.py").write_text(f"class Mine:\n    {step}\n")
    settings = ["controller=mine:Mine", "faults=[]", "duration_s=3", "variants=[aided]", "detector=none"]
    done = limphome_command("run", "otter-propeller", "--json", "--out=out", *(f"--set={each}" for each in settings))
    assert json.loads(done.stdout)["variants"]["aided"]["time_s"] == 3
    assert "debug" in done.stderr
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert re.findall("<h2>(.*)</h2>", page)[1:-2] == ["Track", "Errors", "Heading and speed", "Actuators"]


def test_running_a_network_leaves_no_telemetry_in_the_users_home(limphome_command, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("ORT_DISABLE_TELEMETRY", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    done = limphome_command("run", "usv-healthy", "--set=detector=lstm-ae", "--set=duration_s=2", "--set=require=")
    assert done.returncode == 0
    assert list(tmp_path.glob("home/**/.onnxruntime")) == []

import json

import pytest


@pytest.fixture
def table(tmp_path):
    rows = [f"{n / 10};{n};{'icing' if n >= 80 else ''}\n".replace(".", ",") for n in [*range(40), *range(60, 101)]]
    (tmp_path / "run.csv").write_text("Time (s);_$speed$ (m/s);fault\n" + "".join(rows))
    return "run.csv"


def test_inspect_reports_channels_gaps_and_faults_and_plots_them(limphome_command, table, tmp_path):
    done = limphome_command("inspect", table, "--json", "--out", "look")
    summary = json.loads(done.stdout)
    channel = summary["channels"]["_$speed$"]
    assert summary["duration_s"] == 10
    assert (channel["unit"], channel["samples"], channel["rate_hz"]) == ("m/s", 81, 10)
    assert channel["first_gaps_s"] == [[3.9, 6.0]]
    assert summary["faults"] == [{"target": "", "kind": "icing", "onset_s": 8.0, "end_s": None}]
    assert (tmp_path / "look" / "overview.png").read_bytes().startswith(b"\x89PNG")


def test_convert_takes_the_reading_options(limphome_command, table):
    options = ("--start", 6, "--channels", "*speed*", "--units", "_$speed$=kt")
    assert limphome_command("convert", table, "run.parquet", *options).returncode == 0
    text = limphome_command("inspect", "run.parquet").stdout
    assert "4.00 s" in text and " kt " in text and "icing from 8.00 s" in text
    assert "2 recordings" in limphome_command("inspect", ".").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("inspect", "run.csv", "--channels", "sped"), "no channel 'sped'"),
        (("inspect",), "Missing argument"),
        (("inspect", "ran.csv"), "Did you mean 'run.csv'"),
        (("convert", "run.csv", "run.xyz"), "must end in .parquet"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(limphome_command, table, arguments, cause):
    done = limphome_command(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr and "Traceback" not in done.stderr


def test_a_flood_of_messages_does_not_hide_those_before_a_crash(limphome_command, shared_data):
    shown = limphome_command("inspect", shared_data / "logs/ardupilot_loganalyzer/mechanical_fail.log").stdout
    assert shown.index("ERR fence failsafe") < shown.index("SYMPTOM") < shown.index("ERR crash check")
    assert shown.count("Mode RTL") < 5

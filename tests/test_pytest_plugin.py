import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def project(tmp_path):
    """The example project, outside the checkout."""
    return shutil.copytree(Path(__file__).parents[1] / "examples" / "controller-tests", tmp_path / "project")


def pytest_in(folder, *options):
    return subprocess.run([sys.executable, "-m", "pytest", "-q", *options], cwd=folder, capture_output=True, text=True)


def test_the_example_project_passes_under_xdist_with_junit_output(project):
    (project / "pyproject.toml").write_text("[project]\nname = 'not-a-scenario'\n")
    assert "4 passed" in pytest_in(project, "-n", "2", "--junitxml=junit.xml").stdout
    assert 'property name="cross_track_rms_m"' in (project / "junit.xml").read_text()


def test_detuning_the_controller_turns_it_red_and_says_why(project):
    source = project / "controllers.py"
    source.write_text(source.read_text().replace("Kp=4.0", "Kp=0.02"))
    done = pytest_in(project, "boat_loses_bow.toml")
    assert done.returncode == 1
    for words in ("FAIL  cross_track_rms_m", "required: at most 0.6", "Seed: 1", "Repeat: limphome run", "report.html"):
        assert words in done.stdout
    assert list(project.glob("results/pytest/*/report.html"))


def test_a_pinned_score_that_moves_is_shown_as_a_diff(project):
    assert pytest_in(project, "boat_loses_bow.toml", "--limphome-update").returncode == 0
    path = project / "boat_loses_bow.baseline.json"
    baseline = json.loads(path.read_text())
    baseline["scores"]["aided"]["time_s"] *= 1.2
    baseline["scores"]["aided"]["energy_wh"] *= 1.02
    path.write_text(json.dumps(baseline))
    shown = pytest_in(project, "boat_loses_bow.toml").stdout
    assert "- aided.time_s" in shown
    assert "+ aided.time_s" in shown
    assert "aided.energy_wh" not in shown


def test_the_plugin_loads_nothing_heavy():
    check = "import sys, limphome.pytest_plugin; sys.exit(len({'numpy', 'pydantic', 'numba'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_a_scenario_with_a_mistake_fails_and_is_not_dropped(project):
    text = (project / "boat_loses_bow.toml").read_text()
    (project / "typo.toml").write_text(text.replace("[route]", "[rout]"))
    (project / "wide.toml").write_text(text, encoding="utf-16")
    (project / "results" / "search").mkdir(parents=True)
    (project / "results" / "search" / "worst.toml").write_text(text)
    shown = pytest_in(project.parent, "-k", "typo or wide or worst").stdout
    assert "2 failed, 4 deselected" in shown
    assert "Did you mean 'route'" in shown


def test_each_call_has_its_own_baseline_and_an_emptied_one_fails(tmp_path):
    (tmp_path / "test_two.py").write_text(
        "def test_it(run_scenario):\n"
        "    for duration_s in (2, 4):\n"
        "        brief = {'duration_s': duration_s, 'detector': 'none'}\n"
        "        run_scenario('usv-healthy', brief, check=False, baseline=True)\n"
    )
    assert pytest_in(tmp_path, "--limphome-update").returncode == 0
    (tmp_path / "baselines" / "test_two.py_test_it.2.json").write_text("{}")
    shown = pytest_in(tmp_path).stdout
    assert "differ from test_two.py_test_it.2.json" in shown
    assert "+ aided, which has no pinned scores" in shown


def test_another_tools_file_is_not_collected_and_its_code_is_not_run(tmp_path):
    (tmp_path / "plugin.py").write_text("open('ran', 'w')")
    (tmp_path / "test_fleet.toml").write_text('vehicle = "van"\ncontroller = "plugin:X"\n[route]\nto = "depot"\n')
    assert pytest_in(tmp_path).returncode == pytest.ExitCode.NO_TESTS_COLLECTED
    assert not (tmp_path / "ran").exists()

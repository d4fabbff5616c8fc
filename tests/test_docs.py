"""The manual's links lead somewhere, and its examples work in a folder that has the files that they name."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import typer

import limphome
from limphome.cli import app
from limphome.dynamics.faults import KEYS_OF_KIND
from limphome.scenarios.score_table import SCORES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ON_REAL_DATA = ("crash.md", "evaluation.md", "logs.md", "methods.md")
NOT_RUN = ("ardupilot.md", "rig.md", "fitting.md")  # they need a binary, a port or trials, which other tests supply
MUST_SUCCEED = ("README.md", "walkthrough.md")  # elsewhere an example may show a requirement failing
# Other tests run smaller forms of these.
TOO_SLOW = r"train (lstm-ae|cae-svdd|ts-mscnn)|--protocol paper|real-propeller|fmea \S+( --pairs)?$"
LACKS_ITS_FILES = "runs.csv|results/before|--end 300"


def blocks(page, language=r"\w+"):
    return re.findall(rf"^ *```({language})\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def commands(block):
    lines = [shlex.split(line, comments=True) for line in block.replace("\\\n", "").splitlines()]
    return [[word for word in words[1:] if word != "&"] for words in lines if words[:1] == ["limphome"]]


def by_name(page):
    return page.name


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=by_name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], target


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name}" not in readme] == []


def test_pages_that_the_code_names_exist():
    sources = [*ROOT.glob("limphome/**/*.py"), *ROOT.glob("benchmarks/*.py"), *ROOT.glob("examples/**/*.toml")]
    named = {page for path in sources for page in re.findall(r"docs/[\w-]+\.md", path.read_text(encoding="utf-8"))}
    assert named and [page for page in named if not (ROOT / page).exists()] == []


def test_every_public_name_score_and_fault_is_in_the_manual():
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert [name for name in (*limphome.__all__, *SCORES, *KEYS_OF_KIND) if f"`{name}`" not in manual] == []


def test_every_command_has_options_that_exist():
    every = [words for page in PAGES for _, block in blocks(page, "sh") for words in commands(block)]
    for words in every:
        command, rest = typer.main.get_command(app), list(words)
        while hasattr(command, "commands"):
            command = command.commands[rest.pop(0)]
        assert command.make_context("limphome", rest).args == [], words


def test_the_example_scenarios_load():
    paths = [
        path
        for path in sorted(ROOT.glob("examples/*/*.toml"))
        if "\n[hull]" not in path.read_text(encoding="utf-8") and path.parent.name != "fit"
    ]
    assert [limphome.load_scenario(path).name for path in paths] == [path.stem for path in paths] != []


def lay_out_own_files(folder):
    boat = limphome.run("usv-healthy", {"variants": ["healthy"], "detector": "orders", "duration_s": 60})
    boat.vibration.write_parquet(folder / "trial.parquet")
    random, t_s = np.random.default_rng(0), np.arange(30_000) / 1000
    (folder / "recordings" / "healthy").mkdir(parents=True)
    for name in ("recordings/healthy/bench.csv", "recordings/today.csv"):
        shaking = np.sin(2 * np.pi * 40 * t_s) + 0.2 * random.standard_normal(len(t_s))
        pl.DataFrame({"t": t_s, "X": shaking, "rpm": 2400 + random.standard_normal(len(t_s))}).write_csv(folder / name)
    for name in ("good-flight.csv", "flight.csv"):
        pl.DataFrame({"t_s": range(300), "fuel": random.normal(np.sin(np.arange(300) / 20), 0.01)}).write_csv(
            folder / name
        )


def lay_out_real_files(folder, shared_data):
    sitl, flights = shared_data / "logs" / "sitl", sorted((shared_data / "alfa").iterdir())
    for name in ("crash.BIN", "flight.bin"):
        shutil.copy(sitl / "engine_cut.BIN", folder / name)
    for name in ("healthy", "my-flights"):
        shutil.copytree(sitl, folder / name, ignore=lambda _, names: [each for each in names if "healthy" not in each])
    for flight in flights[::3]:
        for parent in (folder, folder.parent / "shared" / "data"):
            shutil.copytree(flight, parent / "alfa" / flight.name)


@pytest.mark.parametrize(
    "page", [each for each in PAGES if blocks(each, "sh|python") and each.name not in NOT_RUN], ids=by_name
)
def test_examples_run(page, tmp_path, monkeypatch, request):
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", [*sys.path])
    lay_out_own_files(folder)
    if page.name in ON_REAL_DATA:
        lay_out_real_files(folder, request.getfixturevalue("shared_data"))
    names = {"limphome": limphome, "samples": np.zeros((1, 2, 100), np.float32)}
    for language, block in blocks(page, "sh|python|toml"):
        if saved_as := re.match(r"# ([\w-]+\.(py|toml))", block):
            Path(saved_as[1]).write_text(block, encoding="utf-8")
        elif language == "python":
            exec(block, names)
        for words in commands(block) if language == "sh" else ():
            has_its_log = page.name in ON_REAL_DATA or "crash.BIN" not in words
            if has_its_log and not re.search(f"{TOO_SLOW}|{LACKS_ITS_FILES}", " ".join(words)):
                assert run_briefly(words) in ((0,) if page.name in MUST_SUCCEED else (0, 1)), words
        if block.startswith("pytest\n"):
            subprocess.run([sys.executable, "-m", "pytest", "-q"], check=True)


def run_briefly(words):
    """The exit status of the command, with few runs."""
    if "--runs" in words:
        words[words.index("--runs") + 1] = "2" if words[0] == "fmea" else "16"
    if words[0] == "fmea" and "--part" not in words:
        words += ["--part", "gyro"]
    return app(words, standalone_mode=False) or 0

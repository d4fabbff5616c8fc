"""The pytest plugin: scenario files are tests, and the `run_scenario` fixture runs any scenario.

It imports nothing heavy until a scenario runs, so other test suites do not pay for it.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import pytest

import limphome
from limphome.simulation.recognition import is_plainly_a_scenario


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("limphome")
    group.addoption("--limphome-update", action="store_true", help="pin each scenario's scores as its baseline")
    group.addoption("--limphome-out", default="results/pytest", help="the folder for the reports of failed scenarios")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """A scenario file. One that `search` left in a results folder must be asked for."""
    if file_path.suffix != ".toml" or not is_plainly_a_scenario(file_path):
        return None
    folders = takewhile(lambda folder: not parent.session.isinitpath(folder), [file_path, *file_path.parents])
    if any(folder.name == "results" for folder in folders):
        return None
    return ScenarioFile.from_parent(parent, path=file_path)


class ScenarioFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield ScenarioItem.from_parent(self, name=self.path.stem)


class ScenarioItem(pytest.Item):
    def runtest(self) -> None:
        _run_and_judge(self, self.path, {}, self.path.with_suffix(".baseline.json"), is_baseline_needed=False)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        is_explained = isinstance(excinfo.value, limphome.InputError | OSError)
        return str(excinfo.value) if is_explained else super().repr_failure(excinfo)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"scenario {self.name}"


@pytest.fixture
def run_scenario(request: pytest.FixtureRequest) -> Callable[..., Any]:
    """`run_scenario(scenario, overrides=None, *, check=True, baseline=False)` returns the Result.

    It fails the test if a requirement is not met, unless `check` is off. A path counts from the test's folder.
    With `baseline`, the scores are also held to `baselines/TEST.json` there, or a second call's to `TEST.2.json`.
    """
    folder, item = request.path.parent, request.node
    name = _file_name(f"{request.path.name}::{item.nodeid.partition('::')[2]}")
    baselines = (folder / "baselines" / (f"{name}.{call}.json" if call > 1 else f"{name}.json") for call in count(1))

    def run(
        scenario: Any, overrides: Mapping[str, Any] | None = None, *, check: bool = True, baseline: bool = False
    ) -> Any:
        __tracebackhide__ = True
        scenario = folder / scenario if isinstance(scenario, str | Path) and (folder / scenario).is_file() else scenario
        try:
            if not check and not baseline:
                return limphome.run(scenario, overrides)
            pinned = next(baselines) if baseline else None
            return _run_and_judge(item, scenario, overrides, pinned, is_baseline_needed=True, check=check)
        except limphome.InputError as error:
            raise error.with_traceback(None) from None  # the message says it all, and our frames would bury it

    return run


def _run_and_judge(
    item: pytest.Item,
    scenario: Any,
    overrides: Mapping[str, Any] | None,
    baseline: Path | None,
    is_baseline_needed: bool,
    check: bool = True,
) -> Any:
    from limphome.api.scenarios import write_results
    from limphome.reports.tables import verdict_lines
    from limphome.reports.timeline import events
    from limphome.studies import baselines

    result = limphome.run(scenario, overrides)
    scores = result.scores[result.scenario.judged_variant]
    item.user_properties += [(name, scores.get(name)) for name in result.scenario.score_names]
    complaints = verdict_lines(result) if (check and not result.passed) or scores["error"] else []
    if baseline and item.config.getoption("limphome_update"):
        if not complaints:
            baselines.pin(result, baseline)
    elif baseline and (baseline.exists() or is_baseline_needed):
        complaints += baselines.differences(result, baseline)
    if complaints:
        folder = item.config.invocation_params.dir / item.config.getoption("limphome_out") / _file_name(item.nodeid)
        write_results(result, folder, baseline)
        closing = [
            f"Seed: {result.scenario.seed}",
            f"Repeat: {result.scenario.command()}",
            f"Report: {folder / 'report.html'}",
        ]
        pytest.fail("\n".join([*complaints, "", *events(result), "", *closing]), pytrace=False)
    return result


def _file_name(node_id: str) -> str:
    return re.sub(r"[^\w.=+-]+", "_", node_id).strip("_")

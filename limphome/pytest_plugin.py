"""The pytest plugin: scenario files are tests, and the `run_scenario` fixture runs any scenario.

It imports nothing heavy until a scenario runs, so other test suites do not pay for it.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pytest

import limphome

_LOOKS_LIKE_A_SCENARIO = re.compile(rb"^(\xef\xbb\xbf)?\s*(vehicle\s*=|\[route\])", re.MULTILINE)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("limphome")
    group.addoption("--limphome-update", action="store_true", help="pin each scenario's scores as its baseline")
    group.addoption("--limphome-out", default="results/pytest", help="the folder for the reports of failed scenarios")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """A TOML file with a vehicle and a route. One that `search` left in a results folder must be asked for."""
    if file_path.suffix != ".toml" or len(_LOOKS_LIKE_A_SCENARIO.findall(file_path.read_bytes())) < (
        1 if file_path.name.startswith("test_") else 2
    ):
        return None
    is_a_result = (parent.config.invocation_params.dir / "results") in file_path.parents
    return (
        None
        if is_a_result and not parent.session.isinitpath(file_path)
        else ScenarioFile.from_parent(parent, path=file_path)
    )


class ScenarioFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield ScenarioItem.from_parent(self, name=self.path.stem)


class ScenarioItem(pytest.Item):
    def runtest(self) -> None:
        _run_and_judge(self, self.path, {}, self.path.with_suffix(".baseline.json"), is_baseline_needed=False)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        return str(excinfo.value) if isinstance(excinfo.value, limphome.InputError) else super().repr_failure(excinfo)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"scenario {self.name}"


@pytest.fixture
def run_scenario(request: pytest.FixtureRequest) -> Callable[..., Any]:
    """`run_scenario(scenario, overrides=None, *, check=True, baseline=False)` returns the Result.

    It fails the test if a requirement is not met, unless `check` is off. A path counts from the test's folder.
    With `baseline`, the scores are also held to `baselines/TEST.json` there.
    """

    def run(
        scenario: Any, overrides: Mapping[str, Any] | None = None, *, check: bool = True, baseline: bool = False
    ) -> Any:
        __tracebackhide__ = True
        folder, item = request.path.parent, request.node
        scenario = folder / scenario if isinstance(scenario, str | Path) and (folder / scenario).is_file() else scenario
        if not check and not baseline:
            return limphome.run(scenario, overrides)
        pinned = folder / "baselines" / f"{_file_name(item.nodeid.rpartition('/')[2])}.json" if baseline else None
        return _run_and_judge(item, scenario, overrides, pinned, is_baseline_needed=True, check=check)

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
    from limphome.scenarios import baselines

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
        write_results(result, folder)
        closing = [
            f"Seed: {result.scenario.seed}",
            f"Repeat: {result.scenario.command()}",
            f"Report: {folder / 'report.html'}",
        ]
        pytest.fail("\n".join([*complaints, "", *closing]), pytrace=False)
    return result


def _file_name(node_id: str) -> str:
    return re.sub(r"[^\w.=+-]+", "_", node_id).strip("_")

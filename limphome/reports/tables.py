"""A result in words and rows, for the terminal and the report alike."""

from collections.abc import Mapping
from typing import Any

from limphome.scenarios.score_table import RIG_SCORES, SCORES
from limphome.simulation.result import Result
from limphome.simulation.verdicts import Verdict


def show(score: str, value: Any) -> str:
    if value is None:
        return "-"
    return ("yes" if value else "no") if isinstance(value, bool) else format(value, SCORES[score].format)


def score_rows(scores: Mapping[str, Mapping[str, Any]]) -> list[list[str]]:
    """A row a score and a column a variant, less the rows that say nothing."""
    rows = []
    for name, (label, *_) in SCORES.items():
        values = [each.get(name) for each in scores.values()]
        is_zero_news = name in ("completed", "false_alarms", *RIG_SCORES) and values != [None] * len(values)
        if any(values) or is_zero_news:
            rows.append([label, *(show(name, value) for value in values)])
    return rows


def headline(result: Result) -> str:
    verdicts, variant = result.verdicts, result.scenario.judged_variant
    if failed := [name for name, scores in result.scores.items() if scores.get("error")]:
        return f"FAILED: the {failed[0]} run ended in an error."
    if result.judgement.objections:
        return f"FAILED: the {variant} run did not test what the scenario asks."
    if not result.scenario.require and verdicts:
        return f"FAILED: the {verdicts[0].variant} run crashed."
    if not verdicts:
        return "No requirements were set."
    met = sum(verdict.passed for verdict in verdicts)
    return f"{'PASSED' if result.passed else 'FAILED'}: the {variant} run met {met} of {len(verdicts)} requirements."


def shown_value(result: Result, verdict: Verdict) -> str:
    elsewhere = f" in the {verdict.variant} run" * (verdict.variant != result.scenario.judged_variant)
    return show(verdict.score, verdict.value) + elsewhere


def first_broken(result: Result, verdict: Verdict) -> str:
    return f"first broken {result.breaches[verdict.score]}" if verdict.score in result.breaches else ""


def verdict_lines(result: Result) -> list[str]:
    lines = [
        f"  {'ok  ' if each.passed else 'FAIL'}  {each.score} = {shown_value(result, each)} (required: {each.required})"
        + (f", {breach}" if (breach := first_broken(result, each)) else "")
        for each in result.verdicts
    ]
    lines += [f"  FAIL  {each}" for each in result.judgement.objections.values()]
    return [headline(result), *lines, *(f"  note  {each}" for each in result.caveats), *errors(result)]


def errors(result: Result) -> list[str]:
    """The first error in the user's own code, with its traceback."""
    return [scores["error"] for scores in result.scores.values() if scores.get("error")][:1]


def sweep_headline(summary: Mapping[str, Any]) -> str:
    passed, runs, (low, high) = summary["passed_runs"], summary["runs"], summary["pass_rate_interval"]
    errors = f" {summary['failed_to_run']} ended in an error." if summary["failed_to_run"] else ""
    return f"{passed} of {runs} runs passed: {passed / runs:.1%} (95% interval: {low:.1%} to {high:.1%}).{errors}"


def sweep_lines(summary: Mapping[str, Any]) -> list[str]:
    unmet = [f"  FAIL  {name}, in {runs}" for name, runs in summary["unmet"].items() if runs]
    notes = [f"  note  {summary['harmed_runs']} went better unaided than aided"] * bool(summary["harmed_runs"])
    notes += [f"  note  left out {each}" for each in summary["left_out"]]
    return [sweep_headline(summary), *unmet, *notes, *filter(None, [summary["first_error"]])]

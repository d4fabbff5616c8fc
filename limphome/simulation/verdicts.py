"""Whether a run passes. `run`, the studies and pytest all ask `judge`."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from limphome.scenarios.requirements import Requirement
from limphome.scenarios.scenario import Scenario

Scores = Mapping[str, Any]

ALSO_WHEN_HEALTHY = ("false_alarms", "crashed")
LESS_IF_CUT_SHORT = (
    "time_s",
    "energy_wh",
    "cross_track_rms_m",
    "cross_track_max_m",
    "heading_rms_deg",
    "station_rms_m",
    "station_max_m",
    "height_rms_m",
    "airspeed_rms_mps",
)
NO_CRASH = Requirement(equals=False)


class Verdict(NamedTuple):
    """On one requirement. `variant` is the run that gave the value."""

    score: str
    required: str
    value: float | None
    passed: bool
    variant: str


class Judgement(NamedTuple):
    """`objections` say, by name, why a run cannot pass whatever its scores are."""

    verdicts: list[Verdict]
    objections: dict[str, str]
    has_error: bool

    @property
    def unmet(self) -> list[str]:
        return [each.score for each in self.verdicts if not each.passed] + list(self.objections)

    @property
    def passed(self) -> bool:
        return not self.has_error and not self.unmet


def judge(scenario: Scenario, scores: Mapping[str, Scores], variant: str) -> Judgement:
    """One variant, given the scores of all that were run. The aided one also answers for the healthy one."""
    judged = [variant, *(["healthy"] if variant == "aided" and "healthy" in scores else [])]
    verdicts = []
    for name, wanted in ({"crashed": NO_CRASH} | scenario.require).items():
        forbids = name in ALSO_WHEN_HEALTHY and (wanted.equals is False or wanted.max is not None)
        own = [_verdict(name, wanted, scores[each], each) for each in (judged if forbids else judged[:1])]
        verdict = next((each for each in own if not each.passed), own[0])
        if name in scenario.require or not verdict.passed:
            verdicts.append(verdict)
    verdicts.sort(key=lambda each: [*scenario.require, "crashed"].index(each.score))
    objections = {} if scores[variant].get("error") else dict(_objections(scenario, scores[variant]))
    return Judgement(verdicts, objections, any(scores[each].get("error") for each in judged))


def deciding_variants(scenario: Scenario) -> list[str]:
    """The fewest of its variants that give its verdict on false alarms."""
    can_differ = scenario.faults and scenario.detector and scenario.judged_variant == "aided"
    needs_healthy = can_differ and "false_alarms" in scenario.require and "healthy" in scenario.variants
    return ["healthy"] * bool(needs_healthy) + [scenario.judged_variant]


def caveats_on(scenario: Scenario, scores: Scores) -> Iterator[str]:
    """How the judged run tested less than its scenario seems to."""
    end_s = scores["time_s"]
    if scores["interrupted"] and not scenario.require:
        yield f"The run was interrupted at {end_s:g} s."
    if scores["dormant_s"] is None:
        return
    if scores["detection_delay_s"] is None and scores["dormant_s"] >= end_s - scenario.first_onset_s - scenario.dt_s:
        yield "The fault stayed dormant: the faulty part was never asked for anything that would show it."
    for fault in scenario.faults:
        if fault.at_s < end_s < fault.at_s + fault.ramp_s:
            share = (end_s - fault.at_s) / fault.ramp_s
            yield f"The fault of '{fault.target}' had reached only {share:.0%} of its size when the run ended."


def _verdict(name: str, wanted: Requirement, scores: Scores, variant: str) -> Verdict:
    if name in LESS_IF_CUT_SHORT and wanted.max is not None and scores["ended_early"]:
        return Verdict(name, f"{wanted}, without ending early", scores[name], False, variant)
    return Verdict(name, str(wanted), scores.get(name), wanted.is_met_by(scores.get(name)), variant)


def _objections(scenario: Scenario, scores: Scores) -> Iterator[tuple[str, str]]:
    end_s = scores["time_s"]
    if missed := [scenario.faults[index] for index in scores["faults_never_came"]]:
        named = " and ".join(f"'{each.target}' at {each.at_s:g} s" for each in missed)
        yield "fault_never_came", f"The fault of {named} never came. The run ended at {end_s:g} s."
    elif scores["cross_track_rms_m"] is None and not scores["crashed"]:
        yield "never_measured", "No error was measured: the vehicle never got under way, or the run ended too soon."
    if scores["interrupted"] and scenario.require:
        yield "interrupted", f"The run was interrupted at {end_s:g} s, so its requirements were not fully tested."
    if unjudged := scores.get("unjudged_parts"):
        yield "unjudged", " ".join(unjudged)

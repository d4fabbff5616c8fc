"""Opens and closes each run's fault isolation, and turns its results into beliefs, probes and alarms."""

import math

import numpy as np

from limphome.detectors.methods.residual.blocks import Blocks
from limphome.detectors.methods.residual.hypotheses import Hypothesis, HypothesisTests, ResidualSums
from limphome.detectors.methods.residual.isolation import FaultIsolation, IsolationResult
from limphome.detectors.methods.residual.layout import RelationLayout
from limphome.detectors.methods.residual.tracker import Tracker
from limphome.detectors.streaming import Alarm
from limphome.health import Condition, all_healthy

WEAK_BELOW, STUCK_BELOW = 0.55, 0.15  # shares of an effect; sound surfaces differ by up to a third
PROPELLER_WEAK_BELOW = 0.85
PROBE_LEVEL = 0.5  # of the threshold: where gusts could hide a fault, this is worth a probe, though not an alarm
INFLATION_AFTER_FAULT = 0.3  # since a fault takes the vehicle where it has not been


class Diagnosis:
    def __init__(self, layout: RelationLayout, tracker: Tracker, limits: np.ndarray) -> None:
        self._layout, self._tracker, self._tests = layout, tracker, HypothesisTests(layout)
        is_gusty = (limits["least_excitation"] > 0) & (layout.relations["has_surfaces"] > 0) & layout.form.probes
        self._gusty, self._probe_levels = np.flatnonzero(is_gusty), PROBE_LEVEL * limits["slow"][is_gusty]
        self._isolations: dict[int, FaultIsolation] = {}
        self.health, self.alarms = all_healthy(len(tracker.has_fault), len(layout.targets)), list[Alarm]()

    def consider(self, block: Blocks, scores: np.ndarray, t_s: float) -> None:
        """Take one block, and the tracker's scores for it (runs, relations)."""
        is_on = ~np.isnan(block.mean[-1])
        is_elevated = (np.abs(self._tracker.filters["slow"][:, self._gusty]) > self._probe_levels).any(axis=1)
        is_triggered = is_elevated | (scores > 1).any(axis=1)
        for run in np.flatnonzero(is_triggered & self._tracker.is_learning & is_on).tolist():
            self._open(run, is_follow_up=False)
        signatures = self._signatures(block, scores) if self._isolations else {}
        for run, isolation in list(self._isolations.items()):
            if not is_on[run]:
                self._close(run, 0.0)
                continue
            isolation.evidence.add(self._tracker.evidence[run], scores[run], signatures.get(run))
            conditions = zip(self._layout.targets, self.health["condition"][run].tolist(), strict=True)
            known_faulty = {part for part, each in conditions if each not in (Condition.HEALTHY, Condition.SUSPECT)}
            self._act_on(run, isolation.weigh(self._tracker.beliefs[run], known_faulty), known_faulty, t_s)

    def declare_fault(self, run: int, verdict: Hypothesis, t_s: float) -> None:
        # A first verdict may leave a second fault to be found, which a wider covariance would learn as normal.
        self._close(run, INFLATION_AFTER_FAULT if self._tracker.has_fault[run] else 0.0)
        self._tracker.has_fault[run] = True
        for number, effectiveness, offset in verdict.changes:
            effect = self._layout.effects[number]
            self._tracker.beliefs[run, number] = effectiveness, offset
            condition = _condition_of(effectiveness, offset, effect.can_stick)
            position = math.copysign(abs(offset) ** (1 / effect.exponent), offset)
            if effect.can_stick or self._belief(run, effect.part)["condition"] != Condition.STUCK:
                self._believe(
                    run, effect.part, condition, position if condition == Condition.STUCK else effectiveness, t_s
                )
        if not verdict.changes:
            self._believe(run, verdict.parts[0], Condition.FAILED, 0.0, t_s)
            self._tracker.filters["is_muted"][run] |= self._layout.involves[
                self._layout.targets.index(verdict.parts[0])
            ]

    def _act_on(self, run: int, result: IsolationResult, known_faulty: set[str], t_s: float) -> None:
        isolation, sound_surfaces = self._isolations[run], self._tests.probed - known_faulty
        if result.verdict:
            self.declare_fault(run, result.verdict, t_s)
            if sound_surfaces.intersection(result.verdict.parts):
                self._open(run, is_follow_up=True)
        elif result.is_closed:
            self._close(run, 0.0 if isolation.is_subthreshold else INFLATION_AFTER_FAULT)
        elif self._layout.form.probes:
            # A broken surface may have company, so all are probed. The alarm names only the likely ones.
            is_broad = isolation.is_follow_up or (result.suspects & sound_surfaces and not isolation.is_subthreshold)
            for part in result.suspects | sound_surfaces if is_broad else result.suspects:
                self._belief(run, part)["condition"] = Condition.SUSPECT
            if not isolation.is_subthreshold and not isolation.is_follow_up:
                for part in sorted(result.suspects - isolation.announced):
                    self._raise_alarm(run, part, Condition.SUSPECT, t_s)
                isolation.announced |= result.suspects

    def _signatures(self, block: Blocks, scores: np.ndarray) -> dict[int, np.ndarray]:
        """(gauges, relations) by run: how an error in each gauge would move the residuals, if an engine's is large."""
        form, runs = self._layout.form, np.array(list(self._isolations))
        runs = runs[(scores[runs][:, self._tests.is_engine] > PROBE_LEVEL).any(axis=1)]
        if not len(runs):
            return {}
        mean, slope = (np.repeat(each[:, runs, None], 1 + len(form.gauges), axis=2) for each in block[:2])
        for case, gauge in enumerate(form.gauges, 1):
            mean[form.channels.index(form.sensors[gauge][0]), :, case] *= 0.98
        residuals = self._tracker.residuals(runs, self._layout.values(block._replace(mean=mean, slope=slope)))
        return dict(zip(runs.tolist(), np.nan_to_num(residuals[:, 1:] - residuals[:, :1]), strict=True))

    def _open(self, run: int, is_follow_up: bool) -> None:
        _, relations, columns = self._tracker.evidence.shape
        evidence = ResidualSums(relations, columns, len(self._layout.form.gauges))
        self._isolations[run], self._tracker.is_learning[run] = (
            FaultIsolation(self._tests, evidence, is_follow_up),
            False,
        )

    def _close(self, run: int, inflation: float) -> None:
        self._isolations.pop(run, None)
        self._tracker.start_afresh(run, inflation)
        conditions = self.health["condition"][run]
        conditions[conditions == Condition.SUSPECT] = Condition.HEALTHY

    def _belief(self, run: int, part: str) -> np.void:
        return self.health[run, self._layout.targets.index(part)]

    def _believe(self, run: int, part: str, condition: Condition, estimate: float, t_s: float) -> None:
        belief = self._belief(run, part)
        if condition not in (belief["condition"], Condition.HEALTHY):
            self._raise_alarm(run, part, condition, t_s)
        belief["condition"], belief["estimate"] = condition, estimate

    def _raise_alarm(self, run: int, part: str, condition: Condition, t_s: float) -> None:
        self._belief(run, part)["since_s"] = t_s
        self.alarms.append(Alarm(run, t_s, part, condition))


def _condition_of(effectiveness: float, offset: float, can_stick: bool) -> Condition:
    if offset or (can_stick and effectiveness < STUCK_BELOW):
        return Condition.STUCK
    return Condition.WEAK if effectiveness < (WEAK_BELOW if can_stick else PROPELLER_WEAK_BELOW) else Condition.HEALTHY

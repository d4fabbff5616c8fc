"""Opens and closes each run's inquiries, and turns their findings into beliefs, wiggles and alarms."""

import math

import numpy as np

from limphome.detectors.residual.blocks import Blocks
from limphome.detectors.residual.explanations import Evidence, Explainer, Explanation
from limphome.detectors.residual.inquiry import Finding, Inquiry
from limphome.detectors.residual.table import Table
from limphome.detectors.residual.tracker import Tracker
from limphome.detectors.streaming import Alarm
from limphome.health import Condition, all_healthy

WEAK_BELOW, STUCK_BELOW = 0.55, 0.15  # shares of an effect; sound surfaces differ by up to a third
PROPELLER_WEAK_BELOW = 0.85
HUNCH = 0.5  # of the threshold: where gusts could hide a fault, this is worth a wiggle, though not an alarm
DOUBT_AFTER_FAULT = 0.3  # since a fault takes the vehicle where it has not been


class Diagnosis:
    def __init__(self, table: Table, tracker: Tracker, limits: np.ndarray) -> None:
        self._table, self._tracker, self._explainer = table, tracker, Explainer(table)
        is_gusty = (limits["least_drive"] > 0) & (table.relations["has_surfaces"] > 0) & table.form.wiggles
        self._gusty, self._hunch_levels = np.flatnonzero(is_gusty), HUNCH * limits["slow"][is_gusty]
        self._inquiries: dict[int, Inquiry] = {}
        self.health, self.alarms = all_healthy(len(tracker.is_wary), len(table.targets)), list[Alarm]()

    def consider(self, block: Blocks, scores: np.ndarray, t_s: float) -> None:
        """Take one block, and the tracker's scores for it (runs, relations)."""
        is_on = ~np.isnan(block.mean[-1])
        has_hunch = (np.abs(self._tracker.filters["slow"][:, self._gusty]) > self._hunch_levels).any(axis=1)
        has_doubt = has_hunch | (scores > 1).any(axis=1)
        for run in np.flatnonzero(has_doubt & self._tracker.is_learning & is_on).tolist():
            self._open(run, is_follow_up=False)
        signatures = self._signatures(block, scores) if self._inquiries else {}
        for run, inquiry in list(self._inquiries.items()):
            if not is_on[run]:
                self._close(run, 0.0)
                continue
            inquiry.evidence.add(self._tracker.evidence[run], scores[run], signatures.get(run))
            conditions = zip(self._table.targets, self.health["condition"][run].tolist(), strict=True)
            blamed = {part for part, each in conditions if each not in (Condition.HEALTHY, Condition.SUSPECT)}
            self._act_on(run, inquiry.weigh(self._tracker.beliefs[run], blamed), blamed, t_s)

    def convict(self, run: int, verdict: Explanation, t_s: float) -> None:
        # A first verdict may leave a second fault to be found, which fresh doubt would learn as normal.
        self._close(run, DOUBT_AFTER_FAULT if self._tracker.is_wary[run] else 0.0)
        self._tracker.is_wary[run] = True
        for number, keep, offset in verdict.changes:
            drive = self._table.drives[number]
            self._tracker.beliefs[run, number] = keep, offset
            condition = _condition_of(keep, offset, drive.can_stick)
            position = math.copysign(abs(offset) ** (1 / drive.exponent), offset)
            if drive.can_stick or self._belief(run, drive.part)["condition"] != Condition.STUCK:
                self._believe(run, drive.part, condition, position if condition == Condition.STUCK else keep, t_s)
        if not verdict.changes:
            self._believe(run, verdict.parts[0], Condition.FAILED, 0.0, t_s)
            self._tracker.filters["is_muted"][run] |= self._table.involves[self._table.targets.index(verdict.parts[0])]

    def _act_on(self, run: int, finding: Finding, blamed: set[str], t_s: float) -> None:
        inquiry, sound_surfaces = self._inquiries[run], self._explainer.wiggled - blamed
        if finding.verdict:
            self.convict(run, finding.verdict, t_s)
            if sound_surfaces.intersection(finding.verdict.parts):
                self._open(run, is_follow_up=True)
        elif finding.is_closed:
            self._close(run, 0.0 if inquiry.is_hunch else DOUBT_AFTER_FAULT)
        elif self._table.form.wiggles:
            # A broken surface may have company, so all are wiggled. The alarm names only the likely ones.
            is_broad = inquiry.is_follow_up or (finding.suspects & sound_surfaces and not inquiry.is_hunch)
            for part in finding.suspects | sound_surfaces if is_broad else finding.suspects:
                self._belief(run, part)["condition"] = Condition.SUSPECT
            if not inquiry.is_hunch and not inquiry.is_follow_up:
                for part in sorted(finding.suspects - inquiry.announced):
                    self._raise_alarm(run, part, Condition.SUSPECT, t_s)
                inquiry.announced |= finding.suspects

    def _signatures(self, block: Blocks, scores: np.ndarray) -> dict[int, np.ndarray]:
        """(gauges, relations) by run: how an error in each gauge would move the misses, if an engine's is large."""
        form, runs = self._table.form, np.array(list(self._inquiries))
        runs = runs[(scores[runs][:, self._explainer.is_engine] > HUNCH).any(axis=1)]
        if not len(runs):
            return {}
        mean, slope = (np.repeat(each[:, runs, None], 1 + len(form.gauges), axis=2) for each in block[:2])
        for case, gauge in enumerate(form.gauges, 1):
            mean[form.channels.index(form.sensors[gauge][0]), :, case] *= 0.98
        misses = self._tracker.misses(runs, self._table.values(block._replace(mean=mean, slope=slope)))
        return dict(zip(runs.tolist(), np.nan_to_num(misses[:, 1:] - misses[:, :1]), strict=True))

    def _open(self, run: int, is_follow_up: bool) -> None:
        _, relations, columns = self._tracker.evidence.shape
        evidence = Evidence(relations, columns, len(self._table.form.gauges))
        self._inquiries[run], self._tracker.is_learning[run] = Inquiry(self._explainer, evidence, is_follow_up), False

    def _close(self, run: int, doubt: float) -> None:
        self._inquiries.pop(run, None)
        self._tracker.start_afresh(run, doubt)
        conditions = self.health["condition"][run]
        conditions[conditions == Condition.SUSPECT] = Condition.HEALTHY

    def _belief(self, run: int, part: str) -> np.void:
        return self.health[run, self._table.targets.index(part)]

    def _believe(self, run: int, part: str, condition: Condition, estimate: float, t_s: float) -> None:
        belief = self._belief(run, part)
        if condition not in (belief["condition"], Condition.HEALTHY):
            self._raise_alarm(run, part, condition, t_s)
        belief["condition"], belief["estimate"] = condition, estimate

    def _raise_alarm(self, run: int, part: str, condition: Condition, t_s: float) -> None:
        self._belief(run, part)["since_s"] = t_s
        self.alarms.append(Alarm(run, t_s, part, condition))


def _condition_of(keep: float, offset: float, can_stick: bool) -> Condition:
    if offset or (can_stick and keep < STUCK_BELOW):
        return Condition.STUCK
    return Condition.WEAK if keep < (WEAK_BELOW if can_stick else PROPELLER_WEAK_BELOW) else Condition.HEALTHY

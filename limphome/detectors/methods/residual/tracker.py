"""Takes each block through the relations' filters, and through the window of any run that has one open."""

import math

import numpy as np

from limphome.core.compiled import kernel
from limphome.detectors.methods.residual.filter_state import (
    Filters,
    Prediction,
    RelationLimits,
    RelationModel,
    ResidualFilter,
    Scratch,
    Structure,
    Window,
)
from limphome.detectors.methods.residual.hypotheses import (
    HypothesisBank,
    supposed_inputs,
)
from limphome.detectors.methods.residual.kalman import predict, update, weigh
from limphome.detectors.methods.residual.layout import EXTRA_STATES, RelationLayout
from limphome.detectors.methods.residual.windows import gather_evidence, is_surprise, open_window, whiten_signatures

__all__ = ["RelationLimits", "RelationModel", "Tracker"]

FIRST_NOISE = 1.5  # times the variance of the noisiest healthy run
LAG_SPREAD = 0.6  # of what three times the actuators' lag would change


class Tracker:
    def __init__(
        self, layout: RelationLayout, bank: HypothesisBank, model: RelationModel, lags_s: np.ndarray, runs: int
    ) -> None:
        """`lags_s` are by actuator."""
        form, relations, self._layout = layout.form, layout.relations, layout
        is_driven = layout.drives[:, len(form.readings) : len(form.channels)]
        first_slots = np.concatenate([[0], (bank.shown >= 0).sum(axis=1).cumsum()])
        self.structure = Structure(
            *(form.block_s, relations, layout.term_rows, np.ascontiguousarray(model.limits), model.covariance),
            *((is_driven * lags_s).max(axis=1), layout.involves, bank.signatures, bank.slots, bank.shown, first_slots),
        )
        count, widest = len(layout.term_rows) + EXTRA_STATES * len(relations), layout.most_terms + EXTRA_STATES
        states, covariance = np.zeros(count), np.zeros((count, widest))
        for number, (first, terms) in enumerate(relations[["first_state", "terms"]].tolist()):
            own = layout.terms_of(number)
            states[first : first + terms] = model.coefficients[own]
            covariance[first : first + terms, :terms] = model.covariance[own, :terms]
            covariance[first + terms, terms] = LAG_SPREAD**2
        self.filters = Filters(
            residuals=np.zeros((runs, len(relations)), ResidualFilter.dtype),
            states=np.tile(states, (runs, 2, 1)),
            covariance=np.tile(covariance, (runs, 2, 1, 1)),
            recent=np.zeros((runs, 2, len(layout.term_rows))),
            windows=Window.zeros(runs),
            is_tested=np.zeros((runs, len(form.targets)), bool),
            amounts=np.zeros((runs, len(bank.signatures))),
            carried=np.zeros((runs, len(bank.signatures))),
            absorbed=np.zeros((runs, first_slots[-1], widest)),
            products=np.zeros((runs, first_slots[-1], bank.shown.shape[1])),
        )
        self.filters.residuals["noise"] = FIRST_NOISE * model.noise
        rows = (np.zeros((len(relations), width)) for width in (widest, widest, bank.shown.shape[1]))
        self._scratch = Scratch(Prediction.zeros(len(relations)), *rows)
        self._cases = np.zeros((runs, len(bank.signatures)), np.int64)

    def step(self, mean: np.ndarray, slope: np.ndarray, values: np.ndarray, is_on: np.ndarray) -> None:
        """Take one block: the channels' means and slopes and the relations' values, with runs on the last axis."""
        structure, filters, inputs = self.structure, self.filters, len(self._layout.inputs)
        waiting = _step(structure, filters, self._scratch, np.flatnonzero(is_on), values, self._cases, True)
        while len(waiting):
            supposed = supposed_inputs(
                *(structure.signatures, mean, slope, waiting, np.array(filters.windows["age"])),
                *(filters.is_tested, filters.amounts, structure.block_s, inputs, self._cases),
            )
            values = self._layout.values(*supposed)
            waiting = _step(structure, filters, self._scratch, waiting, values, self._cases, False)


@kernel
def _step(
    structure: Structure,
    filters: Filters,
    scratch: Scratch,
    runs: np.ndarray,
    values: np.ndarray,
    cases: np.ndarray,
    is_plain: bool,
) -> np.ndarray:
    """`values` are by run if plain, or else by case. Returns the runs that must have their cases evaluated first."""
    waiting, count = np.empty(len(runs), np.int64), 0
    for run in runs:
        window = filters.windows[run]
        if window.is_due:
            open_window(structure, filters, run, False)
        if not (window.is_open and is_plain):
            case, score, peak = run if is_plain else cases[run, 0], 0.0, 0.0
            for number, found in enumerate(scratch.predictions):
                if predict(structure, filters, scratch, run, number, values, case):
                    if window.is_open:
                        whiten_signatures(structure, filters, scratch, run, number, values, cases[run])
                    score = max(score, weigh(structure, filters, scratch, run, number))
                    peak = max(peak, abs(found.innovation) / math.sqrt(filters.residuals[run, number].noise))
            if not is_surprise(window, score, peak):
                for number in range(len(structure.relations)):
                    update(structure, filters, scratch, run, number)
                    if window.is_open and filters.residuals[run, number].has_history:
                        gather_evidence(structure, filters, scratch, run, number)
                window.age, window.peak = window.age + 1, max(window.peak, peak)
                continue
            open_window(structure, filters, run, True)
        waiting[count] = run
        count += 1
    return waiting[:count]

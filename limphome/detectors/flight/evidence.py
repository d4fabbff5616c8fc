"""What the pre-trained networks read of an aircraft's responses, five times a second.

Over each of three times, the residuals are fitted as an offset, plus a share of what the command should have added.
A part that is stuck has the share -1, and a reversed one -2. Commands themselves are never shown.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from limphome.core.maths import GRAVITY_MPS2
from limphome.detectors.detector import Detector
from limphome.detectors.flight.equations import FORMS, STEP_S, Form
from limphome.detectors.flight.innovations import Innovations, InnovationStream, Prior, RunningSums, Tail
from limphome.detectors.flight.windows import ROWS_AT_ONCE, block_means
from limphome.detectors.streaming import check_shape

BEAT = 2  # steps from one decision to the next
BEAT_S = BEAT * STEP_S
TIMES_S = (0.4, 1.6, 6.4)
DOUBT_SHARE = 0.4  # of the weights' errors, that an offset is held against
WINDOW = 8  # beats
PART_AXIAL, PART_ROWS = 18, 23  # of a part's evidence: the rows that come in threes, and all that a network reads
ESTIMATES = 3  # rows that follow those: the part's position, the share of its effect that is left, and its offset

Reader = Callable[[np.ndarray], np.ndarray]  # from whole beats of samples to evidence (runs, rows, beats)


class ResponseFit(NamedTuple):
    """Each is (times, runs, views, beats). The first two have a variance near 1 in healthy flight."""

    offset: np.ndarray
    authority: np.ndarray  # the share, in standard errors
    share: np.ndarray
    excitation: np.ndarray  # how far the command has moved, in noises
    explained: np.ndarray  # the root of the sum of squares that the fit explains
    unexplained: np.ndarray  # the root mean square that it leaves
    estimates: np.ndarray  # (ESTIMATES, runs, views, beats)


class ResponseFitter:
    def __init__(self) -> None:
        self._sums = RunningSums(*TIMES_S)

    def add(self, residual: np.ndarray, doubt: np.ndarray, gain: np.ndarray, commanded: np.ndarray) -> ResponseFit:
        """Each is (equations, runs, views, steps), or broadcasts to that. A view's equations are fitted as one."""
        r, g, c = np.broadcast_arrays(np.nan_to_num(residual), gain, commanded)
        products = np.stack(
            [sum(a * b) for a, b in ((g, g), (g, c), (c, c), (g, r), (c, r), (r, r), (np.abs(g), doubt))]
        )
        gg, gc, cc, gr, cr, rr, unsure = self._sums.add(products)[..., BEAT - 1 :: BEAT].swapaxes(0, 1)
        gg = gg + 1e-9
        moved, answered = np.maximum(cc - gc * gc / gg, 0) + 1, cr - gc * gr / gg
        offset, authority = gr / np.sqrt(gg / 2 + (DOUBT_SHARE * unsure) ** 2), answered * np.sqrt(2 / moved)
        explained = gr * gr / gg + answered**2 / moved
        unexplained = np.maximum(rr - explained, 0) * STEP_S / np.array(TIMES_S)[:, None, None, None]
        estimates = np.stack([((gr + gc) / gg)[0], (1 + cr / (cc + 1))[1], (gr / gg)[0]])
        roots = np.sqrt([moved, explained, unexplained])
        return ResponseFit(offset, authority, np.clip(answered / moved, -3, 3), *roots, estimates)  # type: ignore[call-arg]


class ResponseEvidence:
    """Rows for each equation, and then, if `by_part`, for each part. All are NaN where the flight is not judged."""

    def __init__(self, detector: Detector, runs: int, by_part: bool = False) -> None:
        self._form, self._block, self._by_part = form_of(detector), detector.settings["block"], by_part
        self._stream = innovation_stream(detector, runs)
        self._equations, self._parts = ResponseFitter(), ResponseFitter()

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        found = self._stream.update(block_means(samples, self._block))
        rows = [self._of_equations(found), *([self._of_parts(found)] if self._by_part else [])]
        is_judged = ~np.isnan(found.residual[:, BEAT - 1 :: BEAT]).any(axis=2)
        return np.where(is_judged[:, None], np.concatenate(rows, axis=1), np.nan).astype(np.float32)

    def _of_equations(self, found: Innovations) -> np.ndarray:
        """In the order of `equation_rows`."""
        parts = found.residual, found.doubt, found.commanded.sum(axis=3)
        residual, doubt, commanded = (each.swapaxes(1, 2)[None] for each in parts)
        fit = self._equations.add(residual, doubt, ~np.isnan(residual) * 1.0, commanded)
        by_time = compressed(np.stack([fit.offset, fit.authority])).transpose(2, 0, 3, 1, 4)
        forward = np.clip(block_means(found.signals["fx"], BEAT) * 5 / GRAVITY_MPS2, -3, 3)
        return np.concatenate([by_time.reshape(len(forward), -1, forward.shape[1]), forward[:, None]], axis=1)

    def _of_parts(self, found: Innovations) -> np.ndarray:
        gain, commanded = (each.transpose(2, 0, 3, 1) for each in (found.gain, found.commanded))
        residual, doubt = (np.nan_to_num(each).transpose(2, 0, 1)[:, :, None] for each in found[:2])
        fit = self._parts.add(residual, doubt, gain, commanded)
        is_other = ~np.eye(len(self._form.drives), dtype=bool)[:, :, None]
        rival = (fit.explained[:, :, None] * is_other).max(axis=3)
        lead = 4 * (fit.explained - rival) / (fit.explained + rival + 2)
        sizes = compressed(np.stack([fit.offset, fit.authority, fit.excitation, fit.unexplained]))
        along = block_means(sum(gain * residual) / np.sqrt(sum(gain * gain) + 1e-9), BEAT)
        is_engine = np.broadcast_to(np.array(self._form.engines)[:, None], along.shape)
        position, share, offset = np.clip(fit.estimates * np.array([4, 1, 4])[:, None, None, None], -3, 3)
        scalars = [compressed(along), is_engine, position, share, offset]
        rows = np.concatenate([*sizes, fit.share, lead, scalars, fit.estimates]).transpose(1, 2, 0, 3)
        return rows.reshape(len(rows), -1, rows.shape[3])


def equation_rows(form: Form) -> list[tuple[str, str, float]]:
    """What each row of the equations' evidence is, of which equation, and over what time."""
    kinds = "offset", "authority"
    rows = [(kind, name, time_s) for kind in kinds for name in form.equations for time_s in TIMES_S]
    return [*rows, ("fx", "", 0.0)]


def compressed(deviations: np.ndarray) -> np.ndarray:
    return np.arcsinh(deviations / 2)


def form_of(detector: Detector) -> Form:
    form = FORMS[detector.settings["form"]](detector.channels)
    if form.channels != detector.channels:
        raise ValueError("its channels are not those of its equations")
    return form


def innovation_stream(detector: Detector, runs: int) -> InnovationStream:
    return InnovationStream(form_of(detector), Prior._make(detector.arrays[name] for name in Prior._fields), runs)


class EvidenceWindows:
    """Gives the latest window of evidence at each beat."""

    def __init__(self, detector: Detector, runs: int, read: Reader) -> None:
        self._read, self._window, self._rate_hz = read, detector.settings["window"], detector.rate_hz
        self._waiting = np.empty((runs, len(detector.channels), 0), np.float32)
        self._beat, self._taken, self._tail = BEAT * detector.settings["block"], 0, Tail(self._window - 1)

    def batches(self, samples: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        check_shape(samples, *self._waiting.shape[:2])
        self._waiting = np.concatenate([self._waiting, samples], axis=2)
        while beats := min(self._waiting.shape[2] // self._beat, ROWS_AT_ONCE // len(samples) + 1):
            piece, self._waiting = np.split(self._waiting, [beats * self._beat], axis=2)
            evidence = self._tail.before(self._read(np.where(np.isinf(piece), np.nan, piece)))
            windows = sliding_window_view(evidence, self._window, axis=2).transpose(2, 0, 1, 3)
            t_s = (self._taken + self._beat * np.arange(1, beats + 1) - 1) / self._rate_hz
            self._taken += beats * self._beat
            yield t_s, windows.reshape(-1, *windows.shape[2:])

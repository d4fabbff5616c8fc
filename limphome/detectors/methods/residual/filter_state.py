"""What the filters of `residual` keep, from calibration and from block to block."""

from typing import NamedTuple

import numpy as np

from limphome.core.records import Record, Records
from limphome.detectors.methods.residual.hypotheses import Signature
from limphome.detectors.methods.residual.layout import RelationIndex
from limphome.detectors.methods.residual.tables import RecordRows


class RelationLimits(Record):
    """Detector files keep these as the columns of an array, so their order is fixed."""

    quick: float  # the levels of the two averages that open a window
    slow: float
    most_strain: float
    least_noise: float  # a variance
    least_excitation: float  # in noise variances: how far the actuators must move for their effect to be learnt
    is_used: float  # 0 or 1


class RelationModel(NamedTuple):
    """What calibration found. Coefficients are by term, and covariances (terms, most terms in a relation)."""

    coefficients: np.ndarray
    covariance: np.ndarray
    noise: np.ndarray
    limits: np.ndarray


class ResidualFilter(Record):
    noise: float  # the residual's variance
    quick: float  # the normalised innovation that the faults now supposed leave, averaged over QUICK_BLOCKS
    slow: float  # and over SLOW_BLOCKS
    score: float  # the larger of those, as a share of its level; NaN where the relation does not apply
    blocks: float  # how many it has learnt from
    has_history: bool  # whether it applied in the last block
    strained_s: float  # until the relation is trusted again
    departed_s: float  # for how long it has not been
    effect: float  # the sum of its driven terms in the last block; of all its terms if it shows steps
    shortfall: float  # how much less that would be at three times the lag
    count: float  # of the blocks in this window
    floor: float  # the part of their summed squares that no fault gets credit for explaining


class Window(Record):
    is_open: bool
    has_fault: bool  # whether any is supposed
    tests_all: bool  # whether it gathers evidence on every part
    is_due: bool  # whether the next block is to start a new one
    is_tainted: bool  # whether nothing that was learnt in this one is to be kept
    age: int  # in blocks
    retries: int  # how many in a row have ended in doubt
    best_gain: float  # the most log-likelihood that any explanation has had over no fault
    peak: float  # the largest residual so far, in deviations of its noise


class Prediction(Record):
    """Of one relation in one block."""

    applies: bool
    residual: float
    innovation: float  # what the faults now supposed leave of that
    variance: float
    slow_noise: float  # the variances that this block adds
    differenced_noise: float
    effect: float
    shortfall: float
    excitation: float
    moved: float  # the summed squares of how far each term is from its recent mean
    departed: float  # and that mean from where it was before any fault that is supposed
    sensor_error: float  # how much of the residual is put down to faulty sensors


class Structure(NamedTuple):
    """What all runs share."""

    block_s: float
    relations: Records[RelationIndex]
    term_rows: np.ndarray
    limits: Records[RelationLimits]
    prior: np.ndarray  # the coefficients' covariance
    lags_s: np.ndarray  # of the actuators that drive each relation
    involves: np.ndarray
    signatures: Records[Signature]
    slots: np.ndarray
    shown: np.ndarray
    first_slots: np.ndarray  # where each relation's rows of `absorbed` and `products` begin


class Filters(NamedTuple):
    """By run. States are (now and at the window's start, states), and their covariances likewise."""

    residuals: RecordRows[ResidualFilter]
    states: np.ndarray
    covariance: np.ndarray
    recent: np.ndarray  # (2, terms): each one's mean over RECENT_S, and likewise before any fault that is supposed
    windows: Records[Window]
    is_tested: np.ndarray  # by target: whether this window gathers evidence on it
    amounts: np.ndarray  # of each signature, in the faults now supposed
    carried: np.ndarray  # a sensor's amounts at the window's start
    absorbed: np.ndarray  # (slots, states): how much of each signature the filter has taken up
    products: np.ndarray  # (slots, slots of that relation): the summed products of the whitened signatures


class Scratch(NamedTuple):
    """By relation."""

    predictions: Records[Prediction]
    regressors: np.ndarray
    gains: np.ndarray
    signatures: np.ndarray

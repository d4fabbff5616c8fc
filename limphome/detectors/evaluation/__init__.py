"""Figures for a method: on groups of recordings held out of training, or by its paper's own protocol."""

from limphome.detectors.evaluation.held_out import Evaluation, cross_validate
from limphome.detectors.evaluation.metrics import five_metrics
from limphome.detectors.evaluation.paper import PaperFigures, by_paper_protocol
from limphome.detectors.evaluation.table import FigureTable
from limphome.detectors.evaluation.trial import Trial

__all__ = [
    "Evaluation",
    "FigureTable",
    "PaperFigures",
    "Trial",
    "by_paper_protocol",
    "cross_validate",
    "five_metrics",
]

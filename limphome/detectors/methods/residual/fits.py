"""How far one or two effects would have to be stuck or weak to explain the evidence, and what that would gain."""

from typing import Annotated, Any

import numpy as np

from limphome.core.compiled import inline, kernel
from limphome.core.maths import clip
from limphome.core.records import Floats, Integers, Record, Records
from limphome.detectors.methods.residual.tracker import EffectBelief

RIDGE = 1e-3  # two that cannot be told apart share the offset


class FaultFit(Record):
    """One or two effects, each taken as stuck or as weak."""

    effects: Annotated[Integers, 2]  # a lone effect has -1 as its second
    columns: Annotated[Integers, 2]  # those of the evidence whose `sizes` are fitted
    low: Annotated[Floats, 2]
    high: Annotated[Floats, 2]
    sizes: Annotated[Floats, 2]  # the stuck position, or the effectiveness
    support: float  # the log-likelihood that it gains
    moving_support: float  # the same, if each relation may also be off by a constant


@inline
def cost(squares: Any, counts: Any) -> Any:
    """In log-likelihood, of residuals with these summed squares, if their noise is free to grow."""
    return counts / 2 * np.log1p(np.maximum(squares, 0) / counts)


@kernel
def fit_choices(
    choices: Records[FaultFit], products: np.ndarray, counts: np.ndarray, beliefs: Records[EffectBelief]
) -> None:
    """Fill in each choice's sizes and supports, from the evidence of the relations that have effects."""
    undone, left, squares = np.empty(products.shape[1]), np.empty(products.shape[1]), np.empty(len(products))
    for choice in choices:
        undone[:], undone[0] = 0.0, 1.0  # the blend of columns that gives the residuals if these effects gave nothing
        for effect in choice.effects:
            if effect >= 0:
                undone[1 + effect], undone[1 + len(beliefs) + effect] = (
                    beliefs[effect].effectiveness,
                    beliefs[effect].offset,
                )
        for relation, product in enumerate(products):
            squares[relation] = product[0, 0]
        for _ in range(2):  # the second time, a relation that still misfits counts for less
            _fit_sizes(choice, products, squares, counts, undone)
            for column in range(len(left)):
                left[column] = undone[column]
            for place in range(1 + (choice.columns[1] >= 0)):
                left[choice.columns[place]] -= choice.sizes[place]
            for relation, product in enumerate(products):
                squares[relation] = _square(product, left)
        _weigh(choice, products, squares, counts, left)


@inline
def _fit_sizes(
    choice: FaultFit, products: np.ndarray, squares: np.ndarray, counts: np.ndarray, undone: np.ndarray
) -> None:
    """Weighted least squares for two unknowns."""
    x, y = choice.columns[0], choice.columns[1]
    xx = xy = yy = x_residual = y_residual = 0.0
    for relation, product in enumerate(products):
        weight = 1 / (1 + squares[relation] / counts[relation])
        xx, x_residual = xx + weight * product[x, x], x_residual + weight * _dot(product[x], undone)
        if y >= 0:
            xy, yy = xy + weight * product[x, y], yy + weight * product[y, y]
            y_residual += weight * _dot(product[y], undone)
    xx, yy = xx * (1 + RIDGE) + 1e-30, yy * (1 + RIDGE) + 1e-30
    choice.sizes[0] = clip((x_residual * yy - y_residual * xy) / (xx * yy - xy * xy), choice.low[0], choice.high[0])
    choice.sizes[1] = clip((y_residual * xx - x_residual * xy) / (xx * yy - xy * xy), choice.low[1], choice.high[1])


@inline
def _weigh(choice: FaultFit, products: np.ndarray, squares: np.ndarray, counts: np.ndarray, left: np.ndarray) -> None:
    choice.support = choice.moving_support = 0.0
    for relation, product in enumerate(products):
        before, after, count, constant = product[0, 0], squares[relation], counts[relation], product[-1, -1] + 1e-300
        choice.support += cost(before, count) - cost(after, count)
        choice.moving_support += cost(before - product[-1, 0] ** 2 / constant, count)
        choice.moving_support -= cost(after - _dot(product[-1], left) ** 2 / constant, count)


@inline
def _square(product: np.ndarray, blend: np.ndarray) -> float:
    total = 0.0
    for row in range(len(blend)):
        total += blend[row] * _dot(product[row], blend)
    return total


@inline
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for index in range(len(first)):
        total += first[index] * second[index]
    return total

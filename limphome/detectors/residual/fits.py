"""How far one or two drives would have to be stuck or weak to explain the evidence, and what that would gain."""

import numpy as np

from limphome.core.compiled import Record, inline, kernel, record
from limphome.core.maths import clip

# One or two drives. `columns` are those of the evidence whose `sizes` are fitted. A lone drive has -1 as its second.
CHOICE = record(
    "support moving_support",
    drives=(np.int64, 2),
    columns=(np.int64, 2),
    low=(np.float64, 2),
    high=(np.float64, 2),
    sizes=(np.float64, 2),
)
RIDGE = 1e-3  # two that cannot be told apart share the offset


@inline
def cost(squares: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """In log-likelihood, of misses with these summed squares, if their noise is free to grow."""
    return counts / 2 * np.log1p(np.maximum(squares, 0) / counts)


@kernel
def fit_choices(choices: np.ndarray, products: np.ndarray, counts: np.ndarray, beliefs: np.ndarray) -> None:
    """Fill in each choice's sizes and supports, from the evidence of the relations that have drives."""
    undone, left, squares = np.empty(products.shape[1]), np.empty(products.shape[1]), np.empty(len(products))
    for choice in choices:
        undone[:], undone[0] = 0.0, 1.0  # the blend of columns that gives the misses if these drives gave nothing
        for drive in choice.drives:
            if drive >= 0:
                undone[1 + drive], undone[1 + len(beliefs) + drive] = beliefs[drive].keep, beliefs[drive].offset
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
    choice: Record, products: np.ndarray, squares: np.ndarray, counts: np.ndarray, undone: np.ndarray
) -> None:
    """Weighted least squares for two unknowns."""
    x, y = choice.columns[0], choice.columns[1]
    xx = xy = yy = x_miss = y_miss = 0.0
    for relation, product in enumerate(products):
        weight = 1 / (1 + squares[relation] / counts[relation])
        xx, x_miss = xx + weight * product[x, x], x_miss + weight * _dot(product[x], undone)
        if y >= 0:
            xy, yy = xy + weight * product[x, y], yy + weight * product[y, y]
            y_miss += weight * _dot(product[y], undone)
    xx, yy = xx * (1 + RIDGE) + 1e-30, yy * (1 + RIDGE) + 1e-30
    choice.sizes[0] = clip((x_miss * yy - y_miss * xy) / (xx * yy - xy * xy), choice.low[0], choice.high[0])
    choice.sizes[1] = clip((y_miss * xx - x_miss * xy) / (xx * yy - xy * xy), choice.low[1], choice.high[1])


@inline
def _weigh(choice: Record, products: np.ndarray, squares: np.ndarray, counts: np.ndarray, left: np.ndarray) -> None:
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

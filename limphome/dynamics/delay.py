"""A pure time delay, for any number of ticks or a fraction of one."""

from typing import Annotated

import numpy as np

from limphome.core.compiled import inline
from limphome.core.records import Floats, Record, Records, fill

CELLS = 16  # a power of two


class DelayLine(Record):
    """A ring of past values. One that would need more than its cells keeps every `stride`th, and interpolates."""

    ticks: float  # the delay; with zero, the line is not used
    stride: int
    age: int  # ticks since the newest cell was written
    written: int
    cells: Annotated[Floats, CELLS]


def set_up_delay(line: DelayLine | Records[DelayLine], delay_s: float | Floats, dt_s: float) -> None:
    ticks = np.round(delay_s / dt_s, 9)
    fill(line, ticks=ticks, stride=np.ceil(ticks / (CELLS - 2)))


@inline
def newest(line: DelayLine) -> float:
    return line.cells[line.written & (CELLS - 1)]


@inline
def push(line: DelayLine, value: float) -> None:
    """Take this tick's value. The first stands for all time before it."""
    line.age += 1
    if line.written == 0:
        for cell in range(CELLS):
            line.cells[cell] = value
    if line.written == 0 or line.age == line.stride:
        line.written, line.age = line.written + 1, 0
        line.cells[line.written & (CELLS - 1)] = value


@inline
def delayed(line: DelayLine) -> float:
    back = line.ticks if line.stride == 1 else (line.ticks - line.age) / line.stride
    cell = line.written - int(back)
    later, earlier = line.cells[cell & (CELLS - 1)], line.cells[(cell - 1) & (CELLS - 1)]
    return later + (back - int(back)) * (earlier - later)

"""What every picture by Matplotlib shares: its size, its look and how it is saved."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib as mpl
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from limphome.reports.colours import GRID_COLOUR

_STYLE = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.grid": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": GRID_COLOUR,
    "legend.frameon": False,
    "lines.linewidth": 1.1,
    "text.parse_math": False,  # users' names may hold dollar signs
}


@contextmanager
def canvas(height_in: float) -> Iterator[Figure]:
    """A page-wide figure. Draw on it, and call `png`, inside the `with` block."""
    with mpl.rc_context(_STYLE):  # type: ignore[arg-type]
        yield Figure(figsize=(10, height_in), dpi=110, layout="constrained")


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    FigureCanvasAgg(figure).print_png(buffer, metadata={"Software": None})  # savefig would draw it twice
    return buffer.getvalue()

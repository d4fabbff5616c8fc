"""Writing results without losing earlier ones, and showing progress on standard error."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

log = logging.getLogger(__name__)


def make_way(path: Path) -> Path:
    """Get `path` ready for writing: create its folder, and move a file already there to `earlier/`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; give the name of a file")
    if path.is_file():
        places = (path.parent / "earlier" / str(number) / path.name for number in count(1))
        kept = next(place for place in places if not place.exists())
        kept.parent.mkdir(parents=True, exist_ok=True)
        path.rename(kept)
        log.warning("Moved the earlier %s to %s", path.name, kept.parent)
    return path


@contextmanager
def progress(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """A progress bar where standard error is a terminal. Call the yielded function with each amount done."""
    if not sys.stderr.isatty():
        yield lambda amount: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(escape(description), total=total)
        yield lambda amount: bar.advance(task, amount)

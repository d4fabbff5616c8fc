"""Writing results without losing earlier ones, and showing progress on standard error."""

import json
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

log = logging.getLogger(__name__)


def make_way(path: Path) -> Path:
    """Get `path` ready for writing: create its folder, and move a file already there to `earlier/`."""
    make_way_in(path.parent, [path.name])
    return path


def make_way_in(folder: Path, names: Sequence[str]) -> None:
    """Likewise for files that belong together, which move to one folder."""
    make_folder(folder)
    for name in names:
        if (folder / name).is_dir():
            raise IsADirectoryError(f"{folder / name} is a folder; give the name of a file")
    if present := [name for name in names if (folder / name).is_file()]:
        places = (folder / "earlier" / str(number) for number in count(1))
        kept = next(place for place in places if not any((place / name).exists() for name in names))
        kept.mkdir(parents=True, exist_ok=True)
        for name in present:
            (folder / name).rename(kept / name)
        log.warning("Moved the earlier %s to %s", ", ".join(present), kept)


def write_json(summary: dict[str, Any], path: Path) -> None:
    make_way(path).write_text(json.dumps(summary, indent=2), encoding="utf-8")


def make_folder(folder: str | Path) -> Path:
    """Call it before a long job, so that a folder that cannot be made costs nothing."""
    if Path(folder).is_file():
        raise NotADirectoryError(f"{folder} is a file; give the name of a folder")
    Path(folder).mkdir(parents=True, exist_ok=True)
    return Path(folder)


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

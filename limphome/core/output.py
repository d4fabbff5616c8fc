"""Writing results whole or not at all, without losing earlier ones, and showing progress on standard error."""

import errno
import json
import logging
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from limphome.core.locks import locked

log = logging.getLogger(__name__)


@contextmanager
def output_folder(out: str | Path | None) -> Iterator[Path | None]:
    """Make and lock a command's `out` folder, if it has one. Enter it before a long job, so that a refusal is quick."""
    if out is None:
        yield None
        return
    with locked(make_folder(out) / ".lock", Path(out)):
        yield Path(out)


@contextmanager
def output_file(out: str | Path | None) -> Iterator[Path | None]:
    """Likewise for an `out` that is one file."""
    path = None if out is None else Path(out)
    if path is None or _is_device(path):
        yield path
        return
    _refuse_folder(path)
    with locked(make_folder(path.parent) / f".{path.name}.lock", path):
        yield path


@contextmanager
def whole_files(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """A scratch folder in which to write any of `names`, which belong together.

    If the block ends well, the files of these names in `folder` move to `earlier/`, and the new ones take their place.
    If not, `folder` stays as it was.
    """
    with output_folder(folder), _scratch(folder / ".unfinished", folder) as scratch:
        yield scratch
        make_way_in(folder, names)
        for name in names:
            if (scratch / name).exists():
                (scratch / name).rename(folder / name)


@contextmanager
def whole_file(path: Path, keep_earlier: bool = True) -> Iterator[Path]:
    """Likewise for one file: a scratch path of the same name, to write in place of `path`."""
    if _is_device(path):
        yield path
        return
    with output_file(path), _scratch(path.with_name(f".{path.name}.unfinished"), path) as scratch:
        yield scratch / path.name
        (scratch / path.name).replace(make_way(path) if keep_earlier else path)


@contextmanager
def _scratch(scratch: Path, target: Path) -> Iterator[Path]:
    """A folder that is removed afterwards. A failure to write there names the target, and is always an OSError."""
    shutil.rmtree(scratch, ignore_errors=True)  # a killed command left it
    try:
        scratch.mkdir()
        yield scratch
    except Exception as error:
        if not (number := _error_number(error)):
            raise
        raise OSError(f"{target} could not be written, and is left as it was: {os.strerror(number)}.") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _error_number(error: BaseException) -> int | None:
    """Polars has it only in its message, and a write within another has it in its cause."""
    if from_polars := re.search(r"\(os error (\d+)\)", str(error)):
        return int(from_polars[1])
    if "thrift: transport error" in str(error):  # all that Polars says if the write fails in a Parquet header or footer
        return errno.EIO
    return getattr(error, "errno", None) or (_error_number(error.__cause__) if error.__cause__ else None)


def _is_device(path: Path) -> bool:
    """Such as /dev/stdout, which cannot be replaced."""
    return path.is_char_device() or path.is_fifo()


def _refuse_folder(path: Path) -> None:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; give the name of a file")


def make_way(path: Path) -> Path:
    """For a log that grows as it is written: create its folder, and move a file already there to `earlier/`."""
    make_way_in(path.parent, [path.name])
    return path


def make_way_in(folder: Path, names: Sequence[str]) -> None:
    """Likewise for files that belong together, which move to one folder."""
    make_folder(folder)
    for name in names:
        _refuse_folder(folder / name)
    if present := [name for name in names if (folder / name).is_file()]:
        places = (folder / "earlier" / str(number) for number in count(1))
        kept = next(place for place in places if not any((place / name).exists() for name in names))
        kept.mkdir(parents=True, exist_ok=True)
        for name in present:
            (folder / name).rename(kept / name)
        log.warning("Moved the earlier %s to %s", ", ".join(present), kept)


def write_json(summary: dict[str, Any], path: Path) -> None:
    with whole_file(path) as scratch:
        scratch.write_text(json.dumps(summary, indent=2), encoding="utf-8")


def make_folder(folder: str | Path) -> Path:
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

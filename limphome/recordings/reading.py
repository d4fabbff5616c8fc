"""From paths to recordings: files, folders and manifests, trimmed and labelled as the user asks."""

import logging
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from limphome.core.errors import InputError, suggest
from limphome.core.units import standard
from limphome.recordings import formats, limits
from limphome.recordings.logs import alfa
from limphome.recordings.options import ReadOptions
from limphome.recordings.recording import Recording, Span, cut, find

log = logging.getLogger(__name__)

_NOT_DATA = re.compile(r"[.~]|earlier$|__MACOSX$|(LICEN[CS]E|COPYING|SOURCE|README|NOTICE)(\.|$)", re.IGNORECASE)
_MAY_BE_MANIFEST = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods")
_USUAL_VARIANT = "aided"


def read(path: str | Path, options: ReadOptions | None = None) -> Recording:
    """Read one log, one table or one ALFA flight's folder. A simulated trace gives its aided run by default."""
    found = read_all(path, options)
    if len(found) > 1 and not are_variants(found):
        raise InputError(f"{path} holds {len(found)} recordings. Give one of them, such as {found[0].source}.")
    return usual_variant(found)


def read_all(paths: str | Path | Iterable[str | Path], options: ReadOptions | None = None) -> list[Recording]:
    """Read files, manifests and everything in folders. Each variant of a simulated trace is a recording.

    A folder that holds a manifest gives what the manifest lists. Unless `options.whole_log` is set, flight logs
    count from take-off to landing, and one that never left the ground is left out from among other recordings.
    What was lost to damage is logged as a warning.
    """
    return alfa.join_groups(list(read_each(paths, options)))


def read_each(paths: str | Path | Iterable[str | Path], options: ReadOptions | None = None) -> Iterator[Recording]:
    """As `read_all`, a file at a time. ALFA's groups, which need all of the flights, are not yet joined."""
    options = options or ReadOptions()
    if options.columns:
        from limphome.recordings import column_map

        options = column_map.with_time_of_map(options)
    given = [Path(each) for each in ([paths] if isinstance(paths, str | Path) else paths)]
    grounded: list[Recording] = []
    has_given = False
    for path in {path.resolve(): path for path in given}.values():
        for each in _in(path, options):
            if each.flights_s == () and not options.whole_log:
                grounded.append(each)
            else:
                has_given = True
                yield _chosen(each, options)
            while has_given and grounded:
                log.warning("Left out %s, which never left the ground. --whole-log keeps it.", grounded.pop(0).name)
    if not has_given and not grounded:
        raise InputError(f"There is no log or table in {', '.join(map(str, given)) or 'an empty list of paths'}.")
    yield from (_chosen(each, options) for each in grounded)


def _chosen(recording: Recording, options: ReadOptions) -> Recording:
    return recording.select(options.channels) if options.channels else recording


def are_variants(recordings: list[Recording]) -> bool:
    sources, variants = {each.source for each in recordings}, {each.variant for each in recordings}
    return len(sources) == 1 and len(variants) == len(recordings)


def usual_variant(variants: list[Recording]) -> Recording:
    chosen = next((each for each in variants if each.variant == _USUAL_VARIANT), variants[0])
    others = ", ".join(each.variant for each in variants if each is not chosen)
    note = f"This is the run '{chosen.variant}'. --variant chooses another: {others}."
    return chosen.noting(note) if others else chosen


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Readers say what is wrong with "it"."""
    try:
        with limits.refusing("it is too damaged to read"):
            yield
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error}") from error


def _in(path: Path, options: ReadOptions) -> Iterable[Recording]:
    if not path.exists():
        names = sorted(each.name for each in path.parent.iterdir()) if path.parent.is_dir() else []
        raise InputError(f"There is no {path}. {suggest(path.name, names) if names else ''}".strip())
    if path.is_dir() and not formats.is_ros2_bag(path):
        return _in_folder(path, options)
    if _is_manifest(path):
        return _in_manifest(path, options)
    with _naming(path):
        found = formats.open_file(path, options)
        if options.variant and found[0].variant:
            chosen = find(options.variant, [each.variant for each in found], "it has no variant")
            found = [each for each in found if each.variant == chosen]
    return [_finished(each, path, options) for each in found]


def _in_folder(folder: Path, options: ReadOptions) -> Iterator[Recording]:
    from limphome.recordings.logs import rostopic

    if flights := rostopic.flights_in(folder):  # a flight's bag and .mat file hold the same again
        for title, files in flights.items():
            with _naming(folder):
                flight = rostopic.read_flight(title, files)
            yield _finished(flight, folder if len(flights) == 1 else folder / title, options)
        return
    paths = [
        path
        for path in sorted(folder.iterdir())
        if not _NOT_DATA.match(path.name) and (path.is_dir() or formats.suffix(path) in formats.SUFFIXES)
    ]
    originals = {path.name.partition(".")[0] for path in paths if formats.suffix(path) != ".mat"}
    paths = [path for path in paths if formats.suffix(path) != ".mat" or path.name.partition(".")[0] not in originals]
    manifests = list(filter(_is_manifest, paths))
    if len(manifests) > 1:
        raise InputError(f"{folder} holds several manifests: {', '.join(each.name for each in manifests)}. Give one.")
    is_loop = folder.resolve().is_relative_to
    yield from (each for path in manifests or paths if not is_loop(path.resolve()) for each in _in(path, options))


def _is_manifest(path: Path) -> bool:
    if not path.is_file() or formats.suffix(path) not in _MAY_BE_MANIFEST:
        return False
    from limphome.recordings import manifest

    with _naming(path):
        return manifest.is_manifest(path)


def _in_manifest(path: Path, options: ReadOptions) -> Iterator[Recording]:
    from limphome.recordings import manifest

    with _naming(path):
        entries = manifest.entries(path)
        for entry in entries:
            if _is_manifest(entry.path) or path.resolve().is_relative_to(entry.path.resolve()):
                raise InputError(f"it lists {entry.path}, which is or holds a manifest.")
    for entry in entries:
        is_trimmed = entry.start_s is not None or entry.end_s is not None
        part = replace(options, start_s=entry.start_s, end_s=entry.end_s) if is_trimmed else options
        for each in _in(entry.path, part):
            faults = each.faults if entry.faults is None else tuple(entry.faults)
            if late := [fault for fault in faults if fault.onset_s > each.end_s]:
                raise InputError(
                    f"{path} gives {each.name} a fault at {late[0].onset_s:g} s, but it ends at {each.end_s:g} s."
                )
            yield replace(each, faults=faults, group=entry.group or each.group)


def _finished(recording: Recording, path: Path, options: ReadOptions) -> Recording:
    """With its source, group and units, and trimmed. A flight's .bin and .tlog of one name are one group."""
    stem = Path(str(path).removesuffix(".gz")).with_suffix("") if path.is_file() else path
    recording = replace(recording, source=str(path), group=recording.group or str(stem))
    if not recording.channels:
        raise InputError(f"Cannot read {path}: it holds no signals. {' '.join(recording.losses)}".strip())
    for loss in recording.losses:
        log.warning("%s: %s", recording.name, loss)
    for pattern, unit in options.units.items():
        for name, channel in recording.select([pattern]).channels.items():
            recording.channels[name] = replace(channel, unit=standard(unit))
    if options.columns:
        from limphome.recordings import column_map

        recording = column_map.mapped(recording, options.columns)
    if recording.flights_s != ():  # early, to save memory; a grounded log may be left out
        recording = _chosen(recording, options)
    spans = _spans(recording, options)
    if spans == [(-math.inf, math.inf)]:
        return recording
    if options.start_s is None and options.end_s is None:
        kept = ", ".join(f"{max(a, recording.start_s):.1f}–{min(b, recording.end_s):.1f} s" for a, b in spans)
        recording = recording.noting(f"Only the time in the air is kept: {kept}. --whole-log keeps the rest.")
        return cut(recording, spans)
    # A span that the user chose counts, even on the bench.
    return replace(cut(recording, spans), flights_s=recording.flights_s or None)


def _spans(recording: Recording, options: ReadOptions) -> list[Span]:
    """The time in the air. A start or an end that the user gives stands in for the take-off or the landing."""
    flights_s = list((not options.whole_log and recording.flights_s) or [(-math.inf, math.inf)])
    if options.start_s is None and options.end_s is None:
        return flights_s
    take_off_s, landing_s = flights_s[0][0], flights_s[-1][1]
    if options.end_s is None:
        return [(options.start_s or 0, landing_s if landing_s > (options.start_s or 0) else math.inf)]
    if options.start_s is None:
        return [(take_off_s if take_off_s < options.end_s else 0, options.end_s)]
    return [(options.start_s, options.end_s)]

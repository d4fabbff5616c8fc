"""Training a detector on recordings or a scenario, and running one over recordings."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from limphome.core.errors import InputError, suggest
from limphome.core.output import output_file, output_folder, whole_files, write_json
from limphome.detectors import METHODS, SUFFIX, Detection, Detector, detect_in, fit, load_detector
from limphome.detectors.coverage import REASONS
from limphome.detectors.detector import FOR_LOGS, SHIPPED_BY_NAME
from limphome.detectors.stream_monitor import check_judged, telling_scores
from limphome.recordings import ReadOptions, Recording, read_all
from limphome.recordings.reading import read_each
from limphome.scenarios.catalogue import is_scenario

Source = str | Path | Recording


@dataclass(frozen=True)
class Detections:
    """What `detect` found: a `Detection` for each recording, and the plots that it wrote."""

    each: list[Detection]
    plots: Sequence[Path] = ()

    def summary(self) -> dict[str, Any]:
        """What `--json` prints: the totals, then each recording's own figures."""
        recordings = [detection.summary() for detection in self.each]
        for recording, plot in zip(recordings, self.plots, strict=False):
            recording["plot"] = str(plot)
        return {
            "method": self.each[0].detector.method,
            "samples": sum(each["samples"] for each in recordings),
            "alarms": [alarm | {"source": each["source"]} for each in recordings for alarm in each["alarms"]],
            "unjudged_parts": [f"{each['source']}: {why}" for each in recordings for why in each["unjudged_parts"]],
            "recordings": recordings,
        }


def train(
    method: str,
    data: Source | Sequence[Source],
    *,
    out: str | Path | None = None,
    reading: ReadOptions | None = None,
    **fit_options: Any,
) -> Detector:
    """Train on files, folders, manifests or recordings, or on simulated healthy runs of a scenario's vehicle.

    `fit_options` are those of `limphome.detectors.fit`. With `out`, save the detector there.
    """
    sources, reading = listed(data), reading or ReadOptions()
    if out is not None:
        _check_destination(Path(out), sources)
    if reading.channels:
        fit_options.setdefault("channels", reading.channels)
    with output_file(out) as path:
        detector = _fit_to(method, sources, reading, fit_options)
        if path:
            detector.save(path)
    return detector


def _fit_to(method: str, sources: list[Source], reading: ReadOptions, fit_options: dict[str, Any]) -> Detector:
    scenarios = [each for each in sources if not isinstance(each, Recording) and is_scenario(each)]
    if not scenarios:
        return fit(method, read_sources(sources, reading), **fit_options)
    if len(sources) > 1 or replace(reading, channels=()) != ReadOptions():
        raise InputError(f"{scenarios[0]} is a scenario, so it takes no other data and no options for reading.")
    from limphome.simulation.calibration import train_on_scenario

    return train_on_scenario(method, scenarios[0], **fit_options)


def detect(
    detector: str | Path | Detector,
    data: Source | Sequence[Source],
    *,
    out: str | Path | None = None,
    reading: ReadOptions | None = None,
) -> Detections:
    """Run a detector, a detector file or a shipped one, such as `usv-3m.orders`, over each recording.

    `residual` alone is the pre-trained detector for a fixed wing's logs.
    Where the data's channels have other names, `reading.channels` stand in for the detector's, in order.
    With `out`, write `detection.json`, `scores.parquet` and a plot for each recording to that folder.
    No alarm means healthy only if the summary's `unjudged_parts` is empty. If nothing could be judged, this raises.
    """
    detector = detector if isinstance(detector, Detector) else load_detector(find_detector(detector))
    with output_folder(out) as folder:
        found = _detections(detector, listed(data), reading)
        found = _save(found, folder) if folder else found
    check_judged(found.summary(), [each.findings for each in found.each])
    return found


def _detections(detector: Detector, sources: list[Source], reading: ReadOptions | None) -> Detections:
    stands_in = bool(reading and reading.channels)
    recordings = read_sources(sources, reading, read_each)  # one at a time, so that a season's logs fit in memory
    return Detections(
        [detect_in(detector, _renamed(each, detector.channels) if stands_in else each) for each in recordings]
    )


def listed(data: Source | Sequence[Source]) -> list[Source]:
    sources = [data] if isinstance(data, Source) else list(data)
    if not sources:
        raise InputError("No data was given.")
    return sources


def read_sources(
    sources: list[Source],
    reading: ReadOptions | None,
    read: Callable[[list[str | Path], ReadOptions | None], Iterable[Recording]] = read_all,
) -> Iterator[Recording]:
    for each in sources:
        if isinstance(each, Recording):
            yield each.select(reading.channels) if reading and reading.channels else each
    if paths := [each for each in sources if not isinstance(each, Recording)]:
        yield from read(paths, reading)


def _check_destination(out: Path, sources: list[Source]) -> None:
    """Fail now rather than after minutes of training."""
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give the name of a file, such as {out / ('mine' + SUFFIX)}.")
    if any(not isinstance(each, Recording) and Path(each).resolve() == out.resolve() for each in sources):
        raise InputError(f"{out} is the data to train on. Give the detector another name.")


def find_detector(name: str | Path) -> Path:
    if Path(name).is_file():
        return Path(name)
    if shipped := SHIPPED_BY_NAME.get(str(name)) or SHIPPED_BY_NAME.get(f"{FOR_LOGS}.{name}"):
        return shipped
    if str(name) in METHODS:
        raise InputError(
            f"'{name}' is a method. Train a detector with `limphome train {name} DATA --out FILE`, or name a "
            f"shipped one: {', '.join(SHIPPED_BY_NAME)}."
        )
    raise InputError(f"There is no detector file or shipped detector '{name}'. {suggest(str(name), SHIPPED_BY_NAME)}")


def _renamed(recording: Recording, names: Sequence[str]) -> Recording:
    if set(names) <= set(recording.channels):
        return recording
    if len(recording.channels) != len(names):
        raise InputError(
            f"The detector takes {len(names)} channels ({', '.join(names)}), and --channels chose "
            f"{len(recording.channels)} ({', '.join(recording.channels)}). Name one for each, in that order."
        )
    return replace(recording, channels=dict(zip(names, recording.channels.values(), strict=True)))


def _save(found: Detections, folder: Path) -> Detections:
    import polars as pl

    from limphome.reports.detection import plot_detection

    count = len(found.each)
    plots = [f"detection{f'-{number}' * (count > 1)}.png" for number in range(1, count + 1)]
    found = replace(found, plots=[folder / name for name in plots])
    stale = {path.name for path in folder.iterdir() if re.fullmatch(r"detection(-\d+)?\.png", path.name)}
    tables = [
        pl.DataFrame(
            {"source": each.source, "target": target, "t_s": each.t_s, "score": telling_scores(scores, obstacles)},
            nan_to_null=True,
        ).with_columns(not_judged=pl.Series([None, *REASONS.values()]).gather(obstacles))
        for each in found.each
        for target, scores, obstacles in zip(each.detector.targets, each.scores, each.obstacles, strict=True)
    ]
    with whole_files(folder, [*sorted(stale | {*plots}), "scores.parquet", "detection.json"]) as scratch:
        for detection, name in zip(found.each, plots, strict=True):
            (scratch / name).write_bytes(plot_detection(detection))
        pl.concat(tables).write_parquet(scratch / "scores.parquet")
        write_json(found.summary(), scratch / "detection.json")
    return found

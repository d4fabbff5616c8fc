"""Recording, watching and imitating a rig's sensors. docs/rig.md describes the sources and the typed commands."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from limphome.api.detectors import find_detector
from limphome.core.errors import InputError
from limphome.core.output import output_file, write_json
from limphome.detectors import Detector, load_detector
from limphome.detectors.stream_monitor import check_judged
from limphome.detectors.vibration.order_tracker import SETTINGS_KEY
from limphome.hil.rig import Source, SourceOptions
from limphome.hil.rig.monitoring.display import live_view
from limphome.hil.rig.monitoring.recorder import recording_path
from limphome.hil.rig.monitoring.session import Session
from limphome.hil.rig.sources.playback import Playback
from limphome.hil.rig.sources.player import play
from limphome.hil.rig.sources.source import check_seconds
from limphome.recordings import ReadOptions, read


def rig_record(
    source: str | Source,
    out: str | Path,
    *,
    seconds: float | None = None,
    commands: Iterable[str] = (),
    **options: Any,
) -> dict[str, Any]:
    """Record a source to a CSV file or a folder, for `seconds` or until Ctrl-C.

    `commands` yields lines as if they were typed, and may wait between them. `options` are those of
    `limphome.hil.rig.SourceOptions`. Returns what `--json` prints.
    """
    summary = _run(source, SourceOptions(**options), None, out, seconds, commands)
    if summary["recording_error"]:
        raise OSError(summary["recording_error"])
    return summary


def rig_watch(
    detector: str | Path | Detector,
    source: str | Source,
    *,
    seconds: float | None = None,
    out: str | Path | None = None,
    commands: Iterable[str] = (),
    act: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Run a detector on a live source. With `out` it records too, and the rest is as for `rig_record`.

    On a MAVLink link, a detector of flight faults watches the vehicle's telemetry, and with `act` answers its alarms.
    No alarm means healthy only if `unjudged_parts` is empty. If nothing could be judged, this raises.
    """
    detector = detector if isinstance(detector, Detector) else load_detector(find_detector(detector))
    if isinstance(source, str) and source.startswith("mavlink:") and (act or SETTINGS_KEY not in detector.settings):
        from limphome.hil.mavlink import companion

        check_seconds(seconds)
        summary = companion.watch(detector, source.removeprefix("mavlink:"), seconds=seconds, act=act, out=out)
    elif act:
        raise InputError("Only a vehicle on a mavlink: link can be acted on. A rig takes commands from a scenario.")
    else:
        summary = _run(source, SourceOptions(**options), detector, out, seconds, commands)
    check_judged(summary, [summary])
    return summary


def rig_play(
    data: str | Path | Sequence[str | Path],
    to: str = "pty",
    *,
    format: str = "text",
    seconds: float | None = None,
    repeat: bool = False,
    timed: bool = False,
    speed: float = 1.0,
    reading: ReadOptions | None = None,
    out: str | Path | None = None,
) -> dict[str, Any]:
    """Serve recordings one after another, in real time, to `pty`, `pty:PATH` or `udp:[HOST:]PORT`.

    `timed` starts each line of text with its time, and `speed` runs the sender's clock fast or slow.
    Returns what `--json` prints, which `out` gets too.
    """
    paths, limit_s = [data] if isinstance(data, str | Path) else list(data), check_seconds(seconds)
    if not paths:
        raise InputError("No recording was given.")
    if not 0.01 <= speed <= 100:
        raise InputError(f"The speed must be from 0.01 to 100, not {speed:g}.")
    playback = Playback([read(path, reading) for path in paths])
    summary = play(playback, to, format, seconds=limit_s, repeat=repeat, timed=timed, speed=speed)
    if out is not None:
        write_json(summary, Path(out))
    return summary


def _run(
    source: str | Source,
    options: SourceOptions,
    detector: Detector | None,
    out: str | Path | None,
    seconds: float | None,
    commands: Iterable[str],
) -> dict[str, Any]:
    limit_s = check_seconds(seconds)
    with (
        output_file(None if out is None else recording_path(out)) as path,
        live_view(session := Session(source, options, detector, path)),
    ):
        return session.run(limit_s, commands)

"""Which reader a file goes to. Its first bytes decide, and its name only where they cannot."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from limphome.core.errors import InputError
from limphome.recordings import limits
from limphome.recordings.logs import ardupilot, bags, dataflash, mavlink, px4, tlog
from limphome.recordings.options import ReadOptions
from limphome.recordings.recording import Recording

if TYPE_CHECKING:
    from limphome.recordings.tables.table import RawTable

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
SUFFIXES = {
    *(".bin", ".log", ".tlog", ".ulg", ".bag", ".active", ".db3", ".mcap", ".wav", ".parquet"),
    *(".mat", ".tdms", ".lvm"),
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    *TEXT_SUFFIXES,
    *_JSON_SUFFIXES,
}
_TEXT_LOG = re.compile(rb"(^|\r)(\xef\xbb\xbf)?FMT, ?\d+, ?\d+, ?\w+,", re.MULTILINE)
_JSON = re.compile(rb"(\xef\xbb\xbf)?\s*(\{|\[\s*[\[{\]])")


def suffix(path: Path) -> str:
    """The ending that says what a file is, in lower case and without `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_ros2_bag(folder: Path) -> bool:
    names = (each.name.lower().removesuffix(".zstd") for each in folder.iterdir())
    return (folder / "metadata.yaml").is_file() and any(each.endswith((".db3", ".mcap")) for each in names)


def open_file(path: Path, options: ReadOptions) -> list[Recording]:
    """All that a file holds, as it is: one recording, or one for each variant."""
    parts = path.iterdir() if path.is_dir() else [path]
    limits.check_size(sum(each.stat().st_size for each in parts), limits.MOST_BYTES, "a log or table")
    if path.is_dir() or suffix(path) in (".db3", ".mcap"):
        return [bags.read_ros2(path)]
    with path.open("rb") as file:
        head = file.read(1 << 16)
    if not head:
        raise InputError("it is empty.")
    is_packet = head[0] == 0 and head[tlog.STAMP_BYTES :].startswith((bytes([tlog.MAGIC_1]), bytes([tlog.MAGIC_2])))
    if head.startswith(px4.MAGIC):
        return [px4.read(path)]
    if head.startswith(bags.MAGIC):
        return [bags.read_ros1(path)]
    if head.startswith((b"RIFF", b"RIFX", b"RF64")):
        from limphome.recordings import wav

        return [wav.read(path)]
    if head.startswith((b"MATLAB ", b"TDSm")) or path.suffix.lower() == ".mat":
        from limphome.recordings.daq import matlab, tdms

        return [(tdms if head.startswith(b"TDSm") else matlab).read(path, options)]
    if is_packet or path.suffix.lower() == ".tlog":
        return [mavlink.read(path, options.system)]
    if head.count(dataflash.MAGIC + b"\x80") > 2 or head.startswith(dataflash.MAGIC):
        return [ardupilot.interpret(dataflash.read_binary(path))]
    if _TEXT_LOG.search(head):
        return [ardupilot.interpret(dataflash.read_text(path))]
    return _open_table(path, head, options)


def _open_table(path: Path, head: bytes, options: ReadOptions) -> list[Recording]:
    from limphome.recordings import parquet  # these load Polars, which logs can do without
    from limphome.recordings.tables import signals

    if head.startswith(parquet.MAGIC) and (saved := parquet.read_saved(path)):
        return [saved]
    return signals.recordings(table_in(path, options.sheet, options.decimal), options)


def table_in(path: Path, sheet: str | None, decimal: str | None, *, keep_text: bool = False) -> "RawTable":
    """The cells of a file that is no log. With `keep_text`, a text file's numbers stay as they were typed."""
    from limphome.recordings import parquet
    from limphome.recordings.tables import delimited, excel, json_tables

    head = delimited.first_bytes(path)
    if head.startswith(parquet.MAGIC):
        return parquet.read_table(path)
    if head.startswith(excel.MAGICS) and suffix(path) != ".zip":
        return excel.read(path, sheet)
    if not delimited.is_text(head):
        raise InputError(
            "it is no log that limphome knows, nor a table in UTF-8 text, which Excel calls CSV UTF-8. It reads "
            "ArduPilot .bin and .log, MAVLink .tlog, PX4 .ulg, ROS bags, CSV, Excel, JSON, Parquet, WAV, "
            "MATLAB .mat and TDMS. Only text may be gzipped."
        )
    if _JSON.match(head) or suffix(path) in _JSON_SUFFIXES:
        return json_tables.read(path)
    return delimited.read(path, decimal, keep_text=keep_text)

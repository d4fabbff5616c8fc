"""The limits on a compressed ROS 2 bag. rosbags unzips with none, so a bag is measured before that opens it."""

import io
import re
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from limphome.core.errors import import_extra
from limphome.recordings import limits

_BLOCK_BYTES = 1 << 22
_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_BY_MESSAGE = re.compile(rb"compression_mode:\W*message", re.IGNORECASE)
_MCAP_MAGIC = b"\x89MCAP0\r\n"
_MCAP_RECORD, _MCAP_CHUNK_OPCODE = struct.Struct("<BQ"), 6  # opcode and length
_MCAP_CHUNK_HEAD = struct.Struct("<28xI")  # times, size and checksum, then the length of the codec's name


def check_unzipped_size(bag: Path) -> None:
    """ROS 2 can compress whole files, the chunks of an MCAP file, and each message. Damage is for rosbags to name."""
    total = 0
    with suppress(EOFError, struct.error):
        for count in _unzipped_counts(bag):
            total += count
            limits.check_size(total, limits.MOST_BYTES, "a bag, unzipped")


def _unzipped_counts(bag: Path) -> Iterator[int]:
    is_by_message = bag.is_dir() and _BY_MESSAGE.search((bag / "metadata.yaml").read_bytes())
    for file in sorted(bag.iterdir()) if bag.is_dir() else [bag]:
        if file.suffix == ".zstd":
            with _unzipping("zstd", file) as content:
                yield from _counts(content)
        if file.name.endswith((".mcap", ".mcap.zstd")):
            with _unzipping("zstd", file) if file.suffix == ".zstd" else file.open("rb") as content:
                for codec, chunk in _compressed_chunks(content):
                    yield from _counts_in_memory(codec, chunk)
        if is_by_message and file.suffix in (".db3", ".mcap"):
            with import_extra("rosbags.rosbag2", "logs").Reader(file) as storage:
                for *_, message in storage.messages():
                    yield from _counts_in_memory("zstd", message)


def _compressed_chunks(mcap: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    mcap.seek(len(_MCAP_MAGIC))
    while len(head := mcap.read(_MCAP_RECORD.size)) == _MCAP_RECORD.size:
        opcode, length = _MCAP_RECORD.unpack(head)
        if length > limits.MOST_BYTES:  # it is damaged here
            return
        end = mcap.tell() + length
        if opcode == _MCAP_CHUNK_OPCODE:
            codec = mcap.read(min(*_MCAP_CHUNK_HEAD.unpack(mcap.read(_MCAP_CHUNK_HEAD.size)), length))
            if codec in (b"zstd", b"lz4"):
                yield codec.decode(), mcap.read(min(*struct.unpack("<Q", mcap.read(8)), length))
        mcap.seek(end)


def _counts_in_memory(codec: str, packed: bytes) -> Iterator[int]:
    """Of a piece that rosbags will hold whole."""
    size = 0
    for count in _counts(_unzipping(codec, io.BytesIO(packed))):
        size += count
        limits.check_size(size, limits.MOST_CHUNK_BYTES, "a chunk or message of a bag, unzipped")
        yield count


def _unzipping(codec: str, source: Path | IO[bytes]) -> IO[bytes]:
    return import_extra(_ZSTD if codec == "zstd" else "lz4.frame", "logs").open(source)


def _counts(content: IO[bytes]) -> Iterator[int]:
    while block := content.read1(_BLOCK_BYTES):  # type: ignore[attr-defined]
        yield len(block)

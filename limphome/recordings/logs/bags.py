"""ROS bags, through rosbags.

A crash leaves a ROS 1 bag without its index, which rosbags needs. So its records are walked in order here.
"""

import bz2
import io
import mmap
import struct
from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from limphome.core.errors import InputError, import_extra
from limphome.recordings import limits, progress
from limphome.recordings.logs import framing, mavros, unzipped
from limphome.recordings.recording import Recording

MAGIC = b"#ROSBAG V2.0\n"
LONGEST_ARRAY = 64  # longer ones are images, scans and the like
_OP_FIELD = b"\x04\x00\x00\x00op="  # every record's header has it


def read_ros1(path: Path) -> Recording:
    walker = _Walker()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        topics = _collect(walker.messages(data, path))
    return mavros.recording(topics, "ROS bag", path.stem, walker.losses())


@limits.refusing("it cannot be opened as a ROS 2 bag")
def read_ros2(path: Path) -> Recording:
    highlevel, typesys = (import_extra(f"rosbags.{name}", "logs") for name in ("highlevel", "typesys"))
    unzipped.check_unzipped_size(path)
    with highlevel.AnyReader([path], default_typestore=typesys.get_typestore(typesys.Stores.LATEST)) as bag:
        known = [each for each in bag.connections if each.msgtype in bag.typestore.fielddefs]
        unknown = sorted({each.topic for each in bag.connections if each not in known})
        topics = _collect(
            (each.topic, stamp_ns, bag.deserialize(raw, each.msgtype))
            for each, stamp_ns, raw in (bag.messages(known) if known else ())
        )
    losses = [f"The bag does not define the messages of: {', '.join(unknown)}."] if unknown else []
    return mavros.recording(topics, "ROS 2 bag", path.stem, losses)


def _collect(messages: Iterator[tuple[str, int, Any]]) -> mavros.Topics:
    """Messages of one topic can differ in their arrays' lengths, so rows are kept by their set of fields."""
    rows: dict[tuple[str, tuple[str, ...]], array[float]] = defaultdict(lambda: array("d"))
    for topic, stamp_ns, message in messages:
        fields: dict[str, float] = {"": stamp_ns}
        _flatten(message, "", fields)
        rows[topic.lstrip("/"), tuple(fields)].extend(fields.values())
    pieces = defaultdict(list)
    for (topic, names), numbers in rows.items():
        stamps_ns, *columns = np.frombuffer(numbers).reshape(-1, len(names)).T
        for name, column in zip(names[1:], columns, strict=True):
            pieces[topic + name].append((stamps_ns, column))
    return {
        name: parts[0] if len(parts) == 1 else tuple(map(np.concatenate, zip(*parts, strict=True)))
        for name, parts in pieces.items()
    }


def _flatten(value: Any, name: str, into: dict[str, float]) -> None:
    """The numbers in a message, named as `rostopic echo -p` names them."""
    if isinstance(value, int | float):
        into[name] = value
    elif isinstance(value, np.ndarray | list):
        if len(value) <= LONGEST_ARRAY:
            for index, item in enumerate(value.tolist() if isinstance(value, np.ndarray) else value):
                _flatten(item, f"{name}{index}", into)
    elif hasattr(value, "nanosec"):
        into[name] = value.sec * 10**9 + value.nanosec
    elif not isinstance(value, str):
        for field, item in vars(value).items():
            if not field.isupper():  # constants
                _flatten(item, f"{name}.{field}", into)


class _Walker:
    """Reads a ROS 1 bag from front to back, and finds its footing again after damage."""

    def __init__(self) -> None:
        self.format = import_extra("rosbags.rosbag1.reader", "logs")
        self.typesys = import_extra("rosbags.typesys", "logs")
        self.store = self.typesys.get_typestore(self.typesys.Stores.EMPTY)
        self.connections: dict[int, tuple[str, str]] = {}
        self.holes: list[tuple[int, int]] = []
        self.cut_bytes = self.undecoded = self.unzipped_bytes = 0
        self.is_indexed = False

    def losses(self) -> list[str]:
        losses = framing.damage(np.array(self.holes), self.cut_bytes)
        if self.undecoded:
            losses.append(f"Skipped {self.undecoded:,} damaged message(s) or compressed chunk(s).")
        return losses or ([] if self.is_indexed else ["The bag was not closed, so its end may be missing."])

    def messages(self, data: mmap.mmap, path: Path) -> Iterator[tuple[str, int, Any]]:
        with progress.reading(path) as advance:
            shown = 0
            for header, body, end in self._records(data, len(MAGIC)):
                yield from self._handle(header, body)
                if end - shown > framing.BLOCK_BYTES:
                    advance(end - shown)
                    shown = end
                    if hasattr(mmap, "MADV_DONTNEED"):
                        data.madvise(mmap.MADV_DONTNEED)

    def _handle(self, header: Any, body: bytes) -> Iterator[tuple[str, int, Any]]:
        kind, kinds = header.get_uint8("op"), self.format.RecordType
        self.is_indexed |= kind == kinds.CHUNK_INFO
        try:
            if kind == kinds.MSGDATA:
                topic, message_type = self.connections[header.get_uint32("conn")]
                yield topic, header.get_time("time"), self.store.deserialize_ros1(body, message_type)
            elif kind == kinds.CONNECTION and header.get_uint32("conn") not in self.connections:
                about = self.format.Header.read(io.BytesIO(struct.pack("<I", len(body)) + body))
                message_type = self.format.normalize_msgtype(about.get_string("type"))
                if message_type not in self.store.fielddefs:
                    definition = about.get_string("message_definition")
                    self.store.register(self.typesys.get_types_from_msg(definition, message_type))
                self.connections[header.get_uint32("conn")] = header.get_string("topic"), message_type
            elif kind == kinds.CHUNK and body:
                module = {"bz2": bz2, "lz4": import_extra("lz4.frame", "logs")}[header.get_string("compression")]
                chunk = module.open(io.BytesIO(body)).read(min(header.get_uint32("size"), limits.MOST_CHUNK_BYTES) + 1)
                self.unzipped_bytes += len(chunk)
                limits.check_size(len(chunk), limits.MOST_CHUNK_BYTES, "a chunk of a bag, unzipped")
                limits.check_size(self.unzipped_bytes, limits.MOST_BYTES, "a bag, unzipped")
                for inner, inner_body, _ in self._records(chunk, 0):
                    yield from self._handle(inner, inner_body)
        except InputError:
            raise
        except Exception:  # each decoder has its own errors for damaged bytes
            self.undecoded += 1

    def _records(self, data: bytes | mmap.mmap, start: int) -> Iterator[tuple[Any, bytes, int]]:
        """Each record's header, body and end. The records in an uncompressed chunk follow it as they stand."""
        while start < len(data):
            if record := self._record_at(data, start):
                yield record
                start = record[2]
            elif (found := self._next_record(data, start + 1)) is not None:
                self.holes.append((start, found))
                start = found
            else:
                self.cut_bytes += len(data) - start
                return

    def _record_at(self, data: bytes | mmap.mmap, start: int) -> tuple[Any, bytes, int] | None:
        with suppress(self.format.ReaderError, struct.error, UnicodeDecodeError):
            first = start + 8 + struct.unpack_from("<I", data, start)[0]
            if first - start < 4096:
                header = self.format.Header.read(io.BytesIO(data[start:first]))
                header.get_uint8("op")
                is_plain = header.get("compression") == b"none"
                last = first + (0 if is_plain else struct.unpack_from("<I", data, first - 4)[0])
                if last <= len(data):
                    return header, data[first:last], last
        return None

    def _next_record(self, data: bytes | mmap.mmap, start: int) -> int | None:
        while (field := data.find(_OP_FIELD, start)) >= 0:
            for candidate in range(max(field - 128, start), field):
                if self._record_at(data, candidate):
                    return candidate
            start = field + 1
        return None

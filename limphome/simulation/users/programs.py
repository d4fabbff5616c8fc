"""A user's program or microcontroller, in lockstep over the line protocol of docs/controllers.md."""

import codecs
import json
import re
import sys
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any

from limphome.core.errors import InputError
from limphome.scenarios.external_code import Program, SerialDevice
from limphome.simulation.users.interface import Belief, NumericInstance, Offer, RunFailure, check_rate, plain_name
from limphome.simulation.users.processes import LAST_WORDS_S, Child

PROTOCOL_VERSION = 1
LONGEST_LINE = 65_536
DECLARATIONS = ("limphome", "rate_hz", "settings", "inputs", "outputs")


class LineInstance(NumericInstance):
    """The protocol, over any link."""

    def __init__(self, offer: Offer) -> None:
        super().__init__(offer)
        self._greeting = f"limphome {PROTOCOL_VERSION} {offer.role}\n".encode()
        self._outputs: list[str] = []
        self._tick, self._is_posted = 0, False
        self._failure: RunFailure | None = None

    @abstractmethod
    def _greet(self) -> list[bytes]:
        """Open the link, and return the first line of the reply."""

    @abstractmethod
    def _write(self, data: bytes) -> None: ...

    @abstractmethod
    def _read_line(self) -> bytes: ...

    def start(self) -> None:
        offer, declared = self.offer, self._read_declarations()
        self.reads([self._known("input", each, offer.input_for(each), offer.inputs) for each in declared["inputs"]])
        self._outputs = [
            self._known("output", each, offer.output_for(each), offer.outputs) for each in declared["outputs"]
        ]
        if declared["rate_hz"]:
            self.rate_hz = self._declared_rate_hz(declared["rate_hz"])
        self.settings = declared["settings"]
        lines = [line for each in self.settings for line in _setting_lines(each, offer.setting(each, 1 / self.rate_hz))]
        self._write("".join(lines).encode())

    def post(self, row: list[float], health: Mapping[str, Belief]) -> None:
        self._write(f"{' '.join(['tick', *map(repr, [self._tick, *self.numbers(row, health)])])}\n".encode())
        self._is_posted = True

    def answer(self, row: list[float], health: Mapping[str, Belief]) -> dict[str, float]:
        if not self._is_posted:
            self.post(row, health)
        words = self._read_answer()
        try:
            if words[0] != b"out" or int(words[1]) != self._tick:
                raise ValueError
            outputs = {name: float(word) for name, word in zip(self._outputs, words[2:], strict=True) if word != b"-"}
        except (ValueError, IndexError):
            raise _nonsense(
                words, f"'out {self._tick}' and a number for each of its {len(self._outputs)} outputs"
            ) from None
        self._tick, self._is_posted = self._tick + 1, False
        return outputs

    def _read_answer(self) -> list[bytes]:
        return self._read_words()

    def _read_words(self) -> list[bytes]:
        while True:
            words = (line := self._read_line()).split()
            if len(line) >= LONGEST_LINE:
                raise _nonsense(words, f"a line of under {LONGEST_LINE:,} bytes")
            if words and not words[0].startswith(b"#"):
                return words
            self._log(line)

    def _log(self, line: bytes) -> None:
        if text := line.decode(errors="replace").strip():
            self.tail.add(f"{text}\n")
            print(text, file=sys.stderr)

    def _read_declarations(self) -> dict[str, list[str]]:
        words, declared = self._greet(), {each: list[str]() for each in DECLARATIONS}
        if words[0].removeprefix(codecs.BOM_UTF8) != b"limphome" or len(words) != 2:
            raise _nonsense(words, f"'limphome {PROTOCOL_VERSION}'")
        if words[1] != b"%d" % PROTOCOL_VERSION:
            raise InputError(
                f"{self.offer.name} speaks version {words[1].decode(errors='replace'):.20} of the protocol, "
                f"and this release of limphome speaks version {PROTOCOL_VERSION}."
            )
        while words[0] != b"outputs":
            words = self._read_words()
            keyword, *names = (each.decode(errors="replace") for each in words)
            if keyword not in declared:
                raise _nonsense(words, "'settings', 'inputs', 'rate_hz' or 'outputs'")
            declared[keyword] += names
        return declared

    def _known(self, what: str, given: str, found: str | None, choices: list[str]) -> str:
        if found is None:
            raise self.offer.unknown(what, given, [each.replace(" ", "_") for each in choices])
        return found

    def _declared_rate_hz(self, words: list[str]) -> float:
        if self.offer.role != "detector":
            raise InputError(f"{self.offer.name} declares a rate_hz, but a controller runs at the scenario's.")
        rate_hz: Any = " ".join(words)
        with suppress(ValueError):
            rate_hz = float(rate_hz)
        check_rate(self.offer.name, rate_hz)
        return rate_hz


class ProgramInstance(LineInstance):
    """A process a run."""

    def __init__(self, program: Program, offer: Offer) -> None:
        super().__init__(offer)
        self._program, self._is_listening = program, False

    def _greet(self) -> list[bytes]:
        program = self._program
        try:
            self._child = Child([program.executable, *program.words[1:]], self.tail, program.folder)
        except OSError as error:
            raise InputError(f"{program.executable} cannot be started: {error.strerror}.") from error
        self._write(self._greeting)
        return self._read_words()

    def _write(self, data: bytes) -> None:
        try:
            self._child.input.write(data)
            self._child.input.flush()
        except OSError:  # it has gone, and reading will find what it said last
            pass

    def _read_line(self) -> bytes:
        self._is_listening = False
        if not (line := self._child.output.readline(LONGEST_LINE)):
            raise self._failure or RunFailure(self._child.ending())
        self._is_listening = True
        return line

    def stop(self, failure: RunFailure) -> bool:
        advice = "" if self._tick else ". A program must flush its output after each answer"
        self._failure = RunFailure(f"{failure}{advice}")
        self._child.kill()
        return True

    def close(self) -> None:
        if hasattr(self, "_child"):
            is_sound = self._is_listening and not self._is_posted
            if is_sound:
                self._write(b"end\n")
            self._child.close(LAST_WORDS_S * is_sound)


class SerialInstance(LineInstance):
    """A board may restart when its port is opened, and talk as it does. So it is greeted until it replies."""

    GREETING_EVERY_S = 1.0

    def __init__(self, device: SerialDevice, offer: Offer) -> None:
        super().__init__(offer)
        self._links = import_module("limphome.hil.rig.sources.links")
        self._link = self._links.SerialLink(device.address, write_timeout_s=offer.scenario.timeout_s or None)
        self._received, self._is_greeting, self._quiet_s = b"", True, 0.0

    def _greet(self) -> list[bytes]:
        try:
            self._link.open()
        except OSError as error:
            raise InputError(f"{self.offer.name} cannot be opened: {error}") from error
        self._link.discard_input()  # the end of an earlier run
        self._write(b"\n" + self._greeting)
        while not (reply := re.search(rb"limphome \d+\s*$", line := self._read_line())):
            self._log(line)
        self._is_greeting = False
        return reply[0].split()

    def _read_answer(self) -> list[bytes]:
        words = self._read_words()
        while not self._tick and words[0].decode(errors="replace") in DECLARATIONS:  # it was greeted twice
            words = self._read_words()
        return words

    def _write(self, data: bytes) -> None:
        try:
            self._link.write(data)
        except OSError as error:
            raise RunFailure(f"lost its serial port: {error}") from None

    def _read_line(self) -> bytes:
        while not self._failure and b"\n" not in self._received and len(self._received) < LONGEST_LINE:
            try:
                self._received += (data := self._link.read())
            except OSError as error:
                raise RunFailure(f"lost its serial port: {error}") from None
            self._quiet_s += 0.0 if data else self._links.WAIT_S
            if self._is_greeting and self._quiet_s >= self.GREETING_EVERY_S:
                self._quiet_s = 0.0
                self._write(b"\n" + self._greeting)
        if self._failure:
            self._log(self._received[-200:])
            raise self._failure
        line, _, self._received = self._received.partition(b"\n")
        return line

    def stop(self, failure: RunFailure) -> bool:
        self._failure = RunFailure(f"{failure}{'. Check the port and the baud rate' * self._is_greeting}")
        return True

    def close(self) -> None:
        if not self._is_greeting and not self._failure:
            with suppress(RunFailure):
                self._write(b"end\n")
        self._link.close()


def _setting_lines(name: str, value: Any) -> Iterator[str]:
    """A line for a value or a list of values. A table, or a list of lists or tables, gives a line for each."""
    values = value if isinstance(value, list) else [value]
    if isinstance(value, dict) or any(isinstance(each, dict | list) for each in values):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _setting_lines(f"{name}.{plain_name(str(key))}", each)
    elif value is not None:
        words = [json.dumps(int(each) if isinstance(each, bool) else each) for each in values]
        yield " ".join(["set", name, *words]) + "\n"


def _nonsense(words: list[bytes], wanted: str) -> RunFailure:
    return RunFailure(f"wrote {b' '.join(words).decode(errors='replace')[:80]!r} in place of {wanted}")

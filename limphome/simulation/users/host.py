"""All the user's code of one batch: started, called under a time limit, and closed. A failure ends only its own run."""

import logging
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from limphome.core.errors import InputError, suggest
from limphome.scenarios.external_code import Fmu, Program, SerialDevice
from limphome.simulation.jobs import Job
from limphome.simulation.users.classes import USERS_ERRORS, ClassInstance, explain, where_it_was
from limphome.simulation.users.fmus import FmuInstance, unpacked
from limphome.simulation.users.interface import Instance, Offer, OutputTail, RunFailure, untaken
from limphome.simulation.users.programs import ProgramInstance, SerialInstance
from limphome.simulation.users.watchdog import Patience, can_interrupt, interrupt, interruptible, watching

MOST_RUNS, MOST_CODES = 1 << 12, 1 << 6
START, CLOSE = 0, (1 << 40) - 1  # the numbers of those calls; the others count from 1
FAILED = object()  # in place of an answer

log = logging.getLogger(__name__)


class Call(NamedTuple):
    """Of the user's code. Its mark is one number, which another thread or process can read at any moment."""

    number: int
    code: int
    run: int

    @property
    def mark(self) -> int:
        return (self.number * MOST_CODES + self.code) * MOST_RUNS + self.run + 1

    @classmethod
    def of(cls, mark: int) -> "Call":
        rest, run = divmod(mark - 1, MOST_RUNS)
        return cls(*divmod(rest, MOST_CODES), run)


@dataclass
class Supervision:
    """How a batch's calls are watched.

    Attributes:
        marks: its one item is the mark of the call under way, or 0.
        fatal: the calls that have killed a process before, and how. They fail without being made.
        scratch: a folder that is removed even if this process dies.
        make_elsewhere: what starts a class or an FMU in a process of its own, if they must not run in this one.
    """

    patience: Patience = field(default_factory=Patience)
    marks: Any = field(default_factory=lambda: [0])
    fatal: Mapping[Call, str] = field(default_factory=dict)
    scratch: Path | None = None
    make_elsewhere: Callable[[Offer], Instance] | None = None


def maker_of(offer: Offer, resources: ExitStack, scratch: Path | None) -> Callable[[Offer], Instance]:
    """What makes an instance of the offer's code for each run."""
    code = offer.scenario.user_code[offer.name]
    if isinstance(code, Program):
        return partial(ProgramInstance, code)
    if isinstance(code, SerialDevice):
        return partial(SerialInstance, code)
    if isinstance(code, Fmu):
        return partial(FmuInstance, resources.enter_context(unpacked(code, scratch)))
    return partial(ClassInstance, offer.scenario.user_class(offer.name))


@contextmanager
def as_run_failures() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except USERS_ERRORS as error:
        raise RunFailure(f"raised {explain(error)}") from None


class Instances:
    """One controller or detector, for each run of a batch.

    Attributes:
        signals: what a row must hold for them.
        failures: by run, what went wrong, as in "the controller raised ...".
    """

    def __init__(self, host: "Host", code: int, instances: list[Instance], role: str) -> None:
        self.each, self.failures, self._role = instances, dict[int, str](), role
        self._marks, self._fatal = host.supervision.marks, {c.mark: why for c, why in host.supervision.fatal.items()}
        self._first_mark, self._closed = Call(0, code, 0).mark, set[int]()

    def start(self) -> None:
        for run, instance in enumerate(self.each):
            instance.prepare()
            self.call(run, START, instance.start)
        started = [each for run, each in enumerate(self.each) if run not in self.failures]
        self.signals = list(dict.fromkeys(["t_s", *(name for each in started for name in each.inputs)]))
        self.rates_hz = {each.rate_hz for each in started}
        for each in started:
            each.bind(self.signals)

    def call(self, run: int, number: int, method: Callable[..., Any], *arguments: Any) -> Any:
        """What the method returns, or FAILED."""
        mark = self._first_mark + number * (MOST_CODES * MOST_RUNS) + run
        try:
            try:
                if mark in self._fatal:
                    raise RunFailure(self._fatal[mark])
                self._marks[0] = mark
                return method(*arguments)
            finally:
                self._marks[0] = 0
        except InputError:
            raise
        except RunFailure as failure:
            self.fail(run, f"{failure}{where_it_was(failure)}")
        except USERS_ERRORS as error:
            self.fail(run, f"raised {explain(error)}")
        return FAILED

    def fail(self, run: int, deed: str) -> None:
        if run not in self.failures:
            self.failures[run] = ""
            self._close(run)  # first, as a process may still be printing
            self.failures[run] = f"the {self._role} {deed}{self.each[run].tail}"

    def close(self) -> None:
        with ExitStack() as stack:
            for run in range(len(self.each)):
                stack.callback(self._close, run)

    def _close(self, run: int) -> None:
        if run not in self._closed:
            self._closed.add(run)
            had_failed = run in self.failures
            if self.call(run, CLOSE, self.each[run].close) is FAILED and not had_failed:
                log.warning("After its run had ended, %s", self.failures.pop(run))


class Host(ExitStack):
    """Whatever it starts is closed when its block ends."""

    def __init__(self, jobs: Sequence[Job], supervision: Supervision) -> None:
        super().__init__()
        self.jobs, self.supervision = jobs, supervision
        self._started: list[Instances] = []
        self._overdue: tuple[int, RunFailure] | None = None
        self._can_interrupt = can_interrupt()

    def start(self, offer: Offer, is_batched: bool = False) -> Instances:
        """An instance for each job, or one for all. Each is made the offer with its own job's scenario."""
        if not self._started:
            self._watch()
        is_in_process = not isinstance(offer.scenario.user_code[offer.name], Program | SerialDevice)
        make = (is_in_process and self.supervision.make_elsewhere) or maker_of(offer, self, self.supervision.scratch)
        made = [make(replace(offer, scenario=job.scenario)) for job in (self.jobs[:1] if is_batched else self.jobs)]
        self._started.append(instances := Instances(self, len(self._started), made, offer.role))
        self.callback(instances.close)
        instances.start()
        return instances

    def check_parameters(self) -> None:
        """Refuse one that none of the code has taken. Only a batch that runs all of the scenario's code can tell."""
        names = list(dict.fromkeys(each.each[0].offer.name for each in self._started))
        if set(names) != set(self.jobs[0].scenario.stepped_code):
            return
        settings = defaultdict[int, list[str]](list)
        for instances in self._started:
            for run, instance in enumerate(instances.each):
                settings[run] += instance.settings
        for run, taken in settings.items():
            has_all = all(run < len(each.each) and run not in each.failures for each in self._started)
            for name in untaken(self.jobs[run].scenario.parameters, taken) if has_all else ():
                raise InputError(f"The parameter '{name}' is not taken by {' or '.join(names)}. {suggest(name, taken)}")

    def _watch(self) -> None:
        marks, timeout_s = self.supervision.marks, self.jobs[0].scenario.timeout_s
        if self._can_interrupt and timeout_s:
            self.enter_context(interruptible(self._raise_if_overdue))
        self.enter_context(watching(lambda: marks[0], self._stop, timeout_s, self.supervision.patience))
        if threading.current_thread() is threading.main_thread():  # the streams are the whole process's
            self.enter_context(redirect_stdout(_Tee(sys.stdout, self._tail_now)))
            self.enter_context(redirect_stderr(_Tee(sys.stderr, self._tail_now)))

    def _instance_at(self, mark: int) -> Instance:
        call = Call.of(mark)
        return self._started[call.code].each[call.run]

    def _tail_now(self) -> OutputTail | None:
        """That of the class or FMU that is being called. A program's is filled from its own streams."""
        instance = self._instance_at(mark) if (mark := self.supervision.marks[0]) else None
        is_its_own = isinstance(instance, ClassInstance | FmuInstance)
        return (
            instance.tail if instance and is_its_own and threading.current_thread() is threading.main_thread() else None
        )

    def _stop(self, mark: int, failure: RunFailure) -> None:
        if not self._instance_at(mark).stop(failure) and self._can_interrupt:
            self._overdue = mark, failure
            interrupt()

    def _raise_if_overdue(self) -> None:
        if self._overdue and self._overdue[0] == self.supervision.marks[0]:
            raise RunFailure(*self._overdue[1].args)


class _Tee:
    """A stream that also keeps, for each run, the end of what its code has printed."""

    def __init__(self, stream: Any, tail_now: Callable[[], OutputTail | None]) -> None:
        self._stream, self._tail_now = stream, tail_now

    def write(self, text: str) -> int:
        if tail := self._tail_now():
            tail.add(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

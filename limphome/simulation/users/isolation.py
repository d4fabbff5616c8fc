"""Keeping a user's class or FMU from taking limphome down with it.

A simulated batch runs whole in the helper process, where it is as fast as it is here. If that dies, the batch is run
again, and the call that killed it fails without being made. A live run cannot be repeated, so its loop stays here, and
only the user's code is in the helper.
"""

import logging
import marshal
import mmap
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import CodeType
from typing import Any

import cloudpickle

from limphome.core.errors import InputError
from limphome.core.local_modules import local_modules_now, pickled_with_local_modules
from limphome.detectors.detector import method_in
from limphome.detectors.methods import METHODS, is_ours
from limphome.scenarios.class_names import NamedClass
from limphome.scenarios.external_code import Fmu
from limphome.scenarios.scenario import Scenario
from limphome.simulation.jobs import Job, Outcome, RunOptions
from limphome.simulation.loop import warm_up
from limphome.simulation.users.classes import users_imports
from limphome.simulation.users.helper import HelperDied, helper_process, tell
from limphome.simulation.users.host import Call, Supervision, as_run_failures, maker_of
from limphome.simulation.users.interface import Instance, Offer, RunFailure
from limphome.simulation.users.watchdog import Patience, watching

GRACE_S = 1.0  # in which the helper may break off a call by itself, and so save its other runs

Runner = Callable[[Sequence[Job], RunOptions, Supervision], list[Outcome]]
Fatal = dict[Call, str]

log = logging.getLogger(__name__)


def run_isolated(run: Runner, jobs: Sequence[Job], options: RunOptions, patience: Patience) -> list[Outcome]:
    """What `run` gives for jobs that share their code."""
    if not _needs_helper(jobs[0].scenario):
        return run(jobs, options, Supervision(patience))
    if jobs[0].is_live:
        is_copied = not _passed_classes(jobs)  # nothing could tell in time whether they share anything
        return run(jobs, options, Supervision(patience, make_elsewhere=RemoteInstance if is_copied else None))
    return _run_surviving(run, jobs, options, patience)


def _needs_helper(scenario: Scenario) -> bool:
    """A method that the caller has registered exists only in this process."""
    stepped = [scenario.user_code[name] for name in scenario.stepped_code]
    names = [*scenario.detector, *(each.detector for each in scenario.recordings)]
    methods = [name if name in METHODS else method_in(scenario.locate(name)) for name in names if stepped]
    is_registered = any(each in METHODS and not is_ours(each) for each in methods)
    is_exposed = any(isinstance(each, type | NamedClass | Fmu) for each in stepped)
    return is_exposed and bool(scenario.timeout_s) and not is_registered


def _run_surviving(
    run: Runner, jobs: Sequence[Job], options: RunOptions, patience: Patience, fatal: Fatal | None = None
) -> list[Outcome]:
    """Halving the batch after each death keeps the runs that are made again few. `fatal` is None before any."""
    has_died, fatal = fatal is not None, fatal or {}
    scenario, call, packed = jobs[0].scenario, None, pickled_with_local_modules(jobs, _KeepsFileNames)
    if packed is None:  # a class that was passed holds a lock, a session or the like
        return run(jobs, options, Supervision(patience))
    try:
        with helper_process() as helper, _shared_marks(helper.folder) as marks:
            attempt = helper.run_risky if has_died else helper.run
            if has_died:
                helper.call(_load_kernel, pickled_with_local_modules(jobs[0]))
            try:
                with watching(lambda: marks[0], lambda _, why: helper.stop(why), scenario.timeout_s, patience, GRACE_S):
                    arguments = run, packed, options._replace(advance=tell), patience, fatal, helper.folder
                    outcomes, learnt = attempt(_run_in_helper, *arguments, listen=options.advance)
            finally:
                call = Call.of(marks[0]) if marks[0] else None
    except HelperDied as death:
        is_shared = len(jobs) > 1 and getattr(scenario.user_class(scenario.controller), "batched", False)
        if call and not is_shared:
            fatal = fatal | {call: str(death)}
        elif len(jobs) == 1:
            raise InputError(f"Between two calls of your code, the process that ran it {death}") from None
        else:
            log.warning("The process of %d runs %s. They are made again apart.", len(jobs), str(death).split("\n")[0])
        half, outcomes = len(jobs) // 2, []
        for first, end in ((0, half), (half, len(jobs))):
            own = {each._replace(run=each.run - first): why for each, why in fatal.items() if first <= each.run < end}
            outcomes += _run_surviving(run, jobs[first:end], options, patience, own) if first < end else []
        return outcomes
    vars(patience).update(vars(learnt))
    if outcomes is None:
        return run(jobs, options, Supervision(patience, fatal=fatal))
    return outcomes


class _KeepsFileNames(cloudpickle.Pickler):
    """Of code, for its tracebacks."""

    def reducer_override(self, value: Any) -> Any:
        is_code = isinstance(value, CodeType)
        return (marshal.loads, (marshal.dumps(value),)) if is_code else super().reducer_override(value)


def _passed_classes(jobs: Sequence[Job]) -> list[type]:
    return [code for code in jobs[0].scenario.user_code.values() if isinstance(code, type)]


def _load_kernel(packed: bytes) -> None:
    """Once, so that each fork need not."""
    warm_up(pickle.loads(packed), [])


def _run_in_helper(
    run: Runner, packed: bytes, options: RunOptions, patience: Patience, fatal: Fatal, folder: Path
) -> tuple[list[Outcome] | None, Patience]:
    """No outcomes if the batch must run in the caller's process, where a class that was passed has its real self.

    That is when it cannot be copied, or if it has used what it shares with the caller, such as a list to append to.
    """
    cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID.clear()  # or it updates its earlier copy of a class
    try:
        jobs = pickle.loads(packed)
        before = pickled_with_local_modules(passed := _passed_classes(jobs))
    except Exception:
        return None, patience
    try:
        with _shared_marks(folder) as marks:
            outcomes = run(jobs, options, Supervision(patience, marks, fatal, folder))
    finally:
        imported = [sys.modules.pop(name) for name in local_modules_now()]
    has_shared = passed and (imported or pickled_with_local_modules(passed) != before)
    return None if has_shared else outcomes, patience


@contextmanager
def _shared_marks(folder: Path) -> Iterator[Any]:
    with (folder / "marks").open("a+b") as file:
        file.truncate(8)
        with mmap.mmap(file.fileno(), 8) as memory, memoryview(memory) as view, view.cast("q") as marks:
            yield marks


class RemoteInstance(Instance):
    """A class or an FMU in a helper process of its own, which is called each tick."""

    def __init__(self, offer: Offer) -> None:
        super().__init__(offer)
        self._resources = ExitStack()

    def prepare(self) -> None:
        self._helper = self._resources.enter_context(helper_process())
        self._resources.callback(lambda: self._helper.is_free and self._helper.call(_close_hosted))

    def start(self) -> None:
        self.inputs, self.settings, self.rate_hz = self._helper.run(_start_hosted, self.offer, self._helper.folder)

    def bind(self, signals: Sequence[str]) -> None:
        self._helper.call(_call_hosted, "bind", signals)

    def answer(self, row: Any, health: Any) -> Any:
        return self._helper.call(_call_hosted, "answer", row, health)

    def stop(self, failure: RunFailure) -> bool:
        self._helper.stop(failure)
        return True

    def close(self) -> None:
        self._resources.close()


_hosted: list[Instance] = []
_hosting = ExitStack()


def _start_hosted(offer: Offer, folder: Path) -> tuple[list[str], list[str], float]:
    _hosting.enter_context(users_imports(offer.scenario))
    _hosted[:] = [instance := maker_of(offer, _hosting, folder)(offer)]
    _hosting.callback(instance.close)
    _call_hosted("start")
    return instance.inputs, instance.settings, instance.rate_hz


def _call_hosted(method: str, *arguments: Any) -> Any:
    with as_run_failures():
        return getattr(_hosted[0], method)(*arguments)


def _close_hosted() -> None:
    _hosted.clear()
    _hosting.close()

"""Code that hangs, crashes or writes nonsense fails its own run, with its last output, and leaves nothing running."""

import ctypes
import json
import logging
import os
import shlex
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import limphome
from limphome import load_scenario, run_batch
from limphome.simulation.users.watchdog import Patience

pytestmark = pytest.mark.skipif(os.name != "posix", reason="names POSIX signals")

BRIEF = {"detector": "none", "variants": ["aided"], "duration_s": 2, "require": None, "timeout_s": 60}

CLASS = """
import ctypes, os, time

class Brittle:
    def __init__(self, deed="pass"):
        self.deed = deed

    def step(self, signals, health):
        if signals.t_s >= 1 and self.deed != "pass":
            print("last words")
            exec(self.deed)
        return {"heading": 0.25}

    def update(self, signals):
        self.step(signals, {})
"""
PROGRAM = """
import os, subprocess, sys, time
deed = "pass"
for line in sys.stdin:
    word, *rest = line.split(maxsplit=2)
    if word == "limphome":
        print("limphome 1\\nsettings deed\\ninputs t_s\\noutputs heading", flush=True)
    elif word == "set":
        deed = eval(rest[1])
    elif word == "tick":
        if float(rest[1]) >= 1 and deed != "pass":
            print("last words", file=sys.stderr)
            exec(deed)
        print("out", rest[0], 0.25, flush=True)
"""
SEGFAULT = "ctypes.string_at(0)"


@pytest.fixture
def brittle(tmp_path):
    (tmp_path / "brittle.py").write_text(CLASS)
    return f"{tmp_path / 'brittle.py'}:Brittle"


@pytest.fixture
def program(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    return "exec:" + shlex.join([sys.executable, "-IS", str(tmp_path / "program.py")])


def beside_sound_runs(controller, values, impatient=()):
    """The errors of runs that each have one of these values, in a batch with two that must not notice.

    Only the runs that are meant to hang have little time, so that a busy machine fails no other.
    """
    scenario = load_scenario("usv-healthy", BRIEF | {"controller": controller})
    changes = [{"parameters.deed": each} | ({"timeout_s": 2} if each in impatient else {}) for each in values]
    broken = [load_scenario(scenario, each) for each in changes]
    first, *failed, last = run_batch([scenario, *broken, scenario])
    assert first == last == run_batch([scenario])[0] and first["error"] is None
    assert [each["time_s"] for each in failed] == [1] * len(values)
    return [each["error"] for each in failed]


def running_from(folder):
    listed = psutil.process_iter(["cmdline", "status"])
    return [
        each
        for each in listed
        if str(folder) in " ".join(each.info["cmdline"] or []) and each.info["status"] != "zombie"
    ]


def has_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until(condition):
    for _ in range(2400):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("it never came about")


def test_a_class_fails_only_its_own_run(brittle):
    deeds = {
        "while True: pass": "hung",
        "time.sleep(999)": "hung",
        "while True:\n try: time.sleep(9)\n except Exception: pass": "hung",
        "sum(__import__('itertools').repeat(0))": "hung",  # in C, deaf to signals, and holding the interpreter's lock
        SEGFAULT: "crashed: Segmentation fault",
        "os._exit(0)": "exited with status 0",
    }
    errors = beside_sound_runs(brittle, deeds, list(deeds)[:4])
    for error, (deed, words) in zip(errors, deeds.items(), strict=True):
        assert error.startswith(f"At 1 s the controller {words}"), deed
        assert "last words" in error and "Its last answer: heading = 0.25" in error
        assert 'brittle.py", line 11' in error or "_exit" in deed


def test_a_program_fails_only_its_own_run_and_takes_its_children_with_it(program, tmp_path):
    sleeper = [sys.executable, "-c", "import time; time.sleep(999)", str(tmp_path)]
    deeds = {
        f"subprocess.Popen({sleeper}); time.sleep(999)": "hung",
        "os.abort()": "crashed: Abort",
        "sys.exit(0)": "exited with status 0",
        "print('hello', flush=True)": "wrote 'hello' in place of 'out 20'",
        "print('out 19 0', flush=True)": "wrote 'out 19 0'",
        "print('out 20 1,5', flush=True)": "wrote 'out 20 1,5'",
        "print('out 20 0 0', flush=True)": "wrote 'out 20 0 0'",
        "print('out 20 nan', flush=True)": "gave nan for 'heading'",
        "while True: os.write(1, b'\\xff' * 999)": "wrote '\ufffd",
    }
    for error, words in zip(beside_sound_runs(program, deeds, list(deeds)[:1]), deeds.values(), strict=True):
        assert error.startswith(f"At 1 s the controller {words}")
        assert "last words" in error and "Its last answer: heading = 0.25" in error
    assert running_from(tmp_path) == []


def test_an_fmu_fails_only_its_own_run(make_fmu, tmp_path):
    step = """if (t_s < 0.99 || !deed) return 0;
        puts("last words");
        if (deed == 1) for (volatile int on = 1; on;) {}
        if (deed == 2) *(volatile int *)0 = 0;
        return 3;"""
    fmu = make_fmu(tmp_path / "unit.fmu", {"parameter": {"deed": 0}, "output": {"heading": 0.25}}, step)
    hung, crashed, refused = beside_sound_runs(fmu, [1, 2, 3], [1])
    assert "hung" in hung and "Segmentation fault" in crashed and "status 'error'" in refused
    assert "last words" in hung and "last words" in crashed


@pytest.mark.parametrize("role", ["controller", "detector"])
def test_a_crash_on_a_rig_fails_the_run_and_the_rig_is_closed_in_good_order(brittle, role):
    scores = limphome.run("usv-healthy", BRIEF | {role: brittle, "parameters.deed": SEGFAULT, "rig": {}}).scores[
        "aided"
    ]
    assert f"the {role} crashed: Segmentation fault" in scores["error"] and "missed_deadlines" in scores


def test_a_passed_class_may_crash_and_still_shares_what_it_holds():
    seen, gains = [], SimpleNamespace(kp=0.5)

    class Spy:
        def __init__(self, route):
            self.exits = route.speed_mps > 1

        def step(self, signals, health):
            seen.append((self.exits, signals.t_s, gains.kp))
            return os._exit(7) if self.exits and signals.t_s >= 1 else {}

    gains.kp = 2.0
    varied = [load_scenario("usv-healthy", BRIEF | {"controller": Spy, "route.speed_mps": each}) for each in (1, 1.1)]
    sound, broken = run_batch(varied)
    assert sound["error"] is None and broken["error"].startswith("At 1 s the controller exited with status 7")
    assert sorted(seen) == [(False, tick / 20, 2) for tick in range(41)] + [(True, tick / 20, 2) for tick in range(20)]


def test_a_passed_class_is_as_it_is_in_memory_each_time(monkeypatch, capsys, caplog):
    class Tells:
        def __init__(self):
            print("printed")
            logging.getLogger("mine").info("logged")

        def step(self, signals, health):
            return {"controller.told": getattr(self, "extra", 0) + np.random.random()}

    def told():
        np.random.seed(4)
        return limphome.run("usv-healthy", BRIEF | {"controller": Tells}).trace["controller.told"][0]

    caplog.set_level(logging.INFO)
    Tells.extra = 10
    with_extra = told()
    del Tells.extra
    assert (with_extra - 10, told()) == pytest.approx([np.random.RandomState(4).random()] * 2, abs=1e-5)
    assert capsys.readouterr().out == "printed\n" * 2 and caplog.messages == ["logged"] * 2


def test_a_passed_class_that_cannot_be_copied_is_still_broken_off():
    lock = threading.Lock()

    class Deadlocks:
        def step(self, signals, health):
            lock.acquire()
            return {}

    error = limphome.run("usv-healthy", BRIEF | {"controller": Deadlocks, "timeout_s": 1}).scores["aided"]["error"]
    assert error.startswith("At 0.05 s the controller hung") and "lock.acquire()" in error


def test_a_batched_class_that_crashes_fails_only_the_run_that_it_crashes_on():
    class Batched:
        batched = True

        def step(self, signals, health):
            return os._exit(1) if (signals.north_m > 50).any() else {}

    far = {"faults": [{"target": "gps", "kind": "bias", "size": 99.0, "channel": "north_m", "at_s": 1.0}]}
    scenario = load_scenario("usv-healthy", BRIEF | {"controller": Batched})
    assert [bool(each["error"]) for each in run_batch([scenario, load_scenario(scenario, far)])] == [False, True]


def test_under_pytest_a_crash_fails_only_its_test(run_scenario, request, monkeypatch, tmp_path):
    class Crashes:
        def step(self, signals, health):
            return ctypes.string_at(0) if signals.t_s >= 1 else {}

    monkeypatch.setattr(request.config.option, "limphome_out", str(tmp_path))
    with pytest.raises(pytest.fail.Exception, match=r"first broken at 1 s(?s:.*)Segmentation fault"):
        run_scenario("usv-healthy", BRIEF | {"controller": Crashes, "require": {"completed": True}})


def test_a_small_sweep_goes_on_after_a_segfault(brittle, limphome_command):
    settings = [f"--set={each}" for each in (f"controller={brittle}", "duration_s=2", "detector=none", "require=")]
    done = limphome_command("sweep", "usv-healthy", *settings, f'--vary=parameters.deed="pass","{SEGFAULT}"', "--json")
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["passed_runs"], summary["failed_to_run"]) == (1, 1, 1)
    assert "Segmentation fault" in summary["first_error"]


@pytest.mark.parametrize("form", ["brittle", "program"])
def test_code_that_hangs_ends_with_a_command_that_is_killed(form, request, tmp_path):
    deed = f"open({str(tmp_path / 'hangs')!r}, 'w'); sum(__import__('itertools').repeat(0))"
    settings = BRIEF | {"controller": request.getfixturevalue(form), "parameters.deed": deed, "timeout_s": 999}
    with subprocess.Popen(
        [sys.executable, "-c", f"import limphome; limphome.run('usv-healthy', {settings})"]
    ) as command:
        try:
            wait_until((tmp_path / "hangs").exists)
            children = psutil.Process(command.pid).children(recursive=True)
        finally:
            command.kill()
    assert children
    wait_until(lambda: all(map(has_gone, children)))


def test_after_one_hang_the_others_are_not_each_waited_for_in_full():
    assert Patience().limit_s(10) == 10
    assert Patience(has_hung=True).limit_s(10) == 1
    assert Patience(has_hung=True, slowest_s=2).limit_s(10) == 6
    assert Patience(has_hung=True, slowest_s=9).limit_s(10) == 10

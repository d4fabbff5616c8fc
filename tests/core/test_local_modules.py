import os
import pickle
import py_compile
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from limphome.simulation.users.classes import find_classes

AT_THE_TOP = "{}\nclass Mine:\n    def kp(self):\n        return KP\n"
IN_A_FUNCTION = "class Mine:\n    def kp(self):\n        {}\n        return KP\n"
ON_THE_PATH = (
    "import sys, pathlib; sys.path.insert(0, str(pathlib.Path(__file__).parent / 'lib')); from gains import KP"
)
LAYOUTS = {  # the class's name, the file of the gain, and the other files
    "beside": ("ctl.py:Mine", "gains.py", {"ctl.py": AT_THE_TOP.format("from gains import KP")}),
    "lazy": ("ctl:Mine", "gains.py", {"ctl.py": IN_A_FUNCTION.format("from gains import KP")}),
    "folder": ("ctl:Mine", "lib/deep/gains.py", {"ctl.py": IN_A_FUNCTION.format("from lib.deep.gains import KP")}),
    "path": ("ctl.py:Mine", "lib/gains.py", {"ctl.py": AT_THE_TOP.format(ON_THE_PATH)}),
    "importlib": (
        "ctl:Mine",
        "gains.py",
        {"ctl.py": AT_THE_TOP.format("import importlib; KP = importlib.import_module('gai' + 'ns').KP")},
    ),
    "relative": (
        "pkg/ctl.py:Mine",
        "pkg/gains.py",
        {"pkg/__init__.py": "", "pkg/ctl.py": IN_A_FUNCTION.format("from . import gains; KP = gains.KP")},
    ),
    "package": (
        "pkg:Mine",
        "pkg/gains.py",
        {"pkg/__init__.py": "from .ctl import Mine", "pkg/ctl.py": AT_THE_TOP.format("from pkg.gains import KP")},
    ),
    "taken name": (
        "signal.py:Mine",
        "gains.py",
        {"signal.py": AT_THE_TOP.format("import signal\nfrom gains import KP")},
    ),
    "no name": ("my-ctl.v2.py:Mine", "gains.py", {"my-ctl.v2.py": AT_THE_TOP.format("from gains import KP")}),
}
layouts = pytest.mark.parametrize("layout", LAYOUTS)


def project(folder, layout, kp):
    name, gains, others = LAYOUTS[layout]
    for file, text in (others | {gains: f"KP = {kp}"}).items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(text)
        os.utime(folder / file, (1e9, 1e9))
    return find_classes([name], folder)[name]


@layouts
def test_helpers_of_one_name_stay_apart_and_leave_no_trace(tmp_path, layout):
    path, finders = sys.path[:], sys.meta_path[:]
    first, second = project(tmp_path / "a", layout, 1), project(tmp_path / "b", layout, 2)
    assert [each.value().kp() for each in (second, first, second)] == [2, 1, 2]
    assert (sys.path, sys.meta_path) == (path, finders)
    assert not {"gains", "ctl", "pkg", "lib"} & sys.modules.keys()


@layouts
def test_an_edit_of_the_same_size_and_time_is_seen_despite_a_pyc(tmp_path, layout):
    before = project(tmp_path, layout, 1).contents()
    py_compile.compile(tmp_path / LAYOUTS[layout][1])
    assert project(tmp_path, layout, 1).contents() == before
    edited = project(tmp_path, layout, 2)
    assert edited.contents() != before
    assert edited.value().kp() == 2


@layouts
def test_a_worker_needs_none_of_the_files(tmp_path, layout):
    mine = project(tmp_path / "a", layout, 3)
    mine.contents()
    shutil.rmtree(tmp_path / "a")
    assert pickle.loads(pickle.dumps(mine)).value().kp() == 3


def test_the_callers_own_module_of_that_name_is_neither_used_nor_lost(tmp_path, monkeypatch):
    project(tmp_path / "host", "beside", 9)
    monkeypatch.syspath_prepend(tmp_path / "host")
    hosts = __import__("gains")
    kp = project(tmp_path / "a", "lazy", 1).value().kp()
    assert (kp, sys.modules.pop("gains")) == (1, hosts)


def test_threads_keep_their_projects_apart(tmp_path):
    def kp_of(mine):
        with mine.modules.active():
            return {mine.value().kp() for _ in range(2000)}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(kp_of, [project(tmp_path / str(kp), "lazy", kp) for kp in range(4)])) == [
            {0},
            {1},
            {2},
            {3},
        ]

import os
import runpy
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings

OWN_CONTROLLERS = Path(__file__).parents[1] / "examples" / "own-controllers"

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real recordings beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real recordings in ../shared/data")
    return folder


@pytest.fixture
def limphome_command(tmp_path):
    """Runs the command line in an empty folder, and returns the finished process."""

    def call(*arguments):
        command = [sys.executable, "-m", "limphome", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return call


@pytest.fixture(scope="session")
def compiler():
    if not (found := shutil.which("cc")):
        pytest.skip("needs a C compiler on the PATH, as cc")
    return found


@pytest.fixture(scope="session")
def make_fmu(compiler):
    pytest.importorskip("fmpy", reason="needs the fmu extra")
    return runpy.run_path(str(OWN_CONTROLLERS / "make_fmu.py"))["make_fmu"]


@pytest.fixture(scope="session")
def heading_law(compiler, make_fmu, tmp_path_factory):
    """The example's one law in each form, as a scenario names it."""
    folder = tmp_path_factory.mktemp("heading law")
    subprocess.run([compiler, "-Wall", "-Werror", "-o", folder / "heading", OWN_CONTROLLERS / "heading.c"], check=True)
    fmus = {f"fmi{version}": str(make_fmu(folder / f"{version}.fmu", version=version)) for version in (2, 3)}
    return {"class": f"{OWN_CONTROLLERS / 'heading.py'}:Heading", "program": f"exec:'{folder / 'heading'}'"} | fmus


@pytest.fixture
def board():
    """`board(*command)` stands in for a microcontroller: the program runs behind a serial port, which is returned."""
    pty, tty = (pytest.importorskip(each, reason="needs a pseudo-terminal") for each in ("pty", "tty"))
    with ExitStack() as stack:

        def plug_in(*command):
            far_end, port = pty.openpty()
            tty.setraw(port)
            for each in (far_end, port):
                stack.callback(os.close, each)
            stack.callback(stack.enter_context(subprocess.Popen(command, stdin=far_end, stdout=far_end)).kill)
            return f"serial:{os.ttyname(port)}"

        yield plug_in


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """Detectors that tests calibrate stay out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LIMPHOME_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield

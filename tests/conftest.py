import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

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


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """Detectors that tests calibrate stay out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LIMPHOME_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield

import gzip
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import limphome
from limphome import InputError
from limphome.core.output import output_folder

QUICK = {"detector": "none", "duration_s": 1, "variants": ["aided"]}
WINDS = {"weather.wind_mps": (0, 5)}
CALLS = {
    "run": lambda out: limphome.run("usv-healthy", QUICK, out=out),
    "sweep": lambda out: limphome.sweep("usv-healthy", WINDS, 2, overrides=QUICK, out=out),
    "export": lambda out: limphome.sweep("usv-healthy", WINDS, 2, overrides=QUICK, export=out),
    "search": lambda out: limphome.search("usv-healthy", WINDS, 16, overrides=QUICK, out=out),
    "compare": lambda out: limphome.compare("pid", "pid", scenario="usv-healthy", runs=2, overrides=QUICK, out=out),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_folder_that_another_command_is_writing_to_is_refused(tmp_path, call):
    with output_folder(tmp_path), ThreadPoolExecutor() as other, pytest.raises(InputError, match="Another limphome"):
        other.submit(CALLS[call], tmp_path).result()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
@pytest.mark.parametrize("call", ["run", "sweep", "search", "compare"])
def test_a_write_that_fails_leaves_the_earlier_result_as_it_was(tmp_path, call):
    import resource

    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    CALLS[call](tmp_path)
    before, limits = contents(), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match="could not be written"):
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
            CALLS[call](tmp_path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents() == before != {}


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_standard_output_on_a_full_disk_is_status_2(tmp_path):
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "limphome", "new", "a.toml"]
        done = subprocess.run(command, cwd=tmp_path, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "Error: [Errno 28] No space left on device\n")


@pytest.mark.parametrize("error", ["MemoryError", "ZeroDivisionError"])
def test_an_error_that_nobody_expected_is_no_verdict(error):
    code = f"import limphome.cli as cli\ndef app(): raise {error}\ncli.app = app\ncli.main()"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("Error: ")


@pytest.mark.parametrize("key", ["route.file", "vehicle"])
def test_a_huge_packed_or_deep_file_is_refused(tmp_path, key):
    with (tmp_path / "huge.x").open("wb") as file:
        file.truncate(50_000_000)
    (tmp_path / "packed.x").write_bytes(gzip.compress(bytes(10**6)))
    (tmp_path / "deep.x").write_text(('{"a": ' if key == "route.file" else "a = ") + "[" * 10**5)
    for name, words in (("huge", "over the limit"), ("packed", "compressed"), ("deep", "deep.x")):
        with pytest.raises(InputError, match=words):
            limphome.load_scenario("usv-healthy", {key: tmp_path / f"{name}.x"})


def test_a_search_in_which_no_run_can_be_made_says_why():
    class Muddled:
        def step(self, signals, health):
            return {"prot": 1}

    with pytest.raises(InputError, match="Did you mean 'port'"):
        limphome.search("usv-healthy", WINDS, 16, overrides=QUICK | {"controller": Muddled})

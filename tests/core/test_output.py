import errno
import subprocess
import sys

import polars as pl
import pytest

from limphome import InputError
from limphome.core.output import make_folder, make_way_in, output_file, output_folder, whole_file, whole_files


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_files_that_belong_together_are_kept_together(tmp_path):
    for run, names in enumerate((["scores"], ["scores", "vibration"]), 1):
        for name in names:
            (tmp_path / name).write_text(str(run))
        make_way_in(tmp_path, ["scores", "vibration"])
    assert contents(tmp_path) == {"earlier/1/scores": "1", "earlier/2/scores": "2", "earlier/2/vibration": "2"}


def test_a_file_is_no_folder_for_results(tmp_path):
    (tmp_path / "trial.toml").touch()
    with pytest.raises(NotADirectoryError, match="give the name of a folder"):
        make_folder(tmp_path / "trial.toml")


def test_a_new_set_replaces_all_of_the_earlier_one(tmp_path):
    for text, names in (("old", "ab"), ("new", "a")):
        with whole_files(tmp_path, ["a", "b"]) as scratch:
            for name in names:
                (scratch / name).write_text(text)
    assert contents(tmp_path) == {"a": "new", "earlier/1/a": "old", "earlier/1/b": "old"}


@pytest.mark.parametrize(
    "failure", [OSError(errno.ENOSPC, "full"), pl.exceptions.ComputeError(f"parquet: IO (os error {errno.ENOSPC})")]
)
def test_a_failed_write_leaves_the_earlier_result_as_it_was(tmp_path, failure):
    (tmp_path / "a").write_text("old")
    with pytest.raises(OSError, match="left as it was: No space"), whole_files(tmp_path, ["a", "b"]) as scratch:
        (scratch / "b").write_text("new")
        raise failure
    with pytest.raises(OSError, match="a could not be written"), whole_file(tmp_path / "a") as path:
        path.write_text("ne")
        raise failure
    assert [path.name for path in tmp_path.iterdir()] == ["a"]
    assert contents(tmp_path) == {"a": "old"}


@pytest.mark.parametrize("lock", [output_folder, output_file])
def test_a_second_writer_is_refused_until_the_first_is_dead(tmp_path, lock):
    code = f"from limphome.core.output import *\nwith {lock.__name__}({str(tmp_path / 'out')!r}): print(); input()"
    with subprocess.Popen([sys.executable, "-uc", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        with pytest.raises(InputError, match="Another limphome command"), lock(tmp_path / "out"):
            pass
        first.kill()
        first.wait()
    with lock(tmp_path / "out"), lock(tmp_path / "out"):
        pass
    assert contents(tmp_path) == {}

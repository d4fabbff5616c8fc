import pytest

from limphome.core.output import make_folder, make_way_in


def test_files_that_belong_together_are_kept_together(tmp_path):
    for run, names in enumerate((["scores"], ["scores", "vibration"]), 1):
        for name in names:
            (tmp_path / name).write_text(str(run))
        make_way_in(tmp_path, ["scores", "vibration"])
    kept = {path.relative_to(tmp_path).as_posix(): path.read_text() for path in tmp_path.rglob("*") if path.is_file()}
    assert kept == {"earlier/1/scores": "1", "earlier/2/scores": "2", "earlier/2/vibration": "2"}


def test_a_file_is_no_folder_for_results(tmp_path):
    (tmp_path / "trial.toml").touch()
    with pytest.raises(NotADirectoryError, match="give the name of a folder"):
        make_folder(tmp_path / "trial.toml")

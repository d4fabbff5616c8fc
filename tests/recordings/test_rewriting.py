"""A copy of a table with new values in some cells loses nothing else."""

import gzip
import json
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from limphome.recordings import Channel, ReadOptions, read
from limphome.recordings.rewriting import rewrite

LATER_ROWS = b"".join(b"%d,a,3.5,b\n" % second for second in range(2, 30))


def with_value(source, target, name, at_s, value, **options):
    recording = read(source, ReadOptions(**options))
    old = recording.channels[name]
    t_s = np.union1d(old.t_s, [at_s])
    values = np.where(t_s == at_s, value, np.interp(t_s, old.t_s, old.values))
    rewrite(recording, {name: Channel(t_s, values)}, None, target)
    return target


@pytest.mark.parametrize(
    ("template", "old", "new"),
    [
        (b"Flight 7\nt_s,id,x\n0,007,1.50\n1,008,%b\n\n2,009,3.50\n", b"99", b"2.5"),
        (b"\xef\xbb\xbft_s;x;who\r\n0;1,5;Ren\xe9\r\n1;%b;=A1\r\n2;3,5;\r\n", b"99", b"2,5"),
        (b't_s,note,x,more\n0,a,1.5,b\n1,"a,\n""b""",%b,"c\nd"\n' + LATER_ROWS, b"", b"2.5"),
        (b't_s,x\n0,"1,5"\n1,%b\n2,"3,5"\n', b'"9,9"', b'"2,5"'),
        (b"  t_s    x   y\n  0.0  1.5   1\n  1.0  %b   2\n  2.0  3.5   3\n", b"99", b"2.5"),
        (b"x,Time\n3.5,12:00:02\n%b,12:00:01\n1.5,12:00:00\n", b"", b"2.5"),
        (b"t_s,y,x\n0,1,1.5\n1,1%b\n2,1,3.5\n3,1,4.5", b"", b",2.5"),
        (b"t_s,x\r0,1.5 m\r1,%b\r2,3.5 m\r", b"99 m", b"2.5 m"),
        (b"t_s,y,x\n0,0,FALSE\n1,0,%b\n2,0,FALSE\n", b"FALSE", b"TRUE"),
    ],
)
def test_only_the_cell_changes_in_a_text_file(tmp_path, template, old, new):
    (tmp_path / "a.csv").write_bytes(template % old)
    assert with_value(tmp_path / "a.csv", tmp_path / "b.csv", "x", 1, 2.5).read_bytes() == template % new


def test_rows_outside_the_chosen_span_and_variant_are_copied(tmp_path):
    template = b"variant,t_s,x\na,0,1\na,1,2\nb,0,1\nb,1,%b\nb,2,3\n"
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(template % b"9"))
    written = with_value(tmp_path / "a.csv.gz", tmp_path / "b.csv.gz", "x", 1, 2, variant="b", start_s=1)
    assert gzip.decompress(written.read_bytes()) == template % b"2"


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=4, max_size=30), st.data())
def test_a_sample_goes_back_to_its_own_row_where_times_repeat(tmp_path_factory, rows, data):
    folder = tmp_path_factory.mktemp("rows")
    rows = [(True, True), *rows, (True, True)]
    t_s = np.cumsum([is_later for is_later, _ in rows])
    given = pl.DataFrame({"t_s": t_s, "x": [n if is_filled else None for n, (_, is_filled) in enumerate(rows)], "y": 1})
    given.write_csv(folder / "a.csv")
    recording = read(folder / "a.csv")
    old = recording.channels["x"]
    chosen = data.draw(st.sampled_from(old.values.tolist()))
    rewrite(recording, {"x": Channel(old.t_s, np.where(old.values == chosen, -1, old.values))}, None, folder / "b.csv")
    assert pl.read_csv(folder / "b.csv").equals(given.with_columns(pl.col("x").replace(int(chosen), -1)))


def test_parquet_keeps_its_columns_and_types(tmp_path):
    given = pl.DataFrame(
        {
            "when": [datetime(2024, 1, 31, 12, 0, second) for second in range(3)],
            "x (m)": pl.Series([1, 99, 3], dtype=pl.UInt8),
            "tags": [["a"], [], None],
            "note": ["=1+1", "-", None],
        }
    )
    given.write_parquet(tmp_path / "a.parquet", metadata={"pilot": "Zoë"})
    written = pl.read_parquet(with_value(tmp_path / "a.parquet", tmp_path / "b.parquet", "x", 1, 2))
    assert written.schema == given.schema
    assert pl.read_parquet_metadata(tmp_path / "b.parquet")["pilot"] == "Zoë"
    assert written.equals(given.with_columns(pl.col("x (m)").replace(99, 2)))
    lines = with_value(tmp_path / "a.parquet", tmp_path / "b.csv", "x", 1, 2).read_text().splitlines()
    assert lines[:2] == ["when,x (m),tags,note", "2024-01-31T12:00:00.000000,1,['a'],'=1+1"]


def test_json_keeps_its_words_and_long_whole_numbers(tmp_path):
    rows = [{"t_s": n, "x": 1.5, "ok": True, "who": "DLH4", "serial": 2**60 + 1} for n in range(3)]
    (tmp_path / "a.json").write_text(json.dumps(rows))
    rows[1]["x"] = 2.5
    assert pl.read_csv(with_value(tmp_path / "a.json", tmp_path / "b.csv", "x", 1, 2.5)).to_dicts() == rows


def test_text_saved_as_parquet_has_numbers_for_numbers_and_text_for_codes(tmp_path):
    (tmp_path / "a.csv").write_text("time;x;id;n\ns;m;;\n0;1,5;007;1\n1;99;008;-1.200\n2;3,5;009;1\n")
    written = pl.read_parquet(with_value(tmp_path / "a.csv", tmp_path / "b.parquet", "x", 1, 2.5))
    assert written.row(1, named=True) == {"time [s]": 1, "x [m]": 2.5, "id": "008", "n": "-1.200"}
    assert "1\t2,5\t008\t-1.200" in with_value(tmp_path / "a.csv", tmp_path / "b.tsv", "x", 1, 2.5).read_text()


def test_a_workbook_keeps_its_text(workbook, tmp_path):
    book = workbook(data=[["Flight 7"], ["t_s", "x", "who"], [0, 1.5, "a"], [1, 99, "b"], [2, 3.5, "c"]])
    assert pl.read_csv(with_value(book, tmp_path / "b.csv", "x", 1, 2.5)).row(1) == (1, 2.5, "b")

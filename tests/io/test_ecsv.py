import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import MaskedColumn, QTable, Table

from outskirts.io.tables import write
from outskirts.io.tables.files import read_table
from outskirts.io.tables.write import write_table


def assert_alike(ours, theirs):
    """Numbers may be spelt differently, as 1 for 1.0, so Astropy reads and rewrites both."""
    if ours.read_bytes() == theirs.read_bytes():
        return
    for path in (ours, theirs):
        Table.read(path, encoding="utf-8").write(path.with_suffix(".again"), format="ascii.ecsv")
    assert ours.with_suffix(".again").read_bytes() == theirs.with_suffix(".again").read_bytes()


@pytest.mark.parametrize("kind", [Table, QTable])
@pytest.mark.parametrize("rows", [0, 4])
def test_the_file_reads_as_astropys_does(kind, rows, tmp_path):
    real, mask = np.array([0.1, np.nan, -1e16, 1.5e-7]), [False, False, True, False]
    columns = {dtype: real.astype(dtype) for dtype in ("f8", ">f8", "f4", ">f4")}
    columns |= {"id": [2**63 - 1, 0, -1, 5], "yes": mask, "vector": np.c_[real, real].astype("f4")}
    columns |= {"text": ["", ' a "b" ', "é\nz", "x,y"], "bytes": [b"a", b"", b"c d", b"e"]}
    columns |= {f"masked {name}": MaskedColumn(c, mask=False) for name, c in columns.items()}
    columns |= {"long": np.array(["a", "b c", "", "d"], object), "speed": real * u.km / u.s}
    table = kind(columns | {"sky": SkyCoord(range(4), range(4), unit="deg")}, meta={"h0": 70})
    for name in table.colnames:
        if name.startswith("masked"):
            table[name][2] = np.ma.masked
    table[:rows].write(tmp_path / "theirs.ecsv")
    write_table(table[:rows], tmp_path / "ours.ecsv")
    assert_alike(tmp_path / "ours.ecsv", tmp_path / "theirs.ecsv")


def test_later_pieces_are_written_alike(tmp_path, monkeypatch):
    real, mask = np.array([0.1, np.nan, -1e16, 1.5e-7] * 3), [False, False, True] * 4
    columns = {"text": ["", ' a "b" ', "é\nz", "--"] * 3, "id": [2**63 - 1, 0, -1] * 4, "yes": mask}
    columns |= {dtype: real.astype(dtype) for dtype in ("f8", "f4", ">f4")}
    table = Table(columns | {f"{k}?": MaskedColumn(c, mask=mask) for k, c in columns.items()})
    table["f8"].format = ".1f"
    table.write(tmp_path / "theirs.ecsv")
    monkeypatch.setattr(write, "CELLS", 40)
    write_table(table, tmp_path / "ours.ecsv")
    assert_alike(tmp_path / "ours.ecsv", tmp_path / "theirs.ecsv")
    assert table["f8"].format == ".1f"


def test_a_line_inside_a_cell_is_no_comment(tmp_path):
    table = Table({"note": ['a "b"\n#c', "d", "e\n#f"], "z": [0.1, 0.2, 0.3]})
    write_table(table, path := tmp_path / "notes.ecsv")
    path.write_text(path.read_text() + '# a 5" comment\n')
    assert list(read_table(path).iterrows()) == list(table.iterrows())


def test_bytes_end_at_a_null_as_in_fits(tmp_path):
    write_table(Table({"name": np.array([b"ab\0junk", b"c"])}), path := tmp_path / "a.ecsv")
    assert list(Table.read(path)["name"]) == ["ab", "c"]


def test_no_row_passes_for_a_comment(tmp_path, monkeypatch):
    monkeypatch.setattr(write, "CELLS", 2)
    table = Table({"#id": ["#1", "# 2", "a#"], "z": [0.1, 0.2, 0.3]})
    write_table(table, tmp_path / "names.ecsv")
    for found in (Table.read(tmp_path / "names.ecsv"), read_table(tmp_path / "names.ecsv")):
        assert found.colnames == table.colnames
        assert list(found.iterrows()) == list(table.iterrows())


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_floats_come_back_exactly_and_as_floats(tmp_path, dtype):
    anything = np.frombuffer(np.random.default_rng(0).bytes(8000), dtype)
    values = np.r_[anything[np.isfinite(anything)], np.array([np.inf, -np.inf, 1e14], dtype)]
    write_table(Table({"x": values, "whole": np.ones_like(values)}), path := tmp_path / "a.ecsv")
    for back in (Table.read(path), read_table(path)):
        assert back["x"].dtype == back["whole"].dtype == dtype
        np.testing.assert_allclose(back["x"], values, rtol=1e-10)  # as pandas before 3.1 parses
    assert np.array_equal(Table.read(path)["x"], values)

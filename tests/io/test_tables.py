import datetime
import gzip
import tracemalloc
from decimal import Decimal

import h5py
import numpy as np
import pandas as pd
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import MaskedColumn, QTable, Table
from hypothesis import given
from hypothesis import strategies as st

from outskirts.core.errors import InputError
from outskirts.io.tables import files
from outskirts.io.tables.access import as_table, find_column, numeric_column
from outskirts.io.tables.files import read_table
from outskirts.io.tables.plain import plain
from outskirts.io.tables.write import write_table

BIG = 1237671768542478711
CLEAN = f"id,ra,z\n{BIG},10.5,0.02\n,11.25,\n{BIG + 2},12.0,0.04\n"
SPACED = f"id  ra z\n {BIG}\t10.5 0.02 \nnan 11.25 --\n{BIG + 2} 12.0 0.04\n"


@pytest.fixture
def read(tmp_path):
    def run(content):
        path = tmp_path / "table.dat"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path)

    return run


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        SPACED,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n,,\n\n"),
        CLEAN.replace("\n", ",\n").replace("z,", "z"),
        CLEAN.replace("\n,", "\n# a remark, with commas, here\n,"),
        CLEAN.replace("\n,", "\n#N/A,"),
        CLEAN.replace("z\n", "z\n,-,-\n"),
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        CLEAN.encode("utf-16"),
        ("Böhringer\u2019s list\n" + CLEAN).encode("cp1252"),
        SPACED.replace("z\n", "z\n(1) (2) (3)\n"),
        CLEAN.replace("z\n", "z\n(1),(2),(3)\n,deg,\n"),
        "\\begin{tabular}{lll}\n\\toprule\n"
        + CLEAN.replace(",", " & ").replace("\n", " \\\\\n")
        + "\\end{tabular}\n",
        "#Table1\n" + CLEAN,
        "My galaxies,,\nExported 2024\n\n" + CLEAN,
        "Coma cluster galaxies\n" + SPACED,
        "Abell 2255 galaxies\n" + SPACED,
        "# one two three\n# " + SPACED,
        SPACED.replace("z\n", "z\n---- ---- ----\n"),
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
)
def test_text_as_people_save_it(read, content):
    table = read(content)
    assert table.colnames == ["id", "ra", "z"]
    assert table["id"].tolist() == [BIG, None, BIG + 2]
    assert table["ra"].tolist() == [10.5, 11.25, 12.0]
    assert table["z"].tolist() == [0.02, None, 0.04]


def test_a_row_of_units_gives_the_units(read):
    table = read("ra\tdec\tcz\tname\ndeg\tdeg\tkm/s\t\n-----\t---\t---\t---\n1.5\t2.5\t300\tx\n")
    assert [c.unit for c in table.itercols()] == [u.deg, u.deg, u.km / u.s, None]
    assert len(table) == 1


def test_text_and_unusual_ids_stay_as_written(read):
    table = read(f'a,b,c,d\n007,{2**64 + 1},NA,1.5\n010,,"x, #y",2\n')
    assert table["a"].tolist() == ["007", "010"]
    assert table["b"].tolist() == [str(2**64 + 1), None]
    assert table["c"].tolist() == ["NA", "x, #y"]


def test_a_line_break_or_spreadsheet_error_in_a_cell(read):
    table = read('n,name,x\n1,"two words\nsecond line",2.5\n#DIV/0!,b c,3.5\n')
    assert table["name"].tolist() == ["two words\nsecond line", "b c"]


def test_lines_passed_over_are_counted(read):
    notes = read("Title\n" + CLEAN + "#5,13.0,0.05\n").meta[files.NOTES]
    assert [note[:15] for note in notes] == ["1 line(s) above", "1 line(s) below"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (CLEAN + "5,13", "Line 5 .* 2 value.* cut short"),
        (CLEAN.replace("11.25", "11,25,3"), "Line 3 .* 5 value"),
        (CLEAN.replace("0.02", "0.02,7"), "Line 2 .* 4 value"),
        (SPACED.replace("nan ", ""), "Line 3 .* 2 value"),
        (CLEAN + '5,13,"0.1\n6,14,0.2\n', "quote"),
        ("1,2,3\n4,5,6\n", "no header"),
        ("ra dec z\n12 59 44 +27 54 44 0.02\n12 59 45 +27 54 45 0.03\n", "no header"),
        ("z,ra,z\n1,2,3\n", "more than one column named z"),
        (bytes(range(256)), "not text"),
        ('n,note\n1,"a\n2,b\n3,"c\n4,d\n', "quote"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut short"),
        (b"PK\3\4....", "cut short"),
    ],
)
def test_bad_text_names_the_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_a_comma_that_may_mark_thousands_is_not_guessed(read):
    with pytest.raises(InputError, match=r"row 1 .*'15,056'"):
        numeric_column(read("id;cz\n1;15,056\n2;16,995\n"), "cz")


def test_size_limit_holds_after_unpacking(read, monkeypatch):
    monkeypatch.setattr(files, "MAX_TEXT_BYTES", 1000)
    with pytest.raises(InputError, match="limit"):
        read(gzip.compress((CLEAN + "1,2,3\n" * 500).encode()))


@given(
    st.lists(st.tuples(st.integers(-(2**62), 2**62), st.floats(-1e300, 1e300)), min_size=1),
    st.sampled_from(",;\t "),
)
def test_numbers_come_back_exactly(tmp_path_factory, rows, separator):
    path = tmp_path_factory.mktemp("exact") / "table.txt"
    path.write_text("".join(f"{a}{separator}{b}\n" for a, b in [("n", "x"), *rows]))
    assert [tuple(row) for row in read_table(path)] == rows


def rich_table():
    table = Table(meta={"scales": "r200m,vc", "mock": True, "cuts": [{"why": "it's 5 × R " * 30}]})
    table["id"] = MaskedColumn([BIG, 999999, 3], mask=[False, False, True])
    table["flag"] = MaskedColumn([True, False, True], mask=[False, True, False])
    table["name"] = ["NA", "b #c", '#"d"']
    table["mass"] = [1e14, 0.1 + 0.2, 1 / 3] * u.Msun
    table["p"] = MaskedColumn([0.5, 0.25, 1.0], mask=[True, False, False])
    table["vector"] = np.arange(6.0).reshape(3, 2)
    return table


@pytest.mark.parametrize("ending", ["ecsv", "fits", "parquet"])
def test_written_tables_keep_everything(tmp_path, ending):
    table = rich_table()
    write_table(table, tmp_path / f"t.{ending}")
    back = read_table(tmp_path / f"t.{ending}")
    assert dict(back.meta) == rich_table().meta
    assert back.colnames == table.colnames
    assert back["mass"].unit == u.Msun
    for name in table.colnames:
        assert back[name].tolist() == rich_table()[name].tolist() == table[name].tolist(), name


@pytest.mark.parametrize("ending", ["ecsv", "fits", "parquet"])
def test_a_table_with_no_rows_survives(tmp_path, ending):
    write_table(rich_table()["id", "name", "mass"][:0], tmp_path / f"t.{ending}")
    assert read_table(tmp_path / f"t.{ending}").colnames == ["id", "name", "mass"]


@pytest.mark.parametrize("ending", ["ecsv", "fits", "parquet"])
def test_pythons_dates_and_decimals_are_kept_as_text(tmp_path, ending):
    given = Table({"night": [datetime.date(2020, 1, 31)], "seeing": [Decimal("1.10")]})
    write_table(plain(given), path := tmp_path / f"t.{ending}")
    assert list(read_table(path)[0]) == ["2020-01-31", "1.10"]


def test_fits_says_why_it_cannot_hold_accents(tmp_path):
    with pytest.raises(InputError, match=r"ASCII.*'name'.*another table format"):
        write_table(Table({"name": ["Boötes"]}), tmp_path / "t.fits")


@pytest.mark.parametrize("ending", ["ecsv", "fits", "parquet"])
def test_truncated_files_are_refused(tmp_path, ending):
    path = tmp_path / f"t.{ending}"
    write_table(Table({"a": np.arange(2000), "b": np.full(2000, 0.5), "c": np.ones(2000)}), path)
    path.write_bytes(path.read_bytes()[: -6 if ending == "ecsv" else -5000])
    with pytest.raises(InputError, match="cut short"):
        read_table(path)


@pytest.mark.parametrize("kind", ["votable", "ascii.mrt", "hdf5"])
def test_other_formats_are_known_by_content(tmp_path, kind):
    table = Table({"name": ["a", "bc"], "x": [1.5, 2.5]})
    table.write(tmp_path / "t", format=kind, **({"path": "in/here"} if kind == "hdf5" else {}))
    back = read_table(tmp_path / "t")
    assert (back["name"].tolist(), back["x"].tolist()) == (["a", "bc"], [1.5, 2.5])


def test_a_journal_table_with_its_header_commented_out(tmp_path, read):
    Table({"name": ["a b", "c"], "x": [1.5, 2.5]}).write(tmp_path / "t", format="ascii.mrt")
    lines = (tmp_path / "t").read_text().splitlines()
    table = read("\n".join([f"# {line}" for line in lines[:-2]] + lines[-2:]))
    assert table["x"].tolist() == [1.5, 2.5]


def test_parquet_from_pandas_keeps_ids_beside_blanks(tmp_path):
    frame = pd.DataFrame({"id": pd.array([BIG, None], "Int64"), "v": [[1.0, 2.0], [3.0, 4.0]]})
    frame.to_parquet(tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet")
    assert (table["id"].tolist(), table["v"].shape) == ([BIG, None], (2, 2))


def test_hdf5_groups(tmp_path):
    path = tmp_path / "t.h5"
    with h5py.File(path, "w") as file:
        file.update({"a/x": np.eye(3), "a/m": [1, 2, 3], "b/x": [1], "b/y": [1, 2]})
    assert read_table(path, "a")["x"].shape == (3, 3)
    for group, cause in [(None, "holds a, b"), ("b", "differ in length"), ("c", "has no 'c'")]:
        with pytest.raises(InputError, match=cause):
            read_table(path, group)


def test_no_file_is_replaced(tmp_path):
    for ending in ("ecsv", "fits", "parquet"):
        (path := tmp_path / f"t.{ending}").write_text("mine")
        with pytest.raises(FileExistsError):
            write_table(rich_table(), path)
        assert path.read_text() == "mine"


def test_tables_in_memory_are_left_alone():
    mine = QTable({"x": [1.0] * u.deg}, meta={"a": [1]})
    table = as_table(mine)
    table["y"] = 2
    table.meta["a"].append(2)
    assert (mine.colnames, mine.meta, table["x"].unit) == (["x"], {"a": [1]}, u.deg)
    frame = pd.DataFrame({"s": ["a", None]}, index=pd.Index([BIG, 2], name="id"))
    assert [c.tolist() for c in as_table(frame).itercols()] == [[BIG, 2], ["a", None]]


def test_sky_coordinates_become_plain_columns():
    table = as_table(Table({"at": SkyCoord([10.0], [20.0], unit="deg")}))
    assert (table["at.ra"][0], table["at.dec"].unit, dict(table.meta)) == (10, u.deg, {})


def test_finding_columns():
    table = Table({"z": [1], "Z": [2], " RA ": [3]})
    assert (find_column(table, "Z"), find_column(table, "ra")) == ("Z", " RA ")
    with pytest.raises(InputError, match="could be 'z' or 'Z'"):
        find_column(table, " z")
    with pytest.raises(InputError, match="The table has: z, Z"):
        find_column(table, "dec")


def test_numbers_in_text_columns():
    table = Table({"a": ["1.5", " ", "−2"], "b": ["1", "2", "lots"], "c": np.eye(3)})
    np.testing.assert_array_equal(numeric_column(table, "a"), [1.5, np.nan, -2])
    with pytest.raises(InputError, match=r"row 3 .*'lots'"):
        numeric_column(table, "b")
    with pytest.raises(InputError, match="one plain value"):
        numeric_column(table, "c")


@pytest.mark.parametrize("masked", ["ra", "id", "flag", "name"])
@pytest.mark.parametrize("ending", ["fits", "ecsv"])
def test_a_table_written_in_pieces_is_the_same_file(tmp_path, monkeypatch, masked, ending):
    k = np.arange(23)
    columns = {"ra": k / 3, "id": k + BIG, "flag": k > 4, "name": (k**3).astype(str)}
    table = Table(columns | {"vector": np.c_[k, -k]}, units={"ra": "deg"}, meta={"mock": True})
    table[masked] = MaskedColumn(table[masked], mask=k == 20)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other").mkdir()
    write_table(table, whole := tmp_path / f"table.{ending}")
    monkeypatch.setattr("outskirts.io.tables.write.CELLS", 25)
    write_table(table, pieces := tmp_path / "other" / whole.name)
    assert pieces.read_bytes() == whole.read_bytes()


def test_fits_keeps_one_byte_integers(tmp_path):
    write_table(Table({"label": np.int8([-1, 0, 2])}), tmp_path / "small.fits")
    assert read_table(tmp_path / "small.fits")["label"].tolist() == [-1, 0, 2]


def test_ipac(tmp_path):
    Table({"ra": [10.5, 11.0], "name": ["a b", "c"]}).write(tmp_path / "t.tbl", format="ascii.ipac")
    assert read_table(tmp_path / "t.tbl")["name"].tolist() == ["a b", "c"]


def test_quoted_cells_hide_separators_and_comments(read):
    rows = [f'{i},"<a x=""f({i}); g(); "">",{i}.5,"seen\n#{i} is better"\n' for i in range(5)]
    table = read("n,link,x,note\n" + '# 5" from the centre\n'.join(rows))
    assert table["x"].tolist() == [0.5, 1.5, 2.5, 3.5, 4.5]
    assert table["note"][4] == "seen\n#4 is better"


def test_units_that_are_not_astropys(read):
    table = read(
        'ra\tcz\tdate\tL\ndeg\tkm/s\t"Y:M:D"\t10+7W\n--\t--\t--\t--\n1.5\t3\t2019-03-04\t2\n'
    )
    assert (len(table), table["cz"].unit, table["date"].unit) == (1, u.km / u.s, None)


def test_a_papers_latex_table(read):
    table = read(
        "\\begin{deluxetable*}{lcc}\n\\tablecaption{Redshifts}\n\\tablehead{\n"
        "\\colhead{Name} & \\colhead{Dec} &\n\\colhead{$cz$} \\\\\n"
        "\\colhead{} & \\colhead{(deg)} & \\colhead{(km s$^{-1}$)}\n}\n\\colnumbers\n\\startdata\n"
        "NGC 1 & $-$30.5 & \\phn9000 \\\\ % sure\nNGC 2 & 2.25 & \\nodata\n"
        "\\enddata\n\\end{deluxetable*}\n"
    )
    assert (table["Dec"].tolist(), table["cz"].tolist()) == ([-30.5, 2.25], [9000, None])
    assert table["cz"].unit == u.km / u.s


def test_a_workbook_with_a_cover_sheet_and_a_title(tmp_path):
    rows = [["My galaxies", None], ["ra", "z"], [10.5, 0.02], [11.25, None]]
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame([["About"]]).to_excel(book, sheet_name="a", header=False, index=False)
        pd.DataFrame(rows).to_excel(book, sheet_name="b", header=False, index=False)
    table = read_table(tmp_path / "t.xlsx")
    assert (table["ra"].tolist(), table["z"].tolist()) == ([10.5, 11.25], [0.02, None])


def test_fits_in_other_shapes(tmp_path):
    x = np.arange(5.0)
    cards = fits.table_to_hdu(Table({"card": ["SIMPLE"]}))
    for k, table in enumerate([Table({"x": x}), Table({"x": [x]}), Table({"x": x[:, None]})]):
        hdus = [fits.PrimaryHDU(), *([] if k else [cards]), fits.table_to_hdu(table)]
        fits.HDUList(hdus).writeto(tmp_path / f"{k}.fits")
        assert read_table(tmp_path / f"{k}.fits")["x"].tolist() == x.tolist()
    Table({"note": ["1Q off", "ok"]}).write(path := tmp_path / "latin.fits")
    path.write_bytes(path.read_bytes().replace(b"1Q", b"1\xb0"))
    assert read_table(path)["note"].tolist() == ["1° off", "ok"]


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_one_long_cell_does_not_widen_the_others(read, tmp_path):
    def there_and_back():
        table = read("n,note\n1,\n2," + "é" * 5000 + "\n" + "3,ok\n" * 2000)
        write_table(table, tmp_path / "t.ecsv")
        assert read_table(tmp_path / "t.ecsv")["note"].tolist()[:3] == [None, "é" * 5000, "ok"]

    assert peak_bytes(there_and_back) < 2000 * 5000 * 4 / 2
    write_table(read("n,note\n1," + "a" * 500 + "\n" + "3,ok\n" * 9), tmp_path / "t.fits")
    assert read_table(tmp_path / "t.fits")["note"][0] == "a" * 500


def test_a_gzip_file_past_the_limit_is_not_kept_in_memory(read, monkeypatch):
    monkeypatch.setattr(files, "MAX_TEXT_BYTES", 10**7)
    packed = gzip.compress(b"1,2\n" * 3_000_000)

    def refused():
        with pytest.raises(InputError, match="limit"):
            read(packed)

    assert peak_bytes(refused) < 3 * 10**6


def test_dates_become_text():
    table = as_table({"seen": np.array(["2020-01-31", "2021-02-01"], "datetime64[D]")})
    assert table["seen"].tolist() == ["2020-01-31", "2021-02-01"]


def test_ecsv_with_a_line_break_in_its_metadata(tmp_path):
    Table({"ra": [1.5, 2.5]}, meta={"comments": ["one\ntwo"]}).write(tmp_path / "t.ecsv")
    assert read_table(tmp_path / "t.ecsv")["ra"].tolist() == [1.5, 2.5]


def test_markdown(read):
    table = read("|  ra | dec |\n|----:|:----|\n| 1.5 | 2.5 |\n| 3.5 | 4.5 |\n")
    assert (table["ra"].tolist(), table["dec"].tolist()) == ([1.5, 3.5], [2.5, 4.5])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('"ra" "dec" "z"\n"1" 1.5 2.5 0.1\n"2" 3.5 4.5 0.2\n', "3 names, but the rows have 4"),
        ('[{"ra": 1.5, "dec": 2.5}]', "is JSON"),
    ],
)
def test_the_cause_of_a_refusal_is_named(tmp_path, text, cause):
    (tmp_path / "t.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path / "t.txt", numbered=True)

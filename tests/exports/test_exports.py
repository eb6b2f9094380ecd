import base64
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from astropy import units
from astropy.io import votable
from astropy.table import MaskedColumn, Table
from hypothesis import given
from hypothesis import strategies as st
from regions import Regions

from outskirts.core.errors import InputError
from outskirts.exports import ds9, explore, mrt
from outskirts.exports.files import run_files
from outskirts.io import disk
from tests.planted_fields import PLANCK
from validation.planted_run import planted_run

ODD = "</script>} 5% & \\input{x};\nÅ_1"
IDS = [1237671939804561431, 1237671939804561432, 1237671939804561433, 1237671939804561434]


@pytest.fixture
def run():
    nan = np.nan
    clusters = Table(
        {
            "name": ["A1", ODD, "empty"],
            "ra": [150.0, 359.99, 20.0],
            "dec": [2.0, -30.0, 0.0],
            "z": [0.0512345, 0.2, 0.1],
            "z_error": [0.000234, 0.0011, nan],
            "sigma": [1054.3, 812.0, nan],
            "sigma_error": [123.4, 41.2, nan],
            "log_m200c": [14.5678, 15.0, nan],
            "log_m200c_p16": [14.4444, 14.9, nan],
            "log_m200c_p84": [14.7777, 15.1, nan],
            "mass_given": [False, True, False],
            "r200c": [1.5, 2.0, nan],
            "ds_p": [0.41667, 0.0005, nan],
            "flags": ["", "off_centre,substructure", "no_cluster"],
        },
        units={"ra": "deg", "dec": "deg", "sigma": "km/s", "r200c": "Mpc"},
    )
    galaxies = Table(
        {
            "field_name": ["north"] * 4,
            "centroid": [0.1, 0.2, 0.3, 0.4],
            "objid": np.array(IDS, np.uint64),
            "g - r": MaskedColumn([0.5, 0.6, 0.7, 0.8], mask=[0, 1, 0, 0]),
            "note": np.array([ODD, "b", "", "d"], object),
            "bands": np.ones((4, 3)),
            "input_row": [0, 1, 2, 3],
            "outskirts_cluster": ["A1", "A1", "A1", ODD],
            "outskirts_ra": [150.1, 150.2, 150.3, 0.01],
            "outskirts_dec": [2.1, 1.9, 2.0, -30.1],
            "outskirts_radius": np.float32([0.5, 1.0, 1.5, 0.7]),
            "outskirts_velocity": np.float32([0, -1500.4, nan, 300]),
            "p_orbiting": np.float32([0.904, 0.1, nan, 0.3]),
            "p_infalling": np.float32([0.096, 0.2, nan, 0.6]),
            "p_background": np.float32([0, 0.7, nan, 0.1]),
            "p_backsplash": np.float32([0.011, 0.1, nan, 0]),
            "r3d": np.float32([0.4, 3, nan, 0.9]),
            "r3d_p16": np.float32([0.3, 2, nan, 0.7]),
            "r3d_p84": np.float32([0.9, 5, nan, 1.2]),
            "infall_time": np.float32([6.54, 1, nan, 0.5]),
        },
        units={"outskirts_ra": "deg", "outskirts_dec": "deg", "outskirts_velocity": "km/s"},
    )
    return planted_run(galaxies, clusters)


@pytest.fixture
def write(tmp_path):
    (tmp_path / "explore").mkdir()

    def one(run, name):
        run_files(run, ["journal", "votable", "ds9"])[name](tmp_path / name)
        return tmp_path / name

    return one


def test_only_the_page_is_written_unasked(run):
    assert list(run_files(run)) == ["explore.html"]
    with pytest.raises(InputError, match="Choose from journal, votable, ds9"):
        run_files(run, ["latex"])


def test_latex_is_rounded_to_the_errors_and_names_stay_text(run, write):
    text = write(run, "clusters.tex").read_text("utf-8")
    first, second, third = text.partition("\\startdata\n")[2].splitlines()[:3]
    for cell in (r"$0.05123 \pm 0.00023$", r"$1050 \pm 120$", "$14.57^{+0.21}_{-0.12}$", "$0.42$"):
        assert cell in first
    assert second.startswith(r"{$<$}/script{$>$}\} 5\% \& \textbackslash{}input\{x\}; Å\_1 & ")
    assert r"$15.00 \pm 0.10$" in second and "$<0.001$" in second and r"off\_centre" in second
    assert third.count(r"\nodata") == 4
    assert r"0.10$\tablenotemark{a}" in second and "tablenotemark" not in first + third
    assert r"\tablenotetext{a}{Adopted" in text
    assert r"\tablecaption{MOCK DATA." in text


def test_machine_readable_tables_read_back(run, write):
    path = write(run, "clusters.mrt")
    clusters = Table.read(path, format="ascii.mrt")
    assert "MOCK DATA" in path.read_text("ascii")
    assert clusters["sigma"].tolist() == [1054, 812, None]
    assert clusters["e_log_m200c"].tolist() == [0.12, 0.1, None]
    assert clusters["E_log_m200c"].tolist() == [0.21, 0.1, None]
    assert clusters["log_m200c"].unit == units.dex(units.solMass)
    assert clusters["e_z"].tolist() == [0.00023, 0.0011, None]
    assert clusters["DEdeg"].tolist() == [2, -30, 0]
    assert clusters["Name"][1].endswith(r"; \xc5_1")
    assert clusters["mass_given"].tolist() == [0, 1, 0]
    assert clusters["sigma"].unit == "km/s"
    galaxies = Table.read(write(run, "galaxies.mrt"), format="ascii.mrt")
    assert [int(name) for name in galaxies["ID"]] == [*IDS[:2], IDS[3]]
    assert galaxies["z"].tolist() == [0.05123, 0.04597, 0.2012]
    assert galaxies["RAdeg"].tolist() == [150.1, 150.2, 0.01]
    assert galaxies["p_orbiting"].tolist() == [0.9, 0.1, 0.3]
    assert galaxies["p_backsplash"].tolist() == [0.01, 0.1, 0]
    assert galaxies["E_r3d"].tolist() == [0.5, 2, 0.3]
    assert galaxies["infall_time"].tolist() == [6.5, None, 0.5]
    assert run.pairs["infall_time"][1] == 1


@given(st.lists(st.integers(-(10**9), 10**9) | st.integers(-99, 99), min_size=1), st.integers(0, 6))
def test_machine_readable_numbers_are_as_python_prints_them(tmp_path_factory, whole, decimals):
    values, path = np.array(whole) / 10**decimals, tmp_path_factory.mktemp("mrt") / "a.mrt"
    column = mrt.MrtColumn("x", np.r_[values, np.nan], "A number", decimals)
    mrt.write_mrt(lambda: [[column]], "numbers", "Numbers", path)
    printed = [f"{value:.{decimals}f}" for value in values] + [""]
    width = max(map(len, printed))
    assert path.read_text().splitlines()[-len(printed) :] == [t.rjust(width) for t in printed]


def test_a_votable_keeps_every_row_and_marks_one_position(run, write):
    run.galaxies["g - r"].meta["ucd"] = "pos.eq.ra;meta.main"
    found = votable.parse_single_table(write(run, "galaxies.vot"))
    table = found.to_table(use_names_over_ids=True)
    assert table.colnames == run.galaxies.colnames
    assert [int(name) for name in table["objid"]] == IDS
    assert table["note"][0] == ODD.replace("\n", " ")
    assert table["g - r"].tolist() == [0.5, None, 0.7, 0.8]
    main = [field.name for field in found.fields if (field.ucd or "").endswith("meta.main")]
    assert main == ["objid", "outskirts_ra", "outskirts_dec"]
    assert table["bands"].tolist() == [[1, 1, 1]] * 4
    assert [f.name for f in found.fields if f.ref == "ICRS"] == main[1:]
    assert "MOCK" in found.description
    assert run.galaxies["objid"].dtype == np.uint64 and not run.galaxies["outskirts_ra"].meta
    assert "no violations" in votable.validate(str(write(run, "clusters.vot")), output=None)


def test_a_votables_log_masses_have_their_unit(run, write):
    run.clusters["log_m200c"].description = "Median of log10 M200c / Msun"
    clusters = Table.read(write(run, "clusters.vot"))
    assert clusters["log_m200c"].unit == clusters["log_m200c_p16"].unit == units.dex(units.solMass)
    assert clusters["sigma"].unit == "km/s"


def test_a_machine_readable_header_keeps_to_the_aas_standard(tmp_path):
    text = mrt.MrtColumn("x", np.array(["a", ""]), "Word " * 20)
    number = mrt.MrtColumn("y", np.array([1, np.nan]), "Number", 0)
    mrt.write_mrt(lambda: [[text, number]], "t", "T", path := tmp_path / "t.mrt")
    first, second, third = path.read_text().splitlines()[8:11]
    assert "?" not in first
    assert second.index("Word") == first.index("Word") + 1
    assert third.endswith(" ? Number")


def test_a_votable_keeps_every_type_and_blank(run, write, monkeypatch):
    monkeypatch.setattr("outskirts.io.tables.write.CELLS", 60)
    given = {
        code: MaskedColumn(np.array([0, 1, 100, 7]).astype(code), mask=[0, 0, 0, 1])
        for code in ("?", "i1", "u1", ">i2", "u2", "u4", "i8", ">f4", "f8")
    }
    given["letters"] = MaskedColumn(["Å", "星x", "", "d"])
    run.galaxies.update(given)
    table = votable.parse_single_table(write(run, "galaxies.vot")).to_table(use_names_over_ids=True)
    assert {name: table[name].tolist() for name in given} == {
        n: c.tolist() for n, c in given.items()
    }


def test_regions_by_class(run, write):
    regions = Regions.read(write(run, "galaxies.reg"), format="ds9")
    tags = [region.meta["tag"][0] for region in regions]
    assert tags == ["orbiting", "background", "infalling", *["clusters"] * 3]
    assert [region.visual["marker"] for region in regions[:3]] == ["o", "x", "D"]
    assert regions[2].center.dec.deg == pytest.approx(-30.1)
    assert len({region.visual["color"] for region in regions[:3]}) == 3
    expected = np.degrees(2.0 / PLANCK.angular_diameter_distance(0.2).value)
    assert regions[4].radius.to_value("deg") == pytest.approx(expected, rel=1e-4)
    assert regions[4].meta["text"] == r"MOCK DATA. </script>) 5% & \input(x), Å_1"


def test_what_cannot_be_exported(run, write, monkeypatch):
    monkeypatch.setattr(ds9, "MAX_REGIONS", 2)
    with pytest.raises(InputError, match="at most 2 galaxies"):
        write(run, "galaxies.reg")
    assert "galaxies.mrt" not in run_files(planted_run(run.galaxies[2:3], run.clusters), "journal")
    run.catalogue.ra[0] = np.nan
    assert run_files(run) == {}
    with pytest.raises(InputError, match="too few positions"):
        run_files(run, "ds9")


def variable(path, name):
    """What a page or a file beside it sets a variable to, and the function that reads a column."""
    found = re.search(rf"var {name} = (.*);\n{name}.blocks = \[([^]]*)", path.read_text("utf-8"))
    blocks = [base64.b64decode(block) for block in re.findall('"(.*)"', found[2])]

    def column(packed):
        if packed["type"] == "text":
            return blocks[packed["values"]].decode().split("\n")
        blank = np.zeros(packed["length"], bool)
        if "blank" in packed:
            blank = np.unpackbits(np.frombuffer(blocks[packed["blank"]], "u1"))[: len(blank)]
        known = iter(np.frombuffer(blocks[packed["values"]], "<" + packed["type"]).tolist())
        cells = [None if is_blank else next(known) for is_blank in blank]
        if "labels" in packed:
            return [None if cell is None else column(packed["labels"])[cell] for cell in cells]
        return cells

    return json.loads(found[1]), column


def galaxies_in(path):
    chunk, column = variable(path, "chunk")
    return chunk["starts"], {key: column(packed) for key, packed in chunk["galaxies"].items()}


def test_the_page_holds_each_clusters_galaxies_with_exact_names(run, write):
    path = write(run, "explore.html")
    starts, galaxies = galaxies_in(path)
    assert starts == [0, 2, 3, 3]
    assert galaxies["user:objid"] == [*IDS[:2], IDS[3]]
    assert galaxies["user:g - r"] == [0.5, None, 0.8]
    assert galaxies["user:bands[2]"] == [1, 1, 1]
    assert galaxies["outskirts_class"] == run.galaxies["outskirts_class"][[0, 1, 3]].tolist()
    assert galaxies["infall_time"] == [np.float32(6.54), None, 0.5]
    survey, column = variable(path, "survey")
    assert {heading["key"] for heading in survey["galaxies"]} == galaxies.keys()
    assert column(survey["clusters"][0])[1] == ODD.replace("\n", " ")
    assert "--recentre" in survey["flags"]["off_centre"]


def test_the_page_keeps_every_kind_of_column_and_names_those_too_wide(run, write):
    given = {
        code: MaskedColumn(np.array([0, 1, 1, 7]).astype(code), mask=[0, 1, 0, 0])
        for code in ("i1", ">i2", "u4", ">f4", ">f8", "?", "S3")
    }
    given |= {"accents": ["Å".encode(), b"", b"", b"x"], "p_orbiting": [5, 6, 7, 8]}
    given["<b>spectrum"] = np.zeros((4, 7, 3))
    run.catalogue.table.update(given)
    run.pairs["other_host"] = np.array([1, -1, 0, 0])
    hosts = {"names": np.array(["A1", "B"]), "log_m200c": None, "rows": None, "columns": {}}
    path = write(replace(run, arrays=run.arrays | {"hosts": hosts}), "explore.html")
    _, galaxies = galaxies_in(path)
    for code in ("i1", ">i2", "u4", ">f4", ">f8"):
        assert galaxies[f"user:{code}"] == [0, None, 7]
    assert galaxies["user:?"] == ["False", None, "True"]
    assert galaxies["user:S3"] == ["0", "", "7"]
    assert galaxies["user:accents"] == ["Å", "", "x"]
    assert galaxies["other_host"] == ["B", None, "A1"]
    keys = {each["name"]: each["key"] for each in variable(path, "survey")[0]["galaxies"]}
    assert galaxies[keys["input_p_orbiting"]] == [5, 6, 8]
    assert "table of galaxies: &lt;b&gt;spectrum." in path.read_text("utf-8")


def test_the_page_leaves_out_the_far_background(run, write):
    run.pairs["outskirts_velocity"][1] = 40_000
    assert galaxies_in(write(run, "explore.html"))[0] == [0, 1, 2, 2]


@pytest.mark.parametrize("z", [0.05, np.nan])
def test_a_centre_without_a_cluster_shows_the_galaxies_around_it(run, write, z):
    run.clusters["ra"][2], run.clusters["dec"][2], run.clusters["z"][2] = 150.1, 2.0, z
    starts, galaxies = galaxies_in(write(run, "explore.html"))
    assert galaxies["user:objid"][starts[2] :] == IDS[:2]
    assert galaxies["p_orbiting"][-2:] == galaxies["outskirts_class"][-2:] == [None, None]


def test_later_clusters_go_beside_the_page_whatever_the_order_of_the_pairs(run, write, monkeypatch):
    monkeypatch.setattr(explore, "CHUNK_BYTES", 1)
    run.pairs.update({name: np.roll(values, 1) for name, values in run.pairs.items()})
    spans = slice(1, 4), slice(0, 1), slice(0, 0)
    monkeypatch.setattr(type(run), "span", lambda _, cluster: spans[cluster])
    files = list(run_files(run))
    assert files == ["explore.html", "explore/1.js", "explore/2.js"]
    held = [galaxies_in(write(run, name))[1]["user:objid"] for name in files]
    assert held == [IDS[:2], IDS[3:], []]


@pytest.mark.parametrize("name", ["explore.html", "galaxies.reg", "galaxies.vot", "clusters.mrt"])
def test_a_run_that_found_nothing_is_still_written(run, write, name):
    nothing = planted_run(run.galaxies[:0], run.clusters[2:])
    assert "mock data" in write(nothing, name).read_text("utf-8").lower()


@pytest.mark.parametrize("file", ["galaxies.mrt", "galaxies.vot", "galaxies.reg"])
def test_an_export_is_the_same_when_it_is_read_a_row_at_a_time(run, file, tmp_path, monkeypatch):
    export = run_files(run, exports=["journal", "votable", "ds9"])[file]
    export(tmp_path / "whole")
    monkeypatch.setattr(disk, "CHUNK", 1)
    monkeypatch.setattr("outskirts.io.tables.write.CELLS", 1)
    export(tmp_path / "rows")
    assert (tmp_path / "rows").read_bytes() == (tmp_path / "whole").read_bytes()

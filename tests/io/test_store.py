import json
import os
import pickle
import tracemalloc
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import pytest
from astropy.table import MaskedColumn, Table
from hypothesis import given
from hypothesis import strategies as st

from outskirts import InputError
from outskirts.io import folder, store
from outskirts.io.atomic import atomic


@dataclass(frozen=True)
class Thing:
    arrays: dict[str, np.ndarray]
    table: Table
    numbers: tuple[float, ...]
    child: "Thing | None" = None


def thing():
    table = Table({"a/b": ["é", ""], "v": MaskedColumn([2**62 + 1, 2], mask=[0, 1], unit="km/s")})
    table.meta = {"h0": 67.74, "history": ["a", "b"]}
    return Thing({"x/y": np.eye(40, dtype="f4"), "": np.array(["ü"])}, table, (np.nan, np.inf))


def test_round_trip(tmp_path):
    original = Thing({}, thing().table, (), thing())
    store.write(tmp_path / "a.h5", "thing", original)
    back = store.read(tmp_path / "a.h5", "thing", Thing)
    np.testing.assert_equal(
        (back.child.arrays, back.child.numbers), (thing().arrays, thing().numbers)
    )
    assert back.table["v"].tolist() == [2**62 + 1, None]
    assert back.table.meta == original.table.meta
    assert back.table["v"].unit == "km/s"
    assert store.fingerprint(back) == store.fingerprint(original) != store.fingerprint(thing())


def test_a_catalogue_is_not_called_a_damaged_run(tmp_path):
    (tmp_path / "field.csv").write_text("ra,dec,z\n")
    with pytest.raises(InputError, match="is not a saved run"):
        store.kind_of(tmp_path / "field.csv")


def test_newer_damaged_and_foreign_files_are_refused(tmp_path, monkeypatch):
    path = tmp_path / "a.h5"
    store.write(path, "thing", thing())
    with pytest.raises(InputError, match="'thing' file, but 'model'"):
        store.read(path, "model", Thing)
    monkeypatch.setattr(store, "FORMAT_VERSION", store.FORMAT_VERSION - 1)
    with pytest.raises(InputError, match="newer Outskirts"):
        store.read(path, "thing", Thing)
    for content in (path.read_bytes()[:2000], pickle.dumps([1])):
        path.write_bytes(content)
        with pytest.raises(InputError, match="damaged or is not an Outskirts file"):
            store.read(path, "thing", Thing)


def zeroed(path, copy, step):
    """Put 512 zeros at one place after another in a copy of the file."""
    whole = path.read_bytes()
    for start in range(0, len(whole), step):
        damaged = (whole[:start] + bytes(512) + whole[start + 512 :])[: len(whole)]
        if damaged != whole:
            copy.write_bytes(damaged)
            yield copy


def test_zeros_anywhere_are_refused(tmp_path):
    store.write(tmp_path / "a.h5", "thing", thing())
    for copy in zeroed(tmp_path / "a.h5", tmp_path / "b.h5", 100):
        with pytest.raises(InputError, match="damaged"):
            store.read(copy, "thing", Thing)


def test_zeros_in_a_network_of_format_1_are_refused_or_harmless(tmp_path):
    path = Path(__file__).parents[1] / "stored" / "1" / "model-mlp.h5"
    whole, refused = store.fingerprint(store.read(path, "model", dict)), 0
    for copy in zeroed(path, tmp_path / "b.h5", 256):
        try:
            assert store.fingerprint(store.read(copy, "model", dict)) == whole
        except InputError:
            refused += 1
    assert refused > 40


def test_any_hdf5_reader_opens_a_sealed_file(tmp_path):
    store.write(tmp_path / "a.h5", "thing", thing())
    with h5py.File(tmp_path / "a.h5") as file:
        assert file["data/table/0/values"][0].decode() == "é"


def test_an_unknown_key_is_an_error(tmp_path):
    store.write(tmp_path / "a.h5", "thing", store.to_plain(thing()) | {"colour": 1})
    with pytest.raises(InputError, match="colour"):
        store.read(tmp_path / "a.h5", "thing", Thing)


@given(st.lists(st.text(st.sampled_from("a Zé星")) | st.just("long " * 60), max_size=6))
def test_text_is_the_same_whatever_its_array(tmp_path_factory, cells):
    path = tmp_path_factory.mktemp("text") / "a.h5"
    forms = [np.array(cells, dtype) for dtype in ("U", "U400", ">U400", "O", "T")]
    assert len({store.fingerprint(form) for form in forms}) == 1
    store.write(path, "text", {"all": [*forms, np.array([cells, cells], str).T, np.array("ab")]})
    *back, square, lone = store.read(path, "text", dict)["all"]
    assert [form.tolist() for form in (*back, *square.T, lone)] == [cells] * 7 + ["ab"]


def test_one_long_cell_is_not_padded_into_every_row(tmp_path):
    notes = np.array(["x" * 5000] + ["short"] * 20_000, object)
    tracemalloc.start()
    store.write(tmp_path / "a.h5", "notes", {"table": Table({"notes": notes})})
    back = store.read(tmp_path / "a.h5", "notes", dict)["table"]["notes"]
    assert store.fingerprint(back) == store.fingerprint(notes) != store.fingerprint(notes[::-1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # padded, they are 100 MB as bytes


def test_a_large_run_is_written_without_a_copy_in_memory(tmp_path):
    rng = np.random.default_rng(0)
    arrays = {f"x{i}": rng.random(10**6) for i in range(5)} | {"none": np.zeros(10**7)}
    tracemalloc.start()
    store.write(tmp_path / "a.h5", "large", arrays)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6
    assert (tmp_path / "a.h5").stat().st_size < 42e6
    np.testing.assert_equal(store.read(tmp_path / "a.h5", "large", dict), arrays)


@pytest.mark.parametrize("room", [0, 3000, 100_000, 2_000_000])
def test_a_full_disk_is_an_error_that_leaves_the_earlier_file(tmp_path, room):
    resource = pytest.importorskip("resource")
    store.write(tmp_path / "a.h5", "thing", {"x": 1})
    arrays = {str(n): np.random.default_rng(0).random(n) for n in (10, 10**4, 10**5, 10**6)}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match="too large"):
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
            store.write(tmp_path / "a.h5", "thing", arrays)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in tmp_path.iterdir()] == ["a.h5"]
    assert store.read(tmp_path / "a.h5", "thing", dict) == {"x": 1}


def test_a_killed_writers_partial_file_goes_but_a_live_ones_stays(tmp_path):
    killed, live = (tmp_path / f".partial-0000000{n}-a[1].ecsv" for n in (0, 1))
    killed.touch()
    live.touch()
    os.utime(killed, (0, 0))
    with atomic(tmp_path / "a[1].ecsv") as partial:
        partial.touch()
    assert (killed.exists(), live.exists()) == (False, True)


def test_summaries_are_strict_json(tmp_path):
    folder.write_summary(tmp_path / "s.json", {"a": [np.float32("nan")], "b": np.arange(2)})
    assert json.loads((tmp_path / "s.json").read_text()) == {"a": [None], "b": [0, 1]}

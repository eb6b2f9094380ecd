import logging
import pickle
import threading
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import outskirts
from outskirts import find_clusters, find_members
from outskirts.clusters import tiles
from outskirts.core.workers import Executor
from outskirts.io import disk
from outskirts.io.disk import DiskArray, Spool
from tests.clusters.group_finder.test_finder import background, halo, read


@pytest.fixture(scope="module")
def survey():
    """So crowded that many clusters lie across every border, and near enough to span degrees."""
    rng = np.random.default_rng(0)
    places = rng.uniform([-9, -9, 0.022, 13.4], [9, 9, 0.075, 14.6], (60, 4))
    return read(np.vstack([*(halo(rng, *one) for one in places), background(rng)]), bright=True)


@pytest.fixture(scope="module")
def whole(survey):
    found = find_clusters(survey, jobs=1)
    listed = found.clusters["name", "ra", "dec", "z"][::2]
    return found, listed, find_members(survey, clusters=listed, jobs=1)


def assert_same(ours, theirs, rounding=0):
    assert list(ours.tables()) == list(theirs.tables())
    for name, table in ours.tables().items():
        other = theirs.tables()[name].to_pandas()
        assert_frame_equal(table.to_pandas(), other, rtol=rounding, atol=rounding, obj=name)


@pytest.mark.parametrize("size", [700, 2500])
def test_any_size_of_tile_gives_the_same_tables(survey, whole, size, monkeypatch):
    found, listed, members = whole
    monkeypatch.setattr(tiles, "TILE", size)
    assert_same(find_clusters(survey, jobs=1), found)
    assert_same(find_members(survey, clusters=listed, jobs=1), members)


def test_tiles_change_nothing_without_a_mean_density_or_with_a_class_model(
    survey, whole, monkeypatch
):
    uneven = survey.with_selection(replace(survey.selection, problem="it is uneven"))
    options = {"clusters": whole[1], "model": "roger", "caustic": True, "jobs": 1}
    in_one = find_members(uneven, **options)
    monkeypatch.setattr(tiles, "TILE", 1500)
    assert_same(find_members(uneven, **options), in_one)


@given(st.integers(0, 2**32 - 1), st.integers(1, 9))
def test_tiles_divide_the_sky_equally(seed, count):
    vectors = np.random.default_rng(seed).normal(size=(3, 900))
    boxes = tiles._cut(vectors, np.full(3, -np.inf), np.full(3, np.inf), count)
    inside = np.array([tiles._is_inside(vectors, *box) for box in boxes])
    assert (inside.sum(axis=0) == 1).all()
    assert inside.sum(axis=1) == pytest.approx(np.full(count, 900 / count), abs=3)


def test_a_tiled_run_on_two_cores_is_saved_and_opens_lazily(survey, whole, monkeypatch, tmp_path):
    monkeypatch.setattr(tiles, "TILE", 2500)
    find_clusters(survey, jobs=2).write(tmp_path / "result.h5")
    again = outskirts.load_result(tmp_path)
    assert isinstance(again.pairs["p_orbiting"], DiskArray)
    assert_same(again, whole[0])
    name = again.clusters["name"][1]
    assert_same(again.select(name), whole[0].select(name))
    again.save(tmp_path / "run", exports=["ds9", "votable"])
    assert_same(outskirts.load_result(tmp_path / "run"), whole[0])
    assert_same(outskirts.stack_clusters(again), outskirts.stack_clusters(whole[0]))


def test_dask_gives_the_same_tables(survey, whole, monkeypatch):
    """An older BLAS rounds differently once the network's weights have been sent to a worker."""
    distributed = pytest.importorskip("distributed")
    found, listed, members = whole
    monkeypatch.setattr(tiles, "TILE", 2500)
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address=None,
    ) as cluster:
        address = cluster.scheduler_address
        assert_same(find_clusters(survey, scheduler=address), found, rounding=1e-4)
        assert_same(
            find_members(survey, clusters=listed, scheduler=address), members, rounding=1e-4
        )


def test_a_scheduler_with_no_workers_says_that_it_is_waiting(caplog):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=0, processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        threading.Timer(1.5, cluster.scale, [1]).start()
        with caplog.at_level(logging.WARNING, "outskirts"):
            assert list(Executor(scheduler=cluster.scheduler_address).map(pow, [3], 2)) == [9]
    assert "has no workers" in caplog.text


@given(st.lists(st.lists(st.integers(0, 20), max_size=8), min_size=1, max_size=5))
def test_a_spool_merges_its_parts_as_a_stable_sort_would(parts):
    keys = [np.sort(np.array(part, np.int32)) for part in parts]
    every, spool, start = np.concatenate(keys), Spool("key"), 0
    wide = np.random.default_rng(0).random((len(every), 3))
    for key in keys:
        spool.append({"key": key, "wide": wide[start : start + len(key)]})
        start += len(key)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(disk, "CHUNK", 5)
        merged = spool.merged()
    expected = wide[np.argsort(every, kind="stable")]
    assert np.array_equal(merged["wide"], expected)
    assert np.array_equal(pickle.loads(pickle.dumps(merged["wide"]))[1:], expected[1:])
    assert (merged["key"] + 1).sum() == (every + 1).sum()

import numpy as np
import pytest
from astropy.table import Table, vstack
from hypothesis import given
from hypothesis import strategies as st

from outskirts import InputError, MembersResult, find_members
from outskirts.clusters.galaxies.pairs import MOST_CLUSTERS, separation_limits
from outskirts.clusters.galaxies.sharing import overlaps, share_orbiting
from outskirts.reports.page import page
from tests import planted_fields as planted


@given(st.integers(0, 2**32 - 1), st.integers(1, 5))
def test_no_galaxy_orbits_more_than_once(seed, count):
    rng = np.random.default_rng(seed)
    rows = [rng.choice(30, 20, replace=False) for _ in range(count)]
    before = [rng.dirichlet([1, 0.5, 0.5], 20).astype("f4") for _ in rows]
    every, old = np.concatenate(rows), np.concatenate(before)
    p, taken = share_orbiting(every, old)
    assert np.bincount(every, p[:, 0]).max() <= 1
    assert p.sum(axis=1) == pytest.approx(1, abs=1e-5)
    uncontested = np.bincount(every, old[:, 0])[every] <= 1
    assert np.array_equal(p[uncontested], old[uncontested])
    assert (taken > 1e-6).any() == (len(set(every)) < len(every))


def test_sharing_by_hand():
    classes = np.array([[0.9, 0.1, 0.0], [0.3, 0.5, 0.2], [0.8, 0.2, 0.0]])
    shared, taken = share_orbiting(np.array([0, 0, 1]), classes)
    assert shared[0] == pytest.approx([0.75, 0.25, 0], abs=1e-5)
    assert shared[1] == pytest.approx([0.25, 0.55, 0.2], abs=1e-5)
    assert taken == pytest.approx([0.25, 0.75, 0], abs=1e-5)
    cluster = np.repeat([0, 1, 2], [4, 40, 40])
    pair = np.array([0, 0, 2])[cluster]
    pairs = {"cluster": cluster, "p_orbiting": shared[pair, 0], "claimed": taken[pair]}
    assert overlaps(pairs, 4).tolist() == [False, True, False, False]


@given(st.integers(0, 2**32 - 1))
def test_a_galaxy_is_kept_for_its_nearest_clusters(seed):
    rng = np.random.default_rng(seed)
    remote = np.where(rng.random((12, 30)) < 0.6, rng.random((12, 30)), np.inf).astype("f4")
    near = [(np.flatnonzero(np.isfinite(row)), row[np.isfinite(row)]) for row in remote]
    assert np.array_equal(separation_limits(30, near), np.sort(remote, axis=0)[MOST_CLUSTERS - 1])


def find_pair(**options):
    heavy = planted.catalogue(log_mass=14.9, members=400)
    light = planted.catalogue(dec=2.45, log_mass=14.0, members=60, interlopers=0, seed=1)
    far = planted.catalogue(ra=155, seed=2)
    places = [("heavy", 150, 2, 0.05), ("light", 150, 2.45, 0.05), ("far", 155, 2, 0.05)]
    clusters = Table(rows=places, names=("name", "ra", "dec", "z"))
    galaxies = vstack([heavy, light, far])
    galaxies["z_err"] = 1e-4
    return find_members(galaxies, clusters=clusters, **options)


@pytest.fixture(scope="module")
def pair():
    return find_pair()


def test_neighbours_share_galaxies_and_are_flagged(pair):
    galaxies, clusters = pair.galaxies, pair.clusters
    assert np.bincount(galaxies["input_row"], galaxies["p_orbiting"]).max() <= 1
    assert np.all(galaxies["p_backsplash"] <= galaxies["p_orbiting"] + 1e-6)
    assert ["overlap" in flags for flags in clusters["flags"][1:]] == [True, False]
    assert clusters["log_m200c"][1] < clusters["log_m200c"][0] - 0.3


def test_one_cluster_comes_out_of_a_saved_list(pair, tmp_path, cli):
    pair.save(tmp_path / "all")
    status, printed = cli("report", tmp_path / "all", "--cluster", "far", "--out", tmp_path / "far")
    assert (status, "Members of far" in printed) == (0, True)
    one, own = MembersResult.load(tmp_path / "far"), pair.galaxies["outskirts_cluster"] == "far"
    assert one.summary()["cluster"]["log_m200c"] == pair.clusters["log_m200c"][2]
    assert np.array_equal(one.galaxies["r3d"], pair.galaxies["r3d"][own])
    with pytest.raises(InputError, match="heavy, light, far"):
        pair.select("near")


def test_a_saved_run_gives_back_a_clusters_field(pair):
    cluster, table = pair.cluster("far"), pair.select("far").galaxies
    assert np.array_equal(cluster.field.rows, table["input_row"])
    assert cluster.field.radius == pytest.approx(np.array(table["outskirts_radius"]), rel=1e-5)
    assert np.array_equal(cluster.field.east > 0, table["ra"] > 155)
    assert cluster.field.error == pytest.approx(1e-4 * planted.LIGHT / 1.05, rel=1e-3)
    assert cluster.sigma.value == pytest.approx(pair.clusters["sigma"][2], rel=1e-4)


@pytest.mark.parametrize("model", ["field", "roger"])
def test_a_rebuilt_cluster_keeps_its_neighbour_and_its_dispersion(model, tmp_path):
    run = find_pair(model=model)
    run.select("light").save(tmp_path / "light")
    for result in run, MembersResult.load(tmp_path / "light"):
        light = result.cluster("light")
        assert [n.log_m200c for n in light.neighbours] == [run.clusters["log_m200c"][0]]
        assert light.sigma.value == pytest.approx(run.clusters["sigma"][1], rel=1e-3)


def test_a_bad_seed_is_refused():
    with pytest.raises(InputError, match="`seed` must be from 0"):
        find_pair(seed=-1)


def test_a_list_is_drawn_with_names_and_error_bars(pair):
    axes, clusters = pair.plot("masses").axes[0], pair.clusters
    order = np.argsort(clusters["log_m200c"])
    assert [label.get_text() for label in axes.get_yticklabels()] == list(clusters["name"][order])
    bars = sorted(tuple(bar[:, 0]) for lines in axes.collections for bar in lines.get_segments())
    expected = sorted(zip(clusters["log_m200c_p16"], clusters["log_m200c_p84"], strict=True))
    assert np.array(bars) == pytest.approx(np.array(expected))
    figure = pair.plot("sky")
    key = dict(text.get_text().split() for text in figure.legends[0].get_texts())
    places = {key[text.get_text()]: text.get_position() for text in figure.axes[0].texts}
    assert places == {row["name"]: (row["ra"], row["dec"]) for row in clusters}


def test_a_list_points_to_select_for_one_clusters_figures(pair):
    with pytest.raises(InputError, match=r"select\(name\)"):
        pair.plot("phase_space", cluster="far")


def test_a_listed_cluster_that_is_not_found_is_not_drawn_as_empty_sky():
    listed = Table({"Object": ["here", "not"], "ra": [150, 20], "dec": [2, 2], "z_cl": [0.05] * 2})
    report = page(find_members(planted.catalogue(), clusters=listed).select("not"))
    assert not report.charts
    assert "the run kept none" in report.html


def test_points_are_coloured_by_an_expression_and_by_infall_times_that_mean_something(pair):
    def painted(colour):
        drawn = one.plot("sky", colour=colour).axes[0].collections
        return sorted(x for c in drawn if c.get_array() is not None for x in c.get_array())

    one = pair.select("far")
    assert painted("2 * z") == pytest.approx(2 * np.sort(one.galaxies["z"].data))
    inside = one.galaxies[(one.galaxies["p_orbiting"] >= 0.5) | (one.galaxies["r3d"] <= 1)]
    assert len(inside) < len(one.galaxies)
    assert painted("infall_time") == pytest.approx(np.sort(inside["infall_time"].data))

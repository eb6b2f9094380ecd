"""The mock's files, read with h5py alone."""

import h5py
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.cosmology import Planck15

from outskirts.core.errors import InputError
from outskirts.mock import make as mock_api
from outskirts.mock.make import make_mock
from outskirts.simulations.subfind.groups import GROUP_FIELDS, SUBHALO_FIELDS, open_groups


def gather(folder, pattern, group="/"):
    parts = []
    for path in sorted(folder.glob(pattern), key=lambda path: int(path.name.split(".")[1])):
        with h5py.File(path) as file:
            parts.append({name: data[:] for name, data in file[group].items() if name != "Header"})
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def catalogue(folder, kind):
    return gather(folder, "output/groups_099/*.hdf5", kind)


@pytest.fixture(scope="module")
def mock(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mock_api, "_STARLESS_PER_CHUNK", 1000)
        return make_mock(tmp_path_factory.mktemp("mock"), box_size=60)


@pytest.fixture(scope="module")
def trees(mock):
    return gather(mock.path, "postprocessing/trees/SubLink/tree_extended.*.hdf5")


def linked(trees, name):
    """The rows that have this link, and the rows that it leads to."""
    rows = np.flatnonzero(trees[name] != -1)
    targets = rows + (trees[name][rows] - trees["SubhaloID"][rows])
    np.testing.assert_array_equal(trees["SubhaloID"][targets], trees[name][rows])
    return rows, targets


def test_every_file_is_marked_as_mock(mock):
    for path in mock.path.rglob("*.hdf5"):
        with h5py.File(path) as file:
            assert file["Header"].attrs["OutskirtsMock"] == 1
    groups = open_groups(mock.path)
    assert groups.simulation.mock
    assert groups.simulation.box_size == pytest.approx(60)
    assert sum(groups.rows["Subhalo"]) == mock.n_subhaloes
    assert open_groups(mock.path, 74).simulation.redshift == pytest.approx(1)


def test_groups_and_subhaloes_point_at_each_other_across_chunks(mock):
    groups, subhaloes = catalogue(mock.path, "Group"), catalogue(mock.path, "Subhalo")
    assert set(GROUP_FIELDS) <= set(groups)
    assert set(SUBHALO_FIELDS) <= set(subhaloes)
    size, first = groups["GroupNsubs"], groups["GroupFirstSub"]
    np.testing.assert_array_equal(first, np.cumsum(size) - size)
    np.testing.assert_array_equal(subhaloes["SubhaloGrNr"], np.repeat(np.arange(len(size)), size))
    np.testing.assert_array_equal(subhaloes["SubhaloPos"][first], groups["GroupPos"])
    assert subhaloes["SubhaloFlag"][first].all()
    assert not subhaloes["SubhaloFlag"].all()
    assert np.sum(groups["Group_M_Mean200"] * 1e10 / 0.6774 > 1e13) == mock.n_clusters


def test_starless_subhaloes_have_no_light(mock):
    subhaloes = catalogue(mock.path, "Subhalo")
    shines = subhaloes["SubhaloMassType"][:, 4] > 0
    assert shines.sum() == mock.n_galaxies < len(shines)
    assert np.all(subhaloes["SubhaloStellarPhotometrics"][~shines] > 1e36)
    g, r = subhaloes["SubhaloStellarPhotometrics"][shines, 4:6].T
    assert 0.3 < np.median(g - r) < 0.8
    assert 1 < np.median(subhaloes["SubhaloHalfmassRadType"][shines, 4]) < 4  # kpc/h


def test_masses_and_radii_agree_at_every_redshift(mock, trees):
    for fields in (catalogue(mock.path, "Group"), trees):
        volume = 4 * np.pi / 3 * fields["Group_R_Mean200"].astype(float) ** 3
        expected = 200 * 0.3089 * 277.5366 * volume / 1e10
        np.testing.assert_allclose(fields["Group_M_Mean200"], expected, rtol=1e-4)


def test_branches_are_runs_of_rows_with_ids_past_float_precision(trees):
    assert trees["SubhaloID"].dtype == np.int64
    assert trees["SubhaloID"].max() > 2**53
    assert np.all(np.diff(trees["SubhaloID"]) > 0)
    rows, progenitors = linked(trees, "FirstProgenitorID")
    np.testing.assert_array_equal(trees["DescendantID"][progenitors], trees["SubhaloID"][rows])
    assert set(trees["SnapNum"][rows] - trees["SnapNum"][progenitors]) == {1, 2}
    assert np.all(trees["FirstProgenitorID"][linked(trees, "MainLeafProgenitorID")[1]] == -1)
    assert np.all(trees["SnapNum"][linked(trees, "RootDescendantID")[1]] == 99)


def test_group_fields_are_those_of_the_central(trees):
    rows, centrals = linked(trees, "FirstSubhaloInFOFGroupID")
    assert len(rows) == len(trees["SnapNum"])
    for name in ("SnapNum", "SubhaloGrNr", "TreeID"):
        np.testing.assert_array_equal(trees[name], trees[name][centrals])
    np.testing.assert_array_equal(trees["GroupPos"], trees["SubhaloPos"][centrals])
    a = 1 - 0.02 * (99 - trees["SnapNum"][:, None])
    np.testing.assert_allclose(trees["GroupVel"] / a, trees["SubhaloVel"][centrals], rtol=1e-5)
    _, following = linked(trees, "NextSubhaloInFOFGroupID")
    np.testing.assert_array_equal(np.sort(following), rows[rows != centrals])


def test_the_trees_end_in_the_catalogue_but_miss_a_few_galaxies(mock, trees):
    subhaloes, last = catalogue(mock.path, "Subhalo"), trees["SnapNum"] == 99
    ids = trees["SubfindID"][last]
    assert 0.99 * mock.n_galaxies < len(set(ids)) == len(ids) < mock.n_galaxies
    for name in ("SubhaloPos", "SubhaloVel", "SubhaloMassType", "SubhaloSFR", "SubhaloGrNr"):
        np.testing.assert_array_equal(trees[name][last], subhaloes[name][ids])


def test_the_observed_cluster_is_the_first_group(mock):
    groups, seen = catalogue(mock.path, "Group"), mock.observed
    # At z = 0.05 the critical density is nearer to the mean, so M200c is nearer to M200m.
    assert 1.02 < seen.m200c / (groups["Group_M_Crit200"][0] * 1e10 / 0.6774) < 1.05
    assert set(range(groups["GroupNsubs"][0])) < set(seen.galaxies["id"])
    assert tuple(seen.galaxies[0])[:4] == pytest.approx((0, 150, 2, 0.05))


def test_the_survey_shows_each_cluster_at_its_true_size_and_dispersion(mock):
    (galaxies, clusters), groups = mock.survey, catalogue(mock.path, "Group")
    subhaloes = catalogue(mock.path, "Subhalo")
    assert galaxies.meta == clusters.meta == {"mock": True}
    stars = subhaloes["SubhaloMassType"][galaxies["id"], 4] * 1e10 / 0.6774
    np.testing.assert_allclose(10 ** galaxies["log_mstar"], stars, rtol=1e-5)
    sizes, speeds = [], []
    for name, ra, dec, z, truth in clusters:
        k = int(name.removeprefix("mock-"))
        assert 10**truth == pytest.approx(groups["Group_M_Crit200"][k] * 1e10 / 0.6774, rel=0.06)
        ids = groups["GroupFirstSub"][k] + np.arange(1, groups["GroupNsubs"][k])
        ids = ids[np.isin(ids, galaxies["id"])]
        members = galaxies[np.searchsorted(galaxies["id"], ids)]
        angle = SkyCoord(ra, dec, unit="deg").separation(SkyCoord(members["ra"], members["dec"]))
        offset = (subhaloes["SubhaloPos"][ids] - groups["GroupPos"][k]) / 677.4
        true = np.linalg.norm(offset - 60 * np.round(offset / 60), axis=1)
        sizes += list(angle.rad * Planck15.comoving_distance(z).value / true)
        motion = subhaloes["SubhaloVel"][ids] - subhaloes["SubhaloVel"][groups["GroupFirstSub"][k]]
        speeds += list(299792 * (members["z"] - z) / (1 + z) / np.linalg.norm(motion, axis=1))
    assert len(clusters) > 3
    assert np.mean(np.square(sizes)) == pytest.approx(2 / 3, rel=0.1)  # as for any isotropic cloud
    assert np.mean(np.square(speeds)) == pytest.approx(1 / 3, rel=0.25)


def test_the_galaxies_depend_on_the_seed_alone(mock, tmp_path):
    bare = {"box_size": 60, "trees": False, "starless": False}
    same = catalogue(make_mock(tmp_path / "same", **bare).path, "Subhalo")
    for name, values in catalogue(mock.path, "Subhalo").items():
        np.testing.assert_array_equal(same[name], values[: mock.n_galaxies])
    other = catalogue(make_mock(tmp_path / "other", seed=1, **bare).path, "Subhalo")
    assert np.all(other["SubhaloPos"][0] != same["SubhaloPos"][0])


def test_a_real_catalogue_is_never_replaced(tmp_path, cli):
    own = tmp_path / "output/groups_099/fof_subhalo_tab_099.0.hdf5"
    own.parent.mkdir(parents=True)
    own.write_text("mine")
    status, printed = cli("mock", tmp_path)
    assert status == 1
    assert "is not empty" in printed
    with pytest.raises(InputError, match="will not replace"):
        make_mock(tmp_path, box_size=40, trees=False, overwrite=True)
    assert own.read_text() == "mine"


def test_the_command_replaces_an_earlier_mock_when_asked(tmp_path, cli):
    make_mock(tmp_path, size="tng300", box_size=40, trees=False)
    status, printed = cli("mock", tmp_path, "--overwrite")
    assert status == 0
    assert "MOCK DATA" in printed
    assert open_groups(tmp_path).simulation.box_size == pytest.approx(114)


@pytest.mark.parametrize(
    "options", [{"size": "huge"}, {"box_size": 5}, {"box_size": float("nan")}, {"seed": -1}]
)
def test_bad_options_are_refused_before_anything_is_written(tmp_path, options):
    with pytest.raises(InputError, match=next(iter(options))):
        make_mock(tmp_path / "mock", **options)
    assert not (tmp_path / "mock").exists()

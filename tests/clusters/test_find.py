import json

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Table, vstack
from pandas.testing import assert_frame_equal
from scipy.stats import spearmanr

import outskirts
from outskirts import InputError, OutskirtsWarning, find_clusters, find_members
from outskirts.reports.page import page
from tests import planted_fields as planted

P = ("p_host", "p_infalling", "p_backsplash")


@pytest.fixture(scope="module")
def planted_survey():
    """Forty clusters across RA 0, with counts in proportion to mass, in a uniform field."""
    rng = np.random.default_rng(0)
    ra, dec = (grid.ravel() for grid in np.meshgrid(np.arange(-14, 15, 4.0), np.arange(-8, 9, 4.0)))
    truth = Table({"ra": ra % 360, "dec": dec, "z": rng.uniform(0.06, 0.09, 40)})
    truth["mass"] = rng.permutation(np.linspace(13.6, 14.7, 40))
    parts = []
    for k, (ra, dec, z, mass) in enumerate(truth):
        count = rng.poisson(35 * 10 ** (mass - 14))
        parts.append(
            planted.catalogue(ra, dec, z, log_mass=mass, members=count, interlopers=0, seed=k)
        )
        parts[-1]["halo"] = k
    ra, dec = rng.uniform([-16, -10], [16, 10], (16_000, 2)).T
    z = np.cbrt(rng.uniform(0.04**3, 0.11**3, len(ra)))
    field = Table({"ra": ra % 360, "dec": dec, "z": z, "halo": np.full(len(z), -1)})
    return vstack([*parts, field]), truth


@pytest.fixture(scope="module")
def found(planted_survey):
    return find_clusters(planted_survey[0], min_mass=2e13)


def matches(truth, clusters):
    places = (SkyCoord(t["ra"], t["dec"], unit="deg") for t in (truth, clusters))
    nearest, apart, _ = next(places).match_to_catalog_sky(next(places))
    return clusters[nearest], apart.deg


def test_planted_clusters_are_found_once_and_counts_sharpen_their_masses(planted_survey, found):
    truth, clusters = planted_survey[1], found.clusters
    matched, apart = matches(truth, clusters)
    assert np.mean(apart < 0.15) > 0.9
    assert len(clusters) <= len(truth) + 4
    assert np.all(np.diff(clusters["log_m200c"]) <= 0)
    both, motions = (
        (matched[n] - truth["mass"])[apart < 0.15] for n in ("log_m200c", "log_m200c_kinematic")
    )
    assert np.std(both) < 0.8 * np.std(motions)
    assert np.median(both) == pytest.approx(np.median(motions), abs=0.08)
    assert np.median(matched["coverage"]) > 0.95
    assert found.summary()["richness"]["slope"] == pytest.approx(1, abs=0.25)


def test_each_galaxy_has_one_row_and_most_their_own_host(planted_survey, found):
    (galaxies, truth), environment = planted_survey, found.environment
    assert np.array_equal(environment["halo"], galaxies["halo"])
    assert np.nansum([environment[name] for name in P], axis=0).max() <= 1
    own = np.append(matches(truth, found.clusters)[0]["name"], "")[galaxies["halo"]]
    assert np.mean((environment["host"] == own)[galaxies["halo"] >= 0]) > 0.6
    assert np.mean((environment["host"] == "")[galaxies["halo"] < 0]) > 0.98


def test_a_list_gets_the_same_masses_with_richness_and_else_a_reason(planted_survey, found):
    survey, listed = found.catalogue, found.clusters["name", "ra", "dec", "z"]
    again = find_members(survey, clusters=listed, richness=True)
    assert np.median(abs(again.clusters["log_m200c"] - found.clusters["log_m200c"])) < 0.04
    few = find_members(survey, clusters=listed[:4], richness=True)
    assert "too few" in few.summary()["richness"]["reason"]
    assert np.allclose(few.clusters["log_m200c"], few.clusters["log_m200c_kinematic"])
    assert np.isnan(few.clusters["richness"]).all()


def test_a_run_opens_again_and_gives_up_one_cluster(found, tmp_path):
    found.save(tmp_path, table_format="fits")
    again = outskirts.load_result(tmp_path)
    assert again.summary() == json.loads((tmp_path / "summary.json").read_text())
    written = Table.read(tmp_path / "environment.fits")
    assert np.array_equal(written["p_host"].filled(np.nan), again.environment["p_host"], True)
    assert {"density", "completeness", "volume", "tinker"} <= {
        *again.to_table("mass_function").colnames
    }
    assert {path.stem for path in (tmp_path / "figures").iterdir()} >= {"survey", "richness"}
    heaviest = again.select(found.clusters["name"][0])
    assert heaviest.summary()["cluster"]["richness"] == found.clusters["richness"][0]
    assert "From richness alone" in page(heaviest).html


def test_a_survey_with_no_clusters_says_so(planted_survey, cli, tmp_path):
    galaxies = planted_survey[0]
    galaxies[galaxies["halo"] < 0][:3000].write(tmp_path / "field.csv")
    status, printed = cli(
        "find",
        tmp_path / "field.csv",
        "--min-mass",
        1e15,
        "--out",
        tmp_path / "out",
        "--export",
        "journal",
    )
    assert (status, "No group or cluster above 1e+15" in printed) == (0, True)
    assert not Table.read(tmp_path / "out" / "environment.ecsv")["p_host"].any()


def test_the_least_mass_changes_only_which_clusters_are_listed(found):
    heavy = find_clusters(found.catalogue, min_mass=3e14)
    count = len(heavy.clusters)
    assert 0 < count < 20 < count + len(heavy.to_table("neighbours"))
    assert np.array_equal(heavy.clusters["log_m200c"], found.clusters["log_m200c"][:count])
    for other in heavy, find_clusters(found.catalogue, min_mass=3e12):
        assert_frame_equal(other.environment.to_pandas(), found.environment.to_pandas(), atol=1e-4)


def test_every_galaxy_has_a_halo_and_each_group_its_galaxies(planted_survey):
    galaxies, truth = planted_survey[0].copy(), planted_survey[1]
    rng, is_field = np.random.default_rng(1), galaxies["halo"] < 0
    galaxies["log_mstar"] = 9.8 + rng.exponential(0.25, len(galaxies))
    centrals = Table({name: truth[name] for name in ("ra", "dec", "z")} | {"halo": np.arange(40)})
    centrals["log_mstar"] = 11.6 + 0.3 * (truth["mass"] - 14)
    run = find_clusters(vstack([galaxies, centrals]))
    table, clusters, used = run.environment, run.clusters, run.catalogue.used
    assert np.array_equal(table["halo_id"].mask, ~used)
    assert np.array_equal(table["halo_id"][table["halo_id"][used]], table["halo_id"][used])
    assert np.isfinite(table["halo_log_m200c"] + table["halo_log_m200c_error"])[used].mean() > 0.97
    assert np.mean(clusters["central_row"][:30] >= len(galaxies)) > 0.9
    assert np.median(table["p_satellite"][len(galaxies) :]) < 0.2

    of_field, of_clusters = (table[: len(galaxies)][rows] for rows in (is_field, ~is_field))
    assert np.mean(of_field["p_satellite"]) < 0.1 < 0.6 < np.nanmean(of_clusters["p_satellite"])
    alone = of_field[of_field["halo_id"] == of_field["input_row"]]
    assert not np.any(alone["halo_log_m200c"][alone["log_mstar"] > 11] < 12.5)
    alone = alone[np.isfinite(alone["halo_log_m200c"])]
    assert spearmanr(alone["log_mstar"], alone["halo_log_m200c"]).statistic > 0.95
    for cluster in clusters[::7]:
        own = table[table["halo_id"].filled(-1) == cluster["central_row"]]
        assert len(own) == cluster["n_galaxies"]
        assert np.allclose(own["halo_log_m200c"], cluster["log_m200c"])
        assert np.log10(np.sum(10 ** own["log_mstar"])) == pytest.approx(
            cluster["log_stellar_mass"]
        )
        second, first = np.sort(own["log_mstar"])[-2:]
        assert cluster["magnitude_gap"] == pytest.approx(2.5 * (first - second))
        places = [SkyCoord(t["ra"], t["dec"], unit="deg") for t in (own, cluster)]
        radius = places[0].separation(places[1]).rad * cluster["distance"]
        assert np.allclose(own["r_projected"], radius, atol=1e-4)
        velocity = planted.LIGHT * (own["z"] - cluster["z"]) / (1 + cluster["z"])
        assert np.allclose(own["velocity"], velocity, rtol=0.01, atol=0.1)


def test_with_no_magnitude_only_the_groups_galaxies_have_halo_masses(found):
    table = found.environment[found.catalogue.used]
    in_group = np.isin(table["halo_id"], found.clusters["central_row"])
    assert np.isfinite(table["halo_log_m200c"][in_group]).all()
    assert np.isnan(table["halo_log_m200c"][~in_group]).mean() > 0.95
    assert np.isfinite(table["p_satellite"]).all()


def test_every_cluster_has_a_central_though_no_magnitude_is_given(found):
    centrals = found.environment["host"][found.environment["is_central"]]
    assert len(set(centrals)) == len(centrals)
    assert set(centrals) >= set(found.clusters["name"])


def test_weights_do_not_deepen_the_mass_limit(planted_survey, found):
    galaxies = planted_survey[0].copy()
    galaxies["completeness_weight"] = 2.5
    limits = (run.to_table("mass_limit")["log_m200c"] for run in (found, find_clusters(galaxies)))
    np.testing.assert_allclose(*limits, atol=0.03)


def test_star_forming_galaxies_give_no_mass_function(found):
    with pytest.warns(OutskirtsWarning, match="may be missed"):
        young = find_clusters(found.catalogue, star_forming=True)
    assert "mass_limit" not in young.tables()
    assert "star-forming" in young.summary()["mass_function"]["reason"]
    assert young.provenance.settings["star_forming"]


def test_a_cluster_off_the_survey_has_no_richness_and_is_not_stacked(found):
    listed = found.clusters["name", "ra", "dec", "z"]
    listed["m200c"] = np.nan
    listed.add_row(["far", 180, 50, 0.07, 1e15])
    run = find_members(found.catalogue, clusters=listed, richness=True)
    assert (np.isnan(run.clusters["richness"][-1]), run.clusters["coverage"][-1]) == (True, 0)
    assert "far" not in outskirts.stack_clusters(run).clusters["name"]


def test_a_sample_from_part_of_the_sky_gets_no_density_profile(planted_survey):
    galaxies = planted_survey[0].copy()
    galaxies["plate"], galaxies["even"] = galaxies["dec"] // 2, np.arange(len(galaxies)) % 2
    run = find_clusters(galaxies)
    patchy, even = (outskirts.stack_clusters(run, where=f"{c} > 0") for c in ("plate", "even"))
    assert "only parts" in patchy.summary()["r_splashback_reason"]
    assert len(even.to_table("density")) > 0 == len(patchy.to_table("density"))
    with pytest.raises(InputError, match="circular"):
        outskirts.stack_clusters(run, features="ra, dec")


def test_a_logarithm_is_no_least_mass(planted_survey):
    with pytest.raises(InputError, match="like 3e13"):
        find_clusters(planted_survey[0], min_mass=13.5)


def test_an_unlisted_neighbour_is_named_and_its_galaxies_marked():
    cluster = planted.catalogue(log_mass=14.7, members=300)
    neighbour = planted.catalogue(dec=3.2, log_mass=14.2, members=90, interlopers=0, seed=1)
    with pytest.warns(OutskirtsWarning, match="not in your list"):
        result = find_members(vstack([cluster, neighbour]), ra=150, dec=2, z=0.05, caustic=False)
    other = result.to_table("neighbours")[0]
    assert (other["ra"], other["dec"]) == pytest.approx((150, 3.2), abs=0.05)
    marked = result.galaxies["other_host"] == other["name"]
    assert marked[len(cluster) :].mean() > 0.6 > 0.03 > marked[: len(cluster)].mean()
    assert "neighbour" in result.clusters["flags"][0]
    both = find_members(result.catalogue, clusters=result.to_table("with_neighbours")).clusters
    assert both["name"][:2].tolist() == ["cluster", other["name"]]
    assert both["log_m200c"][0] == pytest.approx(result.clusters["log_m200c"][0], abs=0.03)


@pytest.mark.parametrize("table_format", ["ecsv", "fits", "parquet"])
def test_a_blank_host_is_missing_in_memory_as_in_the_file(found, table_format, tmp_path):
    found.save(tmp_path, table_format=table_format)
    in_memory, saved = (
        found.to_table("environment"),
        Table.read(tmp_path / f"environment.{table_format}"),
    )
    hostless = in_memory.to_pandas()["host"].isna()
    assert 0 < hostless.sum() < len(hostless)
    assert hostless.equals(saved.to_pandas()["host"].isna())
    assert len(in_memory[in_memory["host"] != ""]) == len(hostless) - hostless.sum()


def test_an_edit_to_the_environment_is_kept_and_saved(found, tmp_path):
    found.write(tmp_path / "first.h5")
    result = outskirts.load_result(tmp_path / "first.h5")
    result.environment["mine"] = 7
    result.save(tmp_path / "run")
    assert set(Table.read(tmp_path / "run" / "environment.ecsv")["mine"]) == {7}
    assert set(outskirts.load_result(tmp_path / "run").environment["mine"]) == {7}

import json
from dataclasses import replace

import numpy as np
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.cosmology import FlatLambdaCDM
from astropy.stats import biweight_scale, sigma_clip
from astropy.table import QTable, Table, vstack

from outskirts.clusters import options
from outskirts.clusters.members import find_members
from outskirts.clusters.result import MembersResult
from outskirts.core import workers
from outskirts.core.errors import InputError
from outskirts.diagnostics.measure import diagnose
from outskirts.membership.apply import classify, load_model
from outskirts.membership.train import train_model
from outskirts.reports.page import page
from tests import planted_fields as planted

CENTRE = {"ra": 150.0, "dec": 2.0, "z": 0.05}
P = ["p_orbiting", "p_infalling", "p_background"]


def probabilities(result, names=P):
    return np.column_stack([result.galaxies[name] for name in names])


@pytest.fixture(scope="module")
def galaxies():
    return planted.catalogue()


@pytest.fixture(scope="module")
def fitted(galaxies):
    return find_members(galaxies, **CENTRE)


def test_a_planted_cluster_comes_back(fitted):
    cluster, field = fitted.clusters[0], planted.field()
    assert cluster["log_m200c_p16"] < 14.6 < cluster["log_m200c_p84"]
    assert cluster["z"] == pytest.approx(0.05, abs=2 * cluster["z_error"])
    assert cluster["r200c"] == pytest.approx(planted.r200c(cluster["log_m200c"], 0.05), rel=1e-3)
    assert np.array(fitted.galaxies["outskirts_radius"]) == pytest.approx(field.radius, rel=0.01)
    p = probabilities(fitted)
    assert p.sum(axis=1) == pytest.approx(1, abs=1e-6)
    assert p[:250][field.radius[:250] < 0.5, 0].mean() > 0.7
    assert p[np.abs(field.velocity) > 4000, 2].min() > 0.9
    assert cluster["n_members"] == round(p[:, :2].sum())


def test_radii_follow_the_fitted_redshift_and_not_the_guess():
    near = planted.catalogue(z=0.02)
    exact, rough = (find_members(near, **CENTRE | {"z": z}) for z in (0.02, 0.024))
    assert rough.clusters["log_m200c"][0] == pytest.approx(exact.clusters["log_m200c"][0], abs=0.02)
    assert probabilities(rough) == pytest.approx(probabilities(exact), abs=0.03)


def test_astropy_objects_give_the_same_answer(galaxies, fitted):
    place = SkyCoord(galaxies["ra"], galaxies["dec"], unit="deg").galactic
    result = find_members(
        QTable({"place": place, "z": galaxies["z"]}),
        centre=SkyCoord(150, 2, unit="deg").fk4,
        z=0.05,
        cosmology=FlatLambdaCDM(67.74 * units.km / units.s / units.Mpc, 0.3089),
    )
    assert probabilities(result) == pytest.approx(probabilities(fitted), abs=1e-3, nan_ok=True)


def test_without_a_redshift_the_strongest_peak_is_taken_and_its_rival_named(galaxies, fitted):
    behind = planted.catalogue(z=0.12, members=120, interlopers=0, seed=3)
    result = find_members(vstack([galaxies, behind]), ra=150, dec=2)
    assert result.clusters["log_m200c"][0] == pytest.approx(
        fitted.clusters["log_m200c"][0], abs=0.02
    )
    assert "another at z = 0.1" in result.summary()["notes"][-1]


@pytest.mark.parametrize("name", ["m200c", "m200m", "m500c"])
def test_a_given_mass_comes_back_in_its_own_definition(galaxies, name):
    given = {name: (4e14 * units.Msun).to("kg"), "mass_error": 0.1 * units.dex}
    cluster = find_members(galaxies, **CENTRE, **given, caustic=False).clusters[0]
    assert cluster[f"log_{name}"] == pytest.approx(np.log10(4e14), abs=1e-3)
    assert cluster["log_m500c"] < cluster["log_m200c"] - 0.1 < cluster["log_m200m"] - 0.2


def test_sigma_rests_on_members_and_its_mass_has_evrards_slope(galaxies, fitted):
    cluster, table = fitted.clusters[0], fitted.galaxies
    core = table[(table["r_over_r200c"] < 1) & (table["p_background"] < 0.5)]
    kept = sigma_clip(core["outskirts_velocity"].value, stdfunc=biweight_scale, masked=False)
    assert cluster["sigma"] == pytest.approx(biweight_scale(kept), rel=1e-3)
    h_z = planted.PLANCK.H(cluster["z"]).value / 100
    expected = 1002 * (h_z * 10 ** (cluster["log_m200c_sigma"] - 15)) ** 0.3361
    assert cluster["sigma"] == pytest.approx(expected, rel=1e-3)
    assert cluster["n_within_r200c"] == pytest.approx(len(core), rel=0.1)


def test_another_estimate_disagrees_beyond_two_standard_deviations(fitted):
    cluster = fitted.cluster("cluster")
    low, median, high = cluster.fit.log_m200c
    limit = 2 * np.hypot((high - low) / 2, 0.1)
    others = median + limit * np.array([-1.05, 0.95, 1.05, np.nan])
    assert [cluster.disagrees_with(other, 0.1) for other in others] == [True, False, True, False]


def test_a_group_that_sigma_sheds_is_flagged(fitted):
    cluster = fitted.cluster("cluster")
    group = np.flatnonzero((cluster.field.radius < 0.5 * cluster.r200c) & (cluster.own > 0))[:25]
    velocity = cluster.field.velocity.copy()
    velocity[group] = -3800
    blended = replace(cluster, field=replace(cluster.field, velocity=velocity))
    raised = [diagnose(each, 0, caustic=False).flags for each in (cluster, blended)]
    assert ["second_peak" in flags for flags in raised] == [False, True]


def test_a_wrong_centre_is_flagged_and_kept_unless_asked(galaxies):
    wrong = CENTRE | {"dec": 2.35, "caustic": False}
    kept = find_members(galaxies, **wrong).clusters[0]
    assert (kept["dec"], "off_centre" in kept["flags"]) == (2.35, True)
    assert kept["dec_fit"] == pytest.approx(2, abs=0.1)
    moved = find_members(galaxies, **wrong, recentre=True).clusters[0]
    assert moved["dec"] == pytest.approx(2, abs=0.06)
    assert "off_centre" not in moved["flags"]


def test_a_given_distance_sets_every_length(galaxies, fitted):
    usual = fitted.clusters["distance"][0]
    assert usual == pytest.approx(planted.PLANCK.angular_diameter_distance(0.05).value, rel=0.01)
    near = find_members(galaxies, **CENTRE, distance=(0.7 * usual * units.Mpc).to("kpc"))
    radius = np.array(near.galaxies["outskirts_radius"])
    assert radius == pytest.approx(0.7 * np.array(fitted.galaxies["outskirts_radius"]), rel=1e-4)
    field = near.cluster("cluster").field
    assert field.radius == pytest.approx(radius[field.rows], rel=1e-4)


def test_masses_scale_as_one_over_h(galaxies, fitted):
    other = find_members(galaxies, **CENTRE, h0=100).clusters["log_m200c"][0]
    assert other - fitted.clusters["log_m200c"][0] == pytest.approx(np.log10(0.6774), abs=0.04)


def test_an_exact_mass_gives_the_models_own_probabilities(galaxies):
    result = find_members(galaxies, **CENTRE, m200m=6e14 * units.Msun, model="pericentre")
    z = result.clusters["z"][0]
    density = (planted.PLANCK.Om(z) * planted.PLANCK.critical_density(z)).to_value("Msun/Mpc3")
    r200m = (3 * 6e14 / (800 * np.pi * density)) ** (1 / 3)
    r, v = (np.array(result.galaxies[f"outskirts_{name}"]) for name in ("radius", "velocity"))
    direct = classify(r / r200m, v / np.sqrt(4.3009e-9 * 6e14 / r200m), scales="r200m,vc", z=z)
    assert probabilities(result) == pytest.approx(np.column_stack([direct[p] for p in P]), abs=0.03)
    assert result.clusters["mass_given"][0]


def test_a_mass_error_softens_the_probabilities(galaxies):
    exact, rough = (find_members(galaxies, **CENTRE, m200c=4e14, mass_error=e) for e in (0, 0.4))
    assert probabilities(rough).max(axis=1).mean() < probabilities(exact).max(axis=1).mean() - 0.01


def test_the_mass_does_not_depend_on_the_model(galaxies, fitted):
    roger = find_members(galaxies, **CENTRE, model="roger")
    assert roger.clusters["log_m200c"][0] == fitted.clusters["log_m200c"][0]
    assert roger.summary()["class_definitions"] == load_model("roger").card.definition
    far = roger.galaxies["outskirts_radius"] > 3 * roger.clusters["r200c"][0]
    assert np.array_equal(roger.galaxies["outskirts_flags"] == "beyond_radius", far)
    assert np.array_equal(np.isnan(roger.galaxies["p_orbiting"]), far)
    five = ["p_cluster", "p_backsplash", "p_recent_infaller", "p_infaller", "p_interloper"]
    fine = probabilities(roger, five)[~far]
    assert np.add.reduceat(fine, [0, 2, 4], axis=1) == pytest.approx(
        probabilities(roger)[~far], abs=1e-6
    )


def test_a_model_of_ones_own_reads_the_columns_that_it_needs(galaxies):
    rng = np.random.default_rng(0)
    label = rng.integers(0, 3, 900)
    pairs = {
        "cluster_id": np.arange(900) % 9,
        "r": rng.uniform(0, 5, 900),
        "v": rng.uniform(-9, 9, 900),
        "stellar_to_host": 10 ** rng.normal(-4.0 - label, 0.1),
        "label": np.array(["orbiting", "infalling", "background"])[label],
    }
    features = "r,v,stellar_to_host"
    model = train_model(pairs, classifier="knn", features=features, scales="r200m,vc", jobs=1).model
    with pytest.raises(InputError, match="needs stellar_mass"):
        find_members(galaxies, **CENTRE, model=model)
    table = galaxies.copy()
    table["stellar_mass"] = np.r_[np.nan, np.full(len(table) - 1, 5e9)]
    result = find_members(table, **CENTRE, model=model, m200m=5e14)
    assert result.galaxies["outskirts_flags"][0] == "missing_value"
    assert np.median(result.galaxies["p_infalling"][1:250]) > 0.7


def test_every_row_comes_back_unchanged(galaxies, fitted):
    table = vstack([galaxies, galaxies[:2]])
    table["z"][-1] = np.nan
    table["id"] = 1237671939275162601 + np.arange(len(table))
    table["P_orbiting"] = 7
    before = table.copy()
    result = find_members(table, **CENTRE)
    assert table.colnames == before.colnames
    assert result.galaxies["id"].tolist() == before["id"].tolist()
    assert set(result.galaxies["input_P_orbiting"]) == {7}
    assert result.galaxies["outskirts_flags"][-2:].tolist() == ["repeat_spectrum", "no_redshift"]
    assert np.isnan(probabilities(result)[-2:]).all()
    assert np.array_equal(probabilities(result)[:-2], probabilities(fitted))
    assert result.summary()["rows_left_out"] == {"no_redshift": 1, "repeat_spectrum": 1}


@pytest.mark.parametrize("elsewhere", [{"ra": 20}, {"z": 0.3}])
def test_no_cluster_gives_nulls_with_a_reason(galaxies, elsewhere):
    result = find_members(galaxies, **CENTRE | elsewhere)
    cluster = result.summary()["cluster"]
    assert cluster["log_m200c"] is cluster["n_members"] is cluster["n_orbiting"] is None
    assert "no significant cluster" in cluster["reason"]
    assert set(result.galaxies["outskirts_flags"]) == {"no_cluster"}
    assert "mass" not in page(result).charts
    assert any("nearest galaxy" in note for note in result.summary()["notes"]) == (
        "ra" in elsewhere
    )


def test_a_known_mass_classifies_even_three_galaxies(galaxies):
    result = find_members(galaxies[:3], **CENTRE, m200c=4e14)
    assert np.isfinite(probabilities(result)).all()
    assert result.clusters["z"][0] == 0.05
    assert result.clusters["flags"][0] == "no_cluster,few_members"


@pytest.fixture(scope="module")
def survey():
    places = [("seam", 0.01, 10.0, 0.05), ("pole", 80.0, 89.9, 0.08), ("third", 0.01, 14.0, 0.05)]
    fields = [planted.catalogue(*place[1:], seed=k) for k, place in enumerate(places)]
    table = vstack([*fields, Table({"ra": [200.0], "dec": [-40.0], "z": [0.05]})])
    others = [("empty", 100.0, -20.0, 0.1), ("blank", np.nan, 0.0, 0.1)]
    return table, Table(rows=places + others, names=("name", "ra", "dec", "z"))


def test_a_list_gives_what_each_cluster_gives_alone(survey, tmp_path):
    table, clusters = survey
    result = find_members(table, clusters=clusters)
    for given, found in zip(clusters[:3], result.clusters[:3], strict=True):
        alone = find_members(table, ra=given["ra"], dec=given["dec"], z=given["z"])
        rows = result.galaxies[result.galaxies["outskirts_cluster"] == given["name"]]
        assert found["log_m200c"] == alone.clusters["log_m200c"][0] == pytest.approx(14.6, abs=0.2)
        expected = alone.galaxies["p_orbiting"][rows["input_row"]]
        assert np.allclose(rows["p_orbiting"], expected, rtol=0, atol=1e-6)
        assert np.array_equal(rows["z"], table["z"][rows["input_row"]])
    assert result.clusters["flags"][3:].tolist() == ["no_cluster", "failed"]
    written = len(set(result.galaxies["input_row"]))
    assert sum(result.summary()["rows_left_out"].values()) == len(table) - written
    assert "blank was not measured" in result.summary()["notes"][0]
    assert "could not be measured" in result.select("blank").save(tmp_path).read_text()


def test_workers_give_the_same_result(survey, monkeypatch):
    table, clusters = survey
    serial = find_members(table, clusters=clusters, jobs=1)
    monkeypatch.setattr(options, "_BATCH", 1)
    monkeypatch.setattr(workers, "PATIENCE", 0)
    parallel = find_members(table, clusters=clusters, jobs=2)
    assert np.array_equal(probabilities(parallel), probabilities(serial))


def test_a_cluster_listed_twice_counts_once(survey):
    table, clusters = survey
    twice = vstack([clusters, clusters[1:2]])
    twice["name"][-1] = "again"
    once, result = (find_members(table, clusters=each) for each in (clusters, twice))
    assert tuple(result.clusters["flags", "duplicate_of"][-1]) == ("duplicate", "pole")
    assert np.isnan(result.clusters["log_m200c"][-1])
    assert np.array_equal(probabilities(result), probabilities(once))


def test_a_lists_own_columns_reach_the_table_of_clusters(survey):
    table, clusters = survey
    own = Table({"Cl": clusters["name"], "x": clusters["ra"], "y": clusters["dec"]})[:2]
    own["z"], own["kT"], own["sigma"] = clusters["z"][:2], [3.1, 4.2], [500, 600]
    found = find_members(table, clusters=own, list_columns={"name": "Cl", "ra": "x", "dec": "y"})
    assert tuple(found.clusters["name", "kT", "input_sigma"][1]) == ("pole", 4.2, 600)
    assert found.clusters["z_given"].tolist() == [0.05, 0.08]


def test_a_list_may_give_some_masses(survey):
    table, clusters = survey
    clusters = Table(clusters[:2], copy=True)
    clusters["m200c"] = [1e14, np.nan]
    found = find_members(table, clusters=clusters).clusters
    assert found["mass_given"].tolist() == [True, False]
    assert found["log_m200c"].tolist() == pytest.approx([14, 14.6], abs=0.2)


def test_a_list_with_nothing_near_it_still_has_tables_and_figures(survey, tmp_path):
    table, clusters = survey
    result = find_members(table, clusters=clusters[3:], properties="dec")
    assert len(result.to_table()) == 0
    assert not any(c.get_offsets().size for c in result.plot().axes[0].collections)
    result.save(tmp_path)
    assert "Of 2 clusters, 0\n  have a mass" in (tmp_path / "report.html").read_text()


def test_a_property_is_split_by_class():
    table = planted.catalogue(members=3000, interlopers=1500)
    p = probabilities(find_members(table, **CENTRE))
    rng = np.random.default_rng(0)
    label = (rng.random((len(p), 1)) > p.cumsum(axis=1)[:, :2]).sum(axis=1)
    table["quenched"] = rng.random(len(p)) < np.array([0.9, 0.4, 0.1])[label]
    table["logm"] = rng.uniform(9, 11, len(p))
    result = find_members(
        table, **CENTRE, properties="quenched", stellar_mass="logm", mass_bins=[9, 10, 11]
    )
    found = result.summary()["populations"]["quenched"]
    assert [each["mean"] for each in found.values()] == pytest.approx([0.9, 0.4, 0.1], abs=0.06)
    assert len(result.to_table("populations")) == 9
    refined = probabilities(result, [f"{name}_given_quenched" for name in P])
    assert np.nanmean(refined[range(len(p)), label]) > np.nanmean(p[range(len(p)), label]) + 0.03


def test_mock_data_say_so_after_astropy_has_saved_them_as_fits(galaxies, tmp_path):
    Table(galaxies, meta={"mock": True}).write(tmp_path / "mock.fits")
    assert find_members(tmp_path / "mock.fits", **CENTRE).mock


def test_a_name_stays_text_and_mock_data_say_so(galaxies):
    result = find_members(Table(galaxies, meta={"mock": True}), **CENTRE, name="<script>")
    assert "<script>" not in result._repr_html_()
    assert result.summary()["mock"] is True


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ra": None}, "centre with `ra` and `dec`"),
        ({"z": 15000}, "not cz"),
        ({"z": np.nan}, "must be -0.002"),
        ({"distance": 3e7}, "1 to 2500 Mpc"),
        ({"richness": True}, "needs a list"),
        ({"dec": 150}, "swapped"),
        ({"ra": "ten"}, "Cannot read `ra`"),
        ({"m200c": 14.6}, "like 5e14"),
        ({"m200c": 1e14, "m200m": 1e14}, "only one of"),
        ({"m500c": 3 * units.km}, "`m500c` must be a number in Msun"),
        ({"centre": SkyCoord(1, 2, unit="deg")}, "not both"),
        ({"cosmology": planted.PLANCK, "h0": 70}, "or `h0`"),
        ({"m200c": 1e14, "mass_error": 2e13}, "in dex"),
        ({"mass_error": 0.1}, "needs a mass"),
        ({"clusters": "list.csv"}, "leave out `ra`, `dec`, `z`"),
        ({"model": "rogre"}, "Choose field, pericentre"),
        ({"h0": 0.7}, "km/s/Mpc"),
        ({"model": "pericentre-3d"}, "three-dimensional"),
        ({"properties": "colour"}, "no column 'colour'"),
        ({"mass_bins": [9, 10]}, "give all of"),
    ],
)
def test_bad_options_are_refused_with_a_remedy(galaxies, options, message):
    with pytest.raises(InputError, match=message):
        find_members(galaxies, **CENTRE | options)


def test_the_command_writes_a_run_that_opens_again(cli, galaxies, fitted, tmp_path):
    table = galaxies.copy()
    table["photoz"], table["red"] = 0.2, np.arange(len(table)) % 2
    table.write(tmp_path / "field.csv")
    out, place = tmp_path / "out", ["--ra", "10:00:00", "--dec", "+02:00:00", "--z", 0.05]
    options = ["--column", "redshift=z", "--property", "red", "--out", out]
    status, printed = cli("members", tmp_path / "field.csv", *place, *options)
    assert status == 0
    assert f"{fitted.clusters['log_m200c'][0]:.2f}" in printed
    assert "redshift = z" in printed
    assert len(Table.read(out / "galaxies.ecsv")) == len(table)
    assert Table.read(out / "clusters.ecsv")["sigma"].unit == "km/s"
    figures = {path.stem for path in (out / "figures").iterdir()}
    assert figures >= {"phase_space", "sky", "velocities", "mass"}
    assert MembersResult.load(out).summary() == json.loads((out / "summary.json").read_text())


def test_the_command_refuses_a_column_with_no_role(cli, tmp_path):
    status, printed = cli("members", "field.csv", "--column", "specz", "--out", tmp_path)
    assert status == 2
    assert "redshift=specz" in printed


def test_a_given_mass_that_the_velocities_contradict_is_flagged(galaxies):
    flags = [find_members(galaxies, **CENTRE, m200c=m).clusters["flags"][0] for m in (4e13, 4e14)]
    assert flags == ["mass_conflict", ""]


def test_a_run_on_its_own_output_fits_again_and_keeps_its_input(fitted, tmp_path, cli):
    earlier = fitted.to_table()
    earlier["p_orbiting_given_x"] = 0.5
    again = find_members(earlier, clusters=fitted.to_table("clusters"))
    assert not again.clusters["mass_given"][0]
    assert "input_p_orbiting_given_x" in again.galaxies.colnames
    fitted.save(tmp_path)
    inputs = [tmp_path / "galaxies.ecsv", "--clusters", tmp_path / "clusters.ecsv"]
    status, printed = cli("members", *inputs, "--out", tmp_path, "--overwrite")
    assert (status, "would replace" in printed) == (1, True)


def test_a_property_in_another_unit_than_the_models_is_refused(galaxies):
    rng = np.random.default_rng(0)
    pairs = {"cluster_id": np.arange(200) % 8, "r": 5 * rng.random(200), "v": rng.normal(size=200)}
    pairs |= {"ssfr": 1e-10 * rng.random(200), "label": rng.choice(["orbiting", "infalling"], 200)}
    model = train_model(pairs, classifier="logistic", features="r,v,ssfr", scales="r200m,vc").model
    per_gyr = Table(galaxies)
    per_gyr["ssfr"] = 0.05
    with pytest.raises(InputError, match="1/yr"):
        find_members(per_gyr, **CENTRE, model=model)


def test_a_table_that_cannot_be_written_does_not_cost_the_result(galaxies, tmp_path):
    with pytest.raises(InputError, match=r"ASCII.*All else is in"):
        find_members(galaxies, **CENTRE, name="Pérez").save(tmp_path, table_format="fits")
    assert MembersResult.load(tmp_path).clusters["name"][0] == "Pérez"

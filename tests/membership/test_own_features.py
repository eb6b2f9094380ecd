"""A column of the user's own, from the trees or a joined table to ``members``."""

import warnings
from dataclasses import replace
from functools import cache
from pathlib import Path

import astropy.units as u
import h5py
import numpy as np
import pytest
from astropy.table import Table
from hypothesis import given, settings
from hypothesis import strategies as st

from outskirts import InputError, classify, evaluate_model, find_members, project_pairs, train_model
from outskirts.core.errors import OutskirtsWarning
from outskirts.membership.mismatch import mismatches
from outskirts.membership.orbits.files import pairs_table, read_pairs
from tests.planted_fields import catalogue
from tests.planted_pairs import planted, true_probabilities
from validation import kepler
from validation.tree_files import write_consistent_trees

RED = np.array([0.8, 0.5, 0.3])  # the share of each class
ORBITS = kepler.simulate(20, n_snapshots=20)


def colours(red, rng):
    return rng.normal(np.where(red, 0.8, 0.4), 0.05)


def coloured(seed=0):
    pairs, rng = planted(seed=seed), np.random.default_rng(seed + 100)
    table = pairs_table(pairs)
    table["Colour"] = colours(rng.random(len(pairs)) < RED[pairs.columns["label"]], rng) * u.mag
    table["light"] = 10 ** (40 + 5 * table["Colour"].data)
    return table


@cache
def trained(classifier="logistic", features="r,v,colour"):
    return train_model(coloured(), classifier=classifier, features=features, folds=2, jobs=1)


def classes(colour, model=None):
    place = np.full(len(colour), 1.0)
    return classify(place, 0 * place, colour=colour, scales="r200m,vc", model=model or trained())


def test_the_network_finds_what_bayes_rule_makes_of_a_colour():
    table = coloured(1)
    odds = true_probabilities(table["r"], table["v"])
    odds *= np.where(table["Colour"].data[:, None] > 0.6, RED, 1 - RED)
    found = classify(
        table["r"], table["v"], colour=table["Colour"], scales="r200m,vc", model=trained("mlp")
    )
    error = found["p_orbiting"] - odds[:, 0] / odds.sum(axis=1)
    assert np.nanmean(np.abs(error)) < 0.025


@pytest.mark.parametrize("classifier", ["logistic", "knn"])
def test_a_logarithm_and_a_unit_make_no_difference(classifier):
    plain, raised = (trained(classifier, f"r,v,{name}") for name in ("colour", "light"))
    assert raised.summary()["log_loss"] == pytest.approx(plain.summary()["log_loss"], abs=0.003)
    assert raised.plot("properties").axes[-1].get_xlabel() == "log_light"
    assert plain.plot("properties").axes[-1].get_xlabel() == "colour"


def test_units_are_converted_and_codes_are_missing():
    colour = coloured(1)["Colour"].data[:200].copy()
    expected = classes(colour)["p_orbiting"]
    np.testing.assert_allclose(classes(1000 * colour * u.mmag)["p_orbiting"], expected, atol=1e-5)
    colour[0] = -99
    assert classes(colour)["flags"][0] == "missing_value"
    with pytest.raises(InputError, match="must be in mag"):
        classes(colour * u.km)


@settings(max_examples=30)
@given(st.floats(0.3, 0.8), st.integers(1, 5000), st.integers(0, 999))
def test_no_mixture_of_the_classes_is_a_mismatch(red, count, seed):
    rng = np.random.default_rng(seed)
    assert mismatches(trained().card, {"colour": colours(rng.random(count) < red, rng)}) == []


def test_other_galaxies_are_warned_of_or_refused():
    rng = np.random.default_rng(0)
    with pytest.warns(OutskirtsWarning, match="differ in colour"):
        classes(colours(rng.random(3000) < 0.11, rng))
    with pytest.raises(InputError, match=r"differ in colour.* from 0\.3\d* to 0\.8\d* mag"):
        classes(rng.normal(0.6, 0.03, 300))  # inside the trained range, in its empty valley
    with warnings.catch_warnings(action="error"):
        assert len(classes(np.full(300, 0.6))) == 300


def test_a_card_with_only_a_range_refuses_what_lies_outside_it():
    model = trained().model
    older = replace(model, card=replace(model.card, quantiles={}))
    assert len(classes(np.linspace(0.55, 0.65, 300), older)) == 300
    with pytest.raises(InputError, match="all were from"):
        classes(np.linspace(1.2, 2.6, 300), older)


def test_a_poor_transfer_is_scored_but_another_quantity_is_refused():
    table = coloured(1)
    assert not any("colour" in text for text in evaluate_model(trained(), table).cautions)
    table["Colour"] = 0.6 + (table["Colour"].data - 0.6) / 5
    assert any("differ in colour" in text for text in evaluate_model(trained(), table).cautions)
    table["Colour"] += 1
    with pytest.raises(InputError, match="differ in colour"):
        evaluate_model(trained(), table)


def test_members_reads_the_column_and_refuses_another_colour():
    galaxies, rng = catalogue(), np.random.default_rng(0)
    red = rng.random(len(galaxies)) < 0.6
    galaxies["COLOUR"] = colours(red, rng)
    options = {"ra": 150, "dec": 2, "z": 0.05, "caustic": False, "model": trained()}
    p = find_members(galaxies, **options).galaxies["p_orbiting"]
    assert np.nanmean(p[red]) > np.nanmean(p[~red]) + 0.1
    for other in (3 * galaxies["COLOUR"], galaxies["COLOUR"] / 4 + 0.45):
        galaxies["COLOUR"] = other
        with pytest.raises(InputError, match="differ in colour"):
            find_members(galaxies, **options)


def test_the_command_joins_a_table_on_the_galaxies_ids(tmp_path, cli):
    write_consistent_trees(tmp_path / "trees", ORBITS.tracks())
    ids = project_pairs(tmp_path / "trees", turnaround=5).pairs.columns["galaxy_id"]
    rows = "".join(f"{i},x,{i / 8},{i * 1e-12}\n" for i in ids[:0:-1])
    (tmp_path / "own.csv").write_text("Galaxy_ID,note,g-r,sSFR\n" + rows)
    out = tmp_path / "pairs.fits"
    command = "project", tmp_path / "trees", "--join", tmp_path / "own.csv", "--turnaround", 5
    status, printed = cli(*command, "--out", out)
    assert status == 0 and f"1 of the {len(ids)} pairs have no g-r" in printed
    columns = read_pairs(out, own={"g-r": ""}).columns
    np.testing.assert_array_equal(columns["g-r"], [np.nan, *ids[1:] / 8])
    np.testing.assert_allclose(columns["ssfr"][1:], 1e-12 * ids[1:])
    assert cli(*command, "--columns", "g-r", "--out", out, "--overwrite")[0] == 0
    assert "ssfr" not in read_pairs(out).columns


def test_a_subfind_runs_colours_and_stored_fields_are_carried(universe):
    table = project_pairs(universe, columns="colour,SubhaloVmax", turnaround=3).to_table()
    chunks = sorted(
        Path(universe).glob("**/groups_099/*.hdf5"), key=lambda p: int(p.suffixes[0][1:])
    )
    stored = {"SubhaloStellarPhotometrics": [], "SubhaloVmax": []}
    for path in chunks:
        with h5py.File(path) as file:
            for name in stored.keys() & file["Subhalo"].keys():
                stored[name].append(file["Subhalo"][name][:])
    bands, vmax = (np.concatenate(parts)[table["galaxy_id"]] for parts in stored.values())
    shines = np.isfinite(table["colour"])
    assert shines.mean() > 0.9 and table["colour"].unit == u.mag
    np.testing.assert_allclose(table["colour"][shines], (bands[:, 4] - bands[:, 5])[shines], 1e-5)
    np.testing.assert_array_equal(table["SubhaloVmax"], vmax)


def test_a_column_of_consistent_trees_is_carried_as_stored(tmp_path):
    write_consistent_trees(tmp_path / "trees", ORBITS.tracks())
    table = project_pairs(tmp_path / "trees", columns=["Mvir"], turnaround=5).to_table()
    masses = table["subhalo_to_host"] * table["host_mass"] * kepler.COSMOLOGY.h
    np.testing.assert_allclose(table["Mvir"], masses, rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "colour"}, "no number 'colour'"),
        ({"join": {"id": [1], "a": [1]}}, "IDs as galaxy_id"),
        ({"join": {"galaxy_id": [1, 1], "a": [1, 2]}}, "repeats"),
        ({"join": {"galaxy_id": [999], "a": [1]}}, "No galaxy_id"),
        ({"join": {"galaxy_id": [1, 1e17], "a": [1, 2]}}, "rounded"),
        ({"join": {"galaxy_id": [1], "Z": [0.02]}}, "own meaning for z"),
        ({"join": {"galaxy_id": [1], "label": [1]}}, "kept for another use"),
        ({"join": {"galaxy_id": [1], "ssfr": [-10.0]}}, "not its logarithm"),
        ({"join": Table({"galaxy_id": [1], "a": ["red"]}), "columns": "a"}, "must hold numbers"),
    ],
)
def test_columns_that_cannot_be_carried_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        project_pairs(ORBITS.tracks(), turnaround=5, **options)

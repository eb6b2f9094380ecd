"""Suites and zooms: no galaxy is matched across regions, and stacked volumes are noticed."""

import numpy as np
import pytest
from astropy.table import vstack
from hypothesis import given
from hypothesis import strategies as st

from outskirts import InputError, Selection
from outskirts.core import workers
from outskirts.core.cuts import Cut
from outskirts.io.store import fingerprint
from outskirts.simulations.catalogue import nearest
from outskirts.simulations.source import locate
from tests.planted_catalogue import COSMOLOGY, describe, planted_tables, write_subfind


def boxes(count, step=7.0, heavier=1.0):
    """Each is shifted, so that no two share a position."""
    parts = [planted_tables(seed=seed, per_cluster=4) for seed in range(count)]
    for k, (galaxies, haloes) in enumerate(parts):
        for table in (galaxies, haloes):
            table["x"], table["box"] = (table["x"] + step * k + 0.01 * k) % 100, k
        haloes["mass"] *= heavier
    return parts


def stacked(parts, region=False):
    description = describe(*(vstack(list(tables)) for tables in zip(*parts, strict=True)))
    if region:
        description["galaxies"]["region"] = description["haloes"]["region"] = {"column": "box"}
    else:
        del description["galaxies"]["id"]
    return description


def read(source):
    return locate(source).read(Selection())


def radii(catalogue):
    distance, row = catalogue.nearest_clusters()
    return distance / COSMOLOGY.radius(catalogue.clusters["m200m"], 0, "200m")[row]


@given(st.integers(0, 2**32 - 1))
def test_the_search_agrees_with_brute_force(seed):
    rng = np.random.default_rng(seed)
    here, there = (
        {"position": rng.uniform(0, 10, (n, 3)), "region": rng.choice(list("abc"), n)}
        for n in (20, 4)
    )
    offset = np.abs(here["position"][:, None] - there["position"])
    apart = np.linalg.norm(np.minimum(offset, 10 - offset), axis=2)
    apart[here["region"][:, None] != there["region"]] = np.inf
    distance, row = nearest(here, there, 10.0)
    np.testing.assert_allclose(distance, apart.min(axis=1))
    np.testing.assert_equal(row, np.where(np.isfinite(distance), apart.argmin(axis=1), -1))


@pytest.mark.parametrize("as_list", [True, False])
def test_a_suite_gives_each_boxs_own_radii(as_list):
    parts = boxes(3)
    catalogue = read([describe(*part) for part in parts] if as_list else stacked(parts, True))
    np.testing.assert_allclose(radii(catalogue), np.concatenate([g["true_r"] for g, _ in parts]))
    assert {cut.objects: cut.remaining for cut in catalogue.cuts} == {
        "subhaloes": 504,
        "haloes": 126,
    }


def test_regions_match_whatever_their_type_and_those_without_clusters_are_counted():
    parts = boxes(2)
    parts[1][1]["mass"] = 1e12
    description = stacked(parts, True)
    haloes = description["haloes"]["table"]
    haloes["box"] = haloes["box"].astype(float)
    catalogue = read(description)
    np.testing.assert_allclose(radii(catalogue), parts[0][0]["true_r"])
    assert (catalogue.cuts[-1].reason, catalogue.cuts[-1].removed) == (
        "in a region with no cluster",
        168,
    )


def test_stacked_boxes_outweigh_their_box_or_have_too_many_clusters():
    with pytest.raises(InputError, match=r"% of all the matter in the box.*region ="):
        read(stacked(boxes(8, heavier=4)))
    assert "420 clusters, for" in read(stacked(boxes(10))).cautions[0]
    assert read(stacked(boxes(1))).cautions == ()


def test_stacked_zooms_lie_inside_each_other():
    description = stacked(boxes(3, step=0.0))
    description["simulation"]["periodic"] = False
    with pytest.raises(InputError, match=r"inside heavier clusters.*region ="):
        read(description)


def test_a_suite_has_one_redshift_and_no_trees():
    first, second = (describe(*part) for part in boxes(2))
    assert "several catalogues" in locate([first, second]).why_no_trees()
    second["simulation"]["redshift"] = 0.05
    with pytest.raises(InputError, match="0 and 1 differ in redshift"):
        read([first, second])


def test_each_region_has_its_own_cosmology_and_box():
    parts, given = boxes(2), []
    for (galaxies, haloes), h, omega_m in zip(parts, (0.5, 0.9), (0.2, 0.45), strict=True):
        given.append(one := describe(galaxies, haloes))
        one["simulation"] |= {"h": h, "omega_m": omega_m, "box_size": "100 cMpc/h"}
        one["galaxies"]["position"]["unit"] = one["haloes"]["position"]["unit"] = "cMpc/h"
    suite, alone = read(given), [read(one) for one in given]

    def measure(catalogue):
        distance, cluster = catalogue.nearest_clusters()
        in_r200m = distance / catalogue.r200m[cluster]
        np.testing.assert_allclose(catalogue.distance(cluster, np.arange(len(cluster))), in_r200m)
        return in_r200m

    np.testing.assert_allclose(measure(suite), np.concatenate(list(map(measure, alone))))
    density = 200 * 2.775e11 * np.array([0.2 * 0.5**2, 0.45 * 0.9**2])
    for (region, rows), own, mean in zip(suite.regions(), alone, density, strict=True):
        assert region.simulation == own.simulation
        mass = 4 / 3 * np.pi * suite.r200m[rows] ** 3 * mean
        np.testing.assert_allclose(mass, own.clusters["m200m"], rtol=1e-3)


def test_empty_boxes_are_counted_and_skipped(tmp_path):
    (galaxies, haloes), other = boxes(2)
    empty = [describe(galaxies[:0], haloes), describe(galaxies, haloes[:0])]
    catalogue = read([*empty, describe(*other), write_subfind(tmp_path, {"a": []}, {"a": []})])
    assert catalogue.cuts[0] == Cut("boxes", "no galaxies or no haloes", 3, 1)
    np.testing.assert_allclose(radii(catalogue), other[0]["true_r"])
    with pytest.raises(InputError, match="None of the 2 boxes"):
        read(empty)


def test_a_few_clusters_that_fail_a_test_of_positions_do_not_stop_a_suite():
    def box(n_clusters, centrals):
        description = describe(*planted_tables(n_clusters=n_clusters, per_cluster=4))
        description["simulation"]["centrals"] = centrals  # and there are none
        return description

    assert "fails in 1 of the 2 boxes" in read([box(3, True), box(40, False)]).cautions[0]
    for refused in box(3, True), [box(12, True), box(60, False)], [box(3, True), box(4, True)]:
        with pytest.raises(InputError, match="of the clusters have a galaxy within"):
            read(refused)


def test_boxes_read_by_other_processes_give_the_same_catalogue(monkeypatch):
    monkeypatch.setattr(workers, "PATIENCE", 0)
    start = workers.Processes.__init__

    def start_and_wait(self, *arguments):
        start(self, *arguments)
        self.started.result()

    monkeypatch.setattr(workers.Processes, "__init__", start_and_wait)
    given = [describe(*part) for part in boxes(3)]
    assert fingerprint(locate(given, jobs=2).read(Selection())) == fingerprint(read(given))

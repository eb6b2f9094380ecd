"""The field network on toy clusters that owe nothing to the simulations that trained it."""

from dataclasses import fields, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from outskirts.core.cosmology import LIGHT, Cosmology
from outskirts.field_network import companions, frame, layers
from outskirts.field_network.fit import (
    LOG_MASSES,
    Fit,
    KnownMass,
    Neighbour,
    Query,
    extent,
    fit_fields,
    seem_star_forming,
)
from outskirts.field_network.inputs import Batch, local_inputs
from outskirts.field_network.network import FieldNetwork
from outskirts.field_network.probabilities import SHELLS, membership_probabilities
from outskirts.survey.sky import Cone, Field, distance, moved, rest_velocity

COSMOLOGY, Z = Cosmology(), 0.1


def r200c(log_mass, z=Z):
    return float(COSMOLOGY.radius(10**log_mass, z, "200c"))


def cluster(log_mass=14.7, count=150, z=Z, east=0.0, velocity=0.0, seed=0):
    """East, north (Mpc) and velocity, at 0.93 of the dispersion of Evrard et al. 2008."""
    rng = np.random.default_rng(seed)
    x = rng.gamma(1.3, 0.7, count)
    sigma = 1007 * (10 ** (log_mass - 15) * COSMOLOGY.hubble(z) / 100) ** (1 / 3)
    sky = east + x * r200c(log_mass, z) * np.exp(2j * np.pi * rng.random(count))
    return sky.real, sky.imag, rng.normal(velocity, 1.2 * sigma / np.sqrt(1 + x))


def background(count=100, seed=1):
    rng = np.random.default_rng(seed)
    sky = 6 * np.sqrt(rng.random(count)) * np.exp(2j * np.pi * rng.random(count))
    return sky.real, sky.imag, rng.uniform(-9000, 9000, count)


def cone(*parts, z=Z):
    east, north, velocity = np.hstack(parts)
    count, length = len(east), distance(z, COSMOLOGY)
    return Cone(
        np.arange(count),
        east / length,
        north / length,
        moved(z, velocity),
        np.zeros(count),
        np.ones(count),
    )


def take(whole, rows):
    return Cone(*(getattr(whole, column.name)[rows] for column in fields(Cone)[:6]))


def fit(seen, z=Z, cosmology=COSMOLOGY, **given):
    return fit_fields(FieldNetwork.load(), [Query(seen, z, **given)], cosmology)[0]


def place(seen, found, neighbours=(), which=None):
    field = found.field(seen, COSMOLOGY)
    return membership_probabilities(
        FieldNetwork.load(), [(field, found, neighbours, which)], COSMOLOGY
    )[0]


def probe(found, radius, velocity):
    """The places of a few galaxies that are added to the usual field."""
    added = np.broadcast_arrays(radius, 0.0, velocity)
    field = Field.exact(found.z, *np.hstack([added, cluster(), background()]))
    which = np.arange(len(added[0]))
    return membership_probabilities(FieldNetwork.load(), [(field, found, (), which)], COSMOLOGY)[0]


SEEN = cone(cluster(), background())


@pytest.mark.parametrize("log_mass, z", [(13.4, 0.03), (14.2, 0.3), (14.7, 0.9), (15.3, 0.1)])
def test_planted_masses_and_redshifts_are_recovered(log_mass, z):
    cones = [cone(cluster(log_mass, z=z, seed=k), background(), z=z) for k in range(7)]
    fits = [fit(seen, moved(z, 400)) for seen in cones]
    assert np.median([found.log_m200c[1] for found in fits]) == pytest.approx(log_mass, abs=0.2)
    assert all(abs(found.z - z) < 4 * found.z_error for found in fits)
    assert sum(bool(found.flags) for found in fits) <= 1


def test_the_percentiles_are_those_of_the_posterior():
    found = fit(SEEN)
    below = [found.posterior[mass > LOG_MASSES].sum() for mass in found.log_m200c]
    assert below == pytest.approx([0.16, 0.5, 0.84], abs=0.04)
    assert found.posterior.sum() == pytest.approx(1)


@settings(max_examples=15)
@given(st.floats(-1500, 1500), st.floats(0, 6.3), st.integers(0, 99), st.sampled_from([25, 900]))
def test_the_rough_redshift_the_order_and_the_bearing_do_not_matter(slip, angle, seed, count):
    seen = cone(cluster(count=count, seed=seed), background(count // 2))
    order, turn = np.random.default_rng(seed).permutation(len(seen.z)), np.exp(1j * angle)
    sky = (seen.east + 1j * seen.north) * turn
    other = take(replace(seen, east=sky.real, north=sky.imag), order)
    first, second = fit(seen), fit(other, moved(Z, slip))
    assert second.log_m200c == pytest.approx(first.log_m200c, abs=1e-3)
    assert second.z == pytest.approx(first.z, abs=1e-6)
    centre = complex(first.east, first.north) * turn
    assert complex(second.east, second.north) == pytest.approx(centre, abs=1e-3)
    assert place(other, second).classes == pytest.approx(
        place(seen, first).classes[order], abs=0.005
    )


def test_the_hubble_constant_only_rescales_the_mass():
    other = fit(SEEN, Z, Cosmology(h=1.0))
    assert other.log_m200c == pytest.approx(fit(SEEN).log_m200c + np.log10(0.6774), abs=0.003)


def test_fewer_galaxies_widen_the_interval_and_do_not_lower_the_mass():
    whole, rng = cone(cluster(count=400), background(300)), np.random.default_rng(0)
    rich = fit(whole).log_m200c
    poor = np.nanmedian([fit(take(whole, rng.random(700) < 0.08)).log_m200c for _ in range(15)], 0)
    assert poor[1] == pytest.approx(rich[1], abs=0.12)
    assert np.ptp(poor) > 1.3 * np.ptp(rich)


def test_without_a_redshift_the_strongest_cluster_is_taken_and_its_rival_named():
    near, far = cone(cluster(14.2, 50), background()), cone(cluster(15, z=0.3, seed=3), z=0.3)
    both = Cone(*(np.r_[getattr(near, c.name), getattr(far, c.name)] for c in fields(Cone)[:6]))
    found = fit(both, None)
    assert found.z == pytest.approx(0.3, abs=0.002)
    assert found.rivals == pytest.approx([Z], abs=0.001)
    assert found.log_m200c == pytest.approx(fit(both, 0.3).log_m200c)
    assert fit(both).z == pytest.approx(Z, abs=0.001)


@pytest.mark.parametrize("count", [0, 4, 40, 3000])
def test_a_uniform_field_has_no_cluster(count):
    found = fit(cone(background(count)))
    assert (found.flags, found.found, found.has_mass, found.z) == (("no_cluster",), False, False, Z)
    assert np.isnan(fit(cone(background(count)), None).z)


def test_a_list_of_members_is_a_cluster():
    east, north, velocity = cluster(15.1, 60)
    core = np.hypot(east, north) < 1.2
    found = fit(cone((east[core], north[core], velocity[core])))
    assert found.log_m200c[1] == pytest.approx(15.1, abs=0.3)


def test_a_known_mass_is_used_and_a_wrong_one_is_flagged():
    alone, right = fit(SEEN), fit(SEEN, known=KnownMass(14.7, 0.1))
    assert right.log_m200c == pytest.approx([14.6, 14.7, 14.8], abs=0.001)
    assert right.flags == ()
    assert np.array_equal(right.posterior, alone.posterior)
    light = fit(SEEN, known=KnownMass(13.5))
    assert light.flags == ("mass_conflict",)
    assert probe(light, [1.5], 900).classes[0, 0] < 0.1 < probe(right, [1.5], 900).classes[0, 0]


def test_a_known_mass_places_galaxies_where_no_cluster_is_found():
    seen = cone(([0.1, 9.0], [0.0, 0.0], [100.0, 3500.0]))
    found = fit(seen, known=KnownMass(14.5))
    assert found.flags == ("no_cluster",)
    assert place(seen, found).classes.argmax(axis=1).tolist() == [0, 2]


def test_limits_of_the_training_are_flagged():
    assert "mass_outside_calibration" in fit(SEEN, known=KnownMass(15.8)).flags
    assert "redshift_outside_calibration" in fit(cone(cluster(z=1.6), z=1.6), 1.6).flags


def test_a_wrong_centre_is_found_and_the_true_core_still_orbits():
    east, _, _ = members = cluster(east=r200c(14.7))
    seen = cone(members, background())
    found = fit(seen)
    assert "off_centre" in found.flags
    assert (found.east, found.north) == pytest.approx((r200c(14.7), 0), abs=0.3)
    core = np.hypot(east - r200c(14.7), members[1]) < 0.5
    assert place(seen, found).classes[:150][core, 0].mean() > 0.7


def test_a_blend_is_flagged():
    seen = cone(cluster(14.3), cluster(14.3, 110, velocity=2000, seed=5), background())
    assert "second_peak" in fit(seen).flags


def test_a_cold_clump_is_not_taken_for_a_sparse_hot_cluster():
    """Read only at the peak that the rough redshift points to, a fifth of these are unsteady."""
    queries = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        sky = 0.6 * np.sqrt(rng.random(30)) * np.exp(2j * np.pi * rng.random(30))
        hot, clump = rng.normal(0, 1400, 18), rng.normal(1900, 200, 4)
        seen = cone((sky.real, sky.imag, np.r_[hot, clump, rng.uniform(-15_000, 15_000, 8)]))
        queries += [Query(seen, moved(Z, slip)) for slip in (-1500, 0, 1500)]
    fits = fit_fields(FieldNetwork.load(), queries, COSMOLOGY)
    masses = np.reshape([found.log_m200c[1] for found in fits], (-1, 3))
    assert np.mean(np.ptp(masses, axis=1) < 0.1) > 0.9


@pytest.mark.parametrize("apart", [2000, 3000])
def test_the_rough_redshift_chooses_between_two_real_clusters(apart):
    seen = cone(cluster(13.8, 60), cluster(14.1, 80, velocity=apart, seed=5), background())
    for velocity in 0, apart:
        assert rest_velocity(fit(seen, moved(Z, velocity)).z, Z) == pytest.approx(velocity, abs=300)


def test_a_group_does_not_take_the_mass_or_the_galaxies_of_a_listed_neighbour():
    seen = cone(cluster(13.9, 24), cluster(15.0, 300, east=2.2, seed=2), background())
    listed = [Neighbour(2.2 / distance(Z, COSMOLOGY), 0.0, Z, 15.0)]
    found = fit(seen, neighbours=listed)
    assert found.log_m200c[1] < fit(seen).log_m200c[1] - 0.3
    assert place(seen, found, neighbours=listed).classes[24:324, 0].mean() < 0.15


def test_a_group_inside_a_listed_cluster_comes_out_lighter_than_it():
    seen = cone(cluster(14.0, 50), cluster(15.0, 400, east=1.3, seed=2), background())
    found = fit(seen, neighbours=[Neighbour(1.3 / distance(Z, COSMOLOGY), 0.0, Z, 15.0)])
    assert found.log_m200c[1] < 14.7
    assert found.posterior.sum() == pytest.approx(1)


def test_a_cluster_listed_twice_is_not_its_own_neighbour():
    twice = fit(SEEN, neighbours=[Neighbour(0.0, 0.0, Z, 14.7), Neighbour(0.01, 0.0, Z, np.nan)])
    assert twice.log_m200c == pytest.approx(fit(SEEN).log_m200c)


def test_known_redshift_errors_are_taken_out_of_the_mass():
    seen, error = cone(cluster(13.7, 200), background()), 350 * (1 + Z) / LIGHT
    noisy = replace(seen, z=np.random.default_rng(0).normal(seen.z, error))
    told = fit(replace(noisy, z_error=np.full(300, error))).log_m200c[1]
    assert told == pytest.approx(13.7, abs=0.3)
    assert told < fit(noisy).log_m200c[1] - 0.1


def test_photometric_redshifts_and_the_scale_of_the_weights_do_not_matter():
    more = cone(cluster(), background(), cluster(15.5, seed=4))
    more = replace(more, z_error=np.r_[np.zeros(250), np.full(150, 0.02)], weight=7 * more.weight)
    assert fit(more).log_m200c == pytest.approx(fit(SEEN).log_m200c, abs=1e-4)


def test_places_follow_the_phase_space():
    r = r200c(14.7)
    placed = probe(fit(SEEN), [0.1 * r, 1.6 * r, 3.2 * r, 4 * r, 4 * r], [200, 0, 0, 4000, 20_000])
    assert placed.classes[[0, 2, 3, 4]].argmax(axis=1).tolist() == [0, 1, 2, 2]
    assert placed.backsplash.argmax() == 1
    assert (np.diff(placed.r3d[:, 1]) > 0).all()
    assert placed.infall_time[0, 1] > 3
    flow = np.array([4000, 20_000]) / COSMOLOGY.hubble(Z) / (1.55 * r)  # R200m is 1.55 R200c
    assert placed.r3d[3:, 1] == pytest.approx(flow, rel=0.25)
    assert np.isnan(placed.infall_time[4]).all()


@pytest.mark.parametrize("count", [5, 5000])
def test_probabilities_and_percentiles_agree(count):
    seen = cone(cluster(count=count), background(count))
    placed = place(seen, fit(seen, known=KnownMass(14.7, 0.2)))
    assert placed.classes.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert (placed.backsplash <= placed.classes[:, 0]).all()
    below = np.cumsum(placed.shells, axis=1)
    assert below[:, -1] == pytest.approx(1, abs=1e-5)
    rows = np.flatnonzero((placed.r3d[:, 0] > SHELLS[0]) & (placed.r3d[:, 2] < 10))[:50]
    for k in rows:
        shares = np.interp(placed.r3d[k], SHELLS, below[k, :-1])
        assert shares == pytest.approx([0.16, 0.5, 0.84], abs=1e-4)
    assert len(rows) > 2


def test_places_are_the_mean_over_the_masses():
    found = fit(SEEN)
    each = [place(SEEN, replace(found, log_masses=np.array([m]))).shells for m in found.log_masses]
    near = np.abs(rest_velocity(SEEN.z, found.z)) < frame.WINDOW
    assert place(SEEN, found).shells[near] == pytest.approx(np.mean(each, axis=0)[near], abs=1e-5)


def test_an_empty_field_has_no_places():
    assert place(cone(background(0)), fit(SEEN)).shells.shape == (0, len(SHELLS) + 1)
    assert not Fit.unmeasured(Z, "failed").has_mass


@pytest.mark.parametrize("count", [200, 2000])
def test_companions_are_counted_as_by_brute_force(count):
    seen = cone(cluster(count=count), background(count // 4))
    field = seen.field(Z, COSMOLOGY)
    galaxies = frame.Galaxies.joined([frame.Galaxies.of(field, COSMOLOGY)])
    apart = np.abs(galaxies.sky[:, None] - galaxies.sky) / 0.8
    faster = (rest_velocity(seen.z, Z)[:, None] - field.velocity) / 1100
    counts = ((1 - apart**2 - faster**2).clip(0) ** 4).sum(axis=1) - 1
    local = local_inputs(Batch([len(field)]), galaxies, np.ones(1), [frame.ALONE])
    assert local[0] == pytest.approx(np.log(counts + 0.3) / 1.5 - 0.7, abs=1e-3)


def test_every_sum_over_companions_is_as_by_brute_force():
    scales = np.array([[3], [3], [2000]])
    east, north, velocity = np.float32(np.random.default_rng(0).normal(0, scales, (3, 700)))
    weight = np.linspace(0.5, 2, 700, dtype=np.float32)
    points = companions.Points(east, north, velocity, weight, np.array([0, 700]))
    x, y, v = (values - values[:, None] for values in (east, north, velocity))
    shares = [
        weight * (1 - (x**2 + y**2) / radius**2 - (v / speed) ** 2).clip(0) ** 4
        for radius, speed in companions._KERNELS
    ]
    terms = np.array(shares + [shares[-1] * offset for offset in (x, y, v, v**2)])
    error = np.abs(companions.companion_sums(points, points) - terms.sum(axis=2))
    assert np.all(error <= 1e-4 * np.abs(terms).sum(axis=2).max(axis=1, keepdims=True))


def test_a_huge_field_has_nearly_the_same_companions_from_a_sample(monkeypatch):
    field = cone(cluster(count=12_000), background(3000)).field(Z, COSMOLOGY)
    galaxies = frame.Galaxies.joined([frame.Galaxies.of(field, COSMOLOGY)])
    given = Batch([len(field)]), galaxies, np.array([0.02]), [frame.ALONE]
    sampled = local_inputs(*given)
    monkeypatch.setattr("outskirts.field_network.inputs._MAX_COMPANIONS", len(field))
    assert 0 < np.quantile(np.abs(sampled - local_inputs(*given)), 0.99) < 0.1


def test_companions_do_not_depend_on_which_galaxies_are_placed():
    found, which = fit(SEEN), np.array([249, 3, 170, 3])
    assert place(SEEN, found, which=which).shells == pytest.approx(
        place(SEEN, found).shells[which], abs=1e-5
    )


def queries():
    beside = [Neighbour(2.2 / distance(Z, COSMOLOGY), 0.0, Z, 14.0)]
    for k, count in enumerate([0, 6, 16, 17, 90, 700, 4200, 31]):
        seen = cone(cluster(count=count, seed=k), background(count // 2))
        yield Query(seen, None if k == 4 else Z, neighbours=beside[: k % 2], at_z=k == 3)


def test_no_answer_depends_on_its_batch():
    network, asked = FieldNetwork.load(), list(queries())
    fits = fit_fields(network, asked, COSMOLOGY)
    jobs = [
        (found.field(query.cone, COSMOLOGY), found, query.neighbours)
        for query, found in zip(asked, fits, strict=True)
        if found.has_mass
    ]
    assert len(jobs) >= 6
    for query, found in zip(asked, fits, strict=True):
        (alone,) = fit_fields(network, [query], COSMOLOGY)
        assert np.array_equal(
            np.r_[alone.z, alone.log_m200c], np.r_[found.z, found.log_m200c], True
        )
    for job, placed in zip(jobs, membership_probabilities(network, jobs, COSMOLOGY), strict=True):
        (alone,) = membership_probabilities(network, [job], COSMOLOGY)
        assert np.array_equal(np.c_[alone.classes, alone.r3d], np.c_[placed.classes, placed.r3d])


@pytest.mark.parametrize("at_z", [False, True])
def test_a_cluster_that_fails_does_not_stop_its_batch(at_z):
    broken = Query(replace(SEEN, weight=np.full(250, np.nan)), Z, at_z=at_z)
    good = Query(SEEN, Z)
    _, failed, last = fit_fields(FieldNetwork.load(), [good, broken, good], COSMOLOGY)
    assert not failed.has_mass
    assert failed.flags == ("failed",) or not at_z
    assert np.array_equal(last.log_m200c, fit(SEEN).log_m200c)


def test_a_group_is_left_for_a_richer_peak_with_a_flag_unless_its_redshift_is_its_own():
    group = cluster(13.2, 8, seed=2)
    seen = cone(group, cluster(13.9, 80, velocity=1600), background())
    assert "redshift_moved" in fit(seen).flags
    richer = [Neighbour(0.0, 0.0, moved(Z, 1600), 13.9)]
    own = fit(seen, at_z=True, least_evidence=-np.inf, neighbours=richer)
    assert own.z == pytest.approx(Z, abs=0.0015)
    assert fit(SEEN, moved(Z, 1000)).flags == ()


def test_a_rough_redshifts_error_widens_the_search():
    assert not fit(SEEN, Z + 0.02).found
    assert fit(SEEN, Z + 0.02, z_error=0.015).log_m200c == pytest.approx(fit(SEEN).log_m200c)


def within(seen, z, length=None):
    angle, (low, high) = extent(z, COSMOLOGY, length=length)
    return take(seen, (np.hypot(seen.east, seen.north) < angle) & (seen.z > low) & (seen.z < high))


def test_a_nearby_cluster_has_one_mass_whatever_its_rough_redshift():
    east, north, velocity = background(200)
    seen = cone(cluster(14.5, z=0.004), (east, north, np.abs(velocity)), z=0.004)
    fits = [fit(within(seen, z), z) for z in (None, -0.001, 0.002, 0.004, 0.009)]
    assert np.ptp([found.log_m200c[1] for found in fits]) < 1e-3
    assert fits[0].log_m200c[1] == pytest.approx(14.5, abs=0.25)
    assert all("too_near" in found.flags for found in fits)


@pytest.mark.parametrize("z", [None, 0.002])
def test_a_distance_sets_every_length(z):
    far = cone(cluster(z=0.004), z=0.004)
    length = distance(0.004, COSMOLOGY)
    slow = replace(far, z=moved(0.001, rest_velocity(far.z, 0.004)))  # it falls towards us
    found = fit(within(slow, z, length), z, distance=length)
    assert found.log_m200c == pytest.approx(fit(far, 0.004, distance=length).log_m200c, abs=0.03)
    assert found.field(slow, COSMOLOGY).radius == pytest.approx(np.hypot(*cluster(z=0.004)[:2]))
    assert found.flags == ()


@pytest.mark.parametrize("told", [True, False])
def test_a_limit_through_the_cluster_is_flagged_and_widens_the_interval(told):
    whole = cone(cluster(count=250), background(200))
    limit = moved(Z, 200)
    cut = take(whole, whole.z < limit)
    found = fit(replace(cut, z_limits=(-np.inf, limit)) if told else cut)
    assert "at_edge" in found.flags
    assert found.log_m200c[1] == pytest.approx(14.7, abs=0.35)
    assert np.ptp(found.log_m200c) > 1.2 * np.ptp(fit(whole).log_m200c)
    assert fit(replace(whole, z_limits=(moved(Z, -9000), moved(Z, 9000)))).flags == ()


def test_star_forming_galaxies_are_suspected_only_where_the_core_is_missing():
    members = np.array(cluster(count=300))
    x = np.hypot(*members[:2]) / r200c(14.7)
    kept = np.random.default_rng(0).random(300) < 0.12 + 0.7 * x**3 / (3 + x**3)
    hollow = cone(members[:, kept], background(250))
    assert "star_forming" in fit(hollow).flags
    assert "star_forming" not in fit(hollow, star_forming=False).flags
    cusp = cone(members[:, np.random.default_rng(0).random(300) < 1 / (1 + x)], background(60))
    assert "star_forming" not in fit(cusp).flags
    assert fit(SEEN, star_forming=True).flags == ("star_forming",)


def test_a_list_speaks_for_its_survey():
    def seen(seed, left):
        members, rng = np.array(cluster(count=200, seed=seed)), np.random.default_rng(seed)
        x = np.hypot(*members[:2]) / r200c(14.7)
        kept = rng.random(200) < left + (1 - left) * x**3 / (3 + x**3)
        field = cone(members[:, kept], background(200, seed))
        return fit(field, least_evidence=-np.inf).prediction.p_star_forming

    young = np.array([seen(k, 0.1) for k in range(12)])
    assert seem_star_forming(young)
    assert not seem_star_forming(young[:5])
    assert not seem_star_forming(np.array([seen(k, 1) for k in range(12)]))


def test_a_galaxys_answer_does_not_depend_on_its_place_in_a_batch():
    rng = np.random.default_rng(0)
    given = [
        rng.standard_normal(shape, np.float32) for shape in ((3, 11, 600), (11, 600), (25, 600))
    ]
    some, weights = rng.permutation(600)[:77], FieldNetwork.load().weights
    every = layers.predict_membership(weights, *given)
    few = layers.predict_membership(weights, *(x[..., some] for x in given))
    assert all(np.array_equal(a[:, some], b) for a, b in zip(every, few, strict=True))


@given(st.integers(0, 2**32 - 1), st.floats(0.1, 9))
def test_the_mean_softmax_is_scipys(seed, spread):
    logits = np.random.default_rng(seed).normal(0, spread, (3, 9, 40)).astype(np.float32)
    expected = softmax(logits[:, 2:7].astype(float), axis=1).mean(axis=0)
    assert layers._mean_softmax(logits, 2, 7) == pytest.approx(expected, rel=1e-4, abs=1e-12)

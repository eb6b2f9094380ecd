import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from outskirts import Survey
from outskirts.clusters.galaxies.environment import Hosts, assign_hosts, other_hosts, with_centrals


def environment(rows, masses, count):
    """Rows of: galaxy, cluster, and the chances of inside, backsplash and infalling outside."""
    galaxy, cluster, inside, returned, falling = np.array(rows, float).reshape(-1, 5).T
    pairs = {
        "row": galaxy.astype(int),
        "cluster": cluster.astype(np.int32),
        "p_inside": inside,
        "p_backsplash": returned,
        "p_background": 1 - inside - returned - falling,
        "r3d": 1 + cluster,
        "outskirts_radius": 0.5 * galaxy,
        "is_slow": galaxy >= 0,
    }
    names, log_m200c = np.array(list(masses), str), np.array(list(masses.values()))
    clusters = {"log_m200c": log_m200c, "central_row": np.full(len(masses), -1)}
    z = np.r_[np.linspace(0.05001, 0.06001, count), np.nan]
    survey = Survey.read(
        {"ra": 150.5 + np.arange(count + 1), "dec": np.full(count + 1, 2.5), "z": z}
    )
    hosted = with_centrals(assign_hosts(pairs, clusters))
    others = np.append(names, "")[other_hosts(hosted, pairs, count + 1)]
    return Hosts(names, log_m200c, hosted.pop("row"), hosted).table(survey), others


def test_by_hand():
    rows = [
        (0, 0, 0.9, 0.05, 0.05),  # the cluster's central, which a group also claims
        (0, 1, 0.3, 0.0, 0.7),
        (1, 0, 0.0, 0.1, 0.8),  # in a group that falls in
        (1, 1, 0.75, 0.0, 0.25),
        (2, 0, 0.125, 0.25, 0.5),  # alone
        (3, 1, 0.0, 0.0, 0.25),  # probably in the field
    ]
    table, others = environment(rows, {"cluster": 14.5, "group": 13.2}, 5)
    assert table["host"].tolist() == ["cluster", "group", *[None] * 4]
    assert table["infalling_to"].tolist() == [None, "cluster", "cluster", *[None] * 3]
    assert table["is_central"].tolist() == [True] + [False] * 5
    assert others.tolist() == ["", "cluster", "group", "", "", ""]
    expected = {
        "p_host": [0.75, 0.75, 0.125, 0, 0, np.nan],
        "p_infalling": [0, 0.2, 0.5, 0.25, 0, np.nan],
        "p_backsplash": [0, 0.025, 0.25, 0, 0, np.nan],
        "host_log_m200c": [14.5, 13.2] + [np.nan] * 4,
        "r3d": [1, 2, 1] + [np.nan] * 3,
    }
    for name, values in expected.items():
        assert table[name].tolist() == pytest.approx(values, abs=1e-3, nan_ok=True), name
    assert table["outskirts_flags"][-1] == "no_redshift"


@given(st.integers(0, 2**32 - 1), st.integers(0, 4))
def test_a_galaxys_probabilities_add_up_to_at_most_one(seed, count):
    rng = np.random.default_rng(seed)
    rows = [
        (galaxy, cluster, *rng.dirichlet([0.3] * 4)[:3])
        for cluster in range(count)
        for galaxy in rng.choice(12, 8, replace=False)
    ]
    table, _ = environment(rows, {f"c{k}": rng.uniform(13, 15) for k in range(count)}, 12)
    p = np.column_stack([table[name][:-1] for name in ("p_host", "p_infalling", "p_backsplash")])
    assert p.min() >= 0
    assert p.sum(axis=1, dtype=float).max() <= 1
    assert not np.any((table["host"] == table["infalling_to"]) & (table["host"] != ""))

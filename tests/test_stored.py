"""Files of each format version, from the release that froze it. Every release must open them."""

import json
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table
from matplotlib.figure import Figure

import outskirts
from tests.planted_catalogue import describe, planted_tables
from tests.stored.record import drawn, public

STORED = Path(__file__).parent / "stored" / "1"
KINDS = ["boundary", "study", "compare", "project", "train", "evaluate", "members"]
# Figures that have since been designed anew, as (kind, name). They must still draw data.
REDRAWN = {("compare", "radius_mass"), ("study", "convergence")} | {
    ("members", name) for name in ("phase_space", "sky", "mass")
}


def lost(now, then, where=""):
    """Where something that its release gave is gone or different. Later releases may add to it."""
    if isinstance(then, dict) and isinstance(now, dict):
        return [
            place
            for key, value in then.items()
            for place in lost(now.get(key, "(absent)"), value, f"{where}/{key}")
        ]
    if isinstance(then, list) and isinstance(now, list) and len(now) == len(then):
        return [place for i, old in enumerate(then) for place in lost(now[i], old, f"{where}/{i}")]
    same = now == (pytest.approx(then, rel=1e-6) if isinstance(then, float) else then)
    return [] if same else [f"{where}: {then} is now {now}"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_result_opens_whole_and_is_whole_when_saved_again(kind, tmp_path):
    then = json.loads((STORED / f"{kind}.json").read_text())
    figures = then.pop("figures")
    report = outskirts.load_result(STORED / f"{kind}.h5").save(tmp_path)
    now = public(outskirts.load_result(tmp_path))
    assert lost(now, then) == []
    for name, series in figures.items():
        redrawn = now["figures"][name]
        assert redrawn or not series, name
        if (kind, name) not in REDRAWN:
            assert [old for old in series if all(lost(new, old) for new in redrawn)] == [], name
    assert "Mock data" in report.read_text()


@pytest.mark.parametrize("kind", KINDS)
def test_every_figure_draws_the_same_on_the_users_axes(kind):
    result = outskirts.load_result(STORED / f"{kind}.h5")
    for name in result.page().charts:
        ours = result.plot(name)
        down, across = ours.axes[0].get_subplotspec().get_topmost_subplotspec().get_geometry()[:2]
        theirs = Figure(figsize=(9, 9))
        other, *axes = theirs.subplots(1 + down * across)
        assert result.plot(name, ax=axes) is theirs
        assert drawn(theirs) == drawn(ours), name
        assert not (other.has_data() or theirs.legends or theirs.texts), name
        assert "MOCK DATA" in [text.get_text() for text in axes[0].texts], name


@pytest.mark.parametrize("kind", [*KINDS, "stack", "compare-classifiers"])
def test_a_result_of_version_2_opens_whole(kind):
    then = json.loads((STORED.with_name("2") / f"{kind}.json").read_text())
    now, figures = (
        public(outskirts.load_result(STORED.with_name("2") / f"{kind}.h5")),
        then.pop("figures"),
    )
    assert lost(now, then) == []
    assert [name for name, series in figures.items() if series and not now["figures"][name]] == []


@pytest.mark.parametrize("path", sorted(STORED.with_name("3").glob("*.json")), ids=lambda p: p.stem)
def test_a_result_of_version_3_opens_whole(path):
    now, then = public(outskirts.load_result(path.with_suffix(".h5"))), json.loads(path.read_text())
    figures = then.pop("figures")
    assert lost(now, then) == []
    assert [name for name, series in figures.items() if series and not now["figures"][name]] == []


def test_stored_networks_give_their_stored_logits():
    stored = outskirts.load_result(STORED / "boundary.h5")
    again = outskirts.find_boundary(describe(*planted_tables(per_cluster=30)), model=stored)
    np.testing.assert_allclose(again.to_table()["logit"], stored.to_table()["logit"], atol=1e-3)


@pytest.mark.parametrize("classifier", ["mlp", "forest", "knn", "logistic"])
def test_a_model_gives_its_stored_probabilities(classifier):
    then = Table.read(STORED / "probabilities.ecsv")
    model = STORED / f"model-{classifier}.h5"
    now = outskirts.classify(then["r"], then["v"], scales="r200m,vc", model=model)
    np.testing.assert_allclose(now["p_orbiting"], then[classifier], atol=1e-5)


def test_stored_pairs_keep_their_scales():
    result = outskirts.evaluate_model(STORED / "model-knn.h5", STORED / "pairs.ecsv")
    assert (result.provenance.settings["scales"], result.summary()["n_pairs"]) == ("r200m,vc", 300)

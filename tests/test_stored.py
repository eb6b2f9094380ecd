"""Files of format version 1, from the release that froze it. Every release must open them."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from astropy.table import Table

import outskirts
from tests.planted_catalogue import describe, planted_tables

STORED = Path(__file__).parent / "stored" / "1"
KINDS = ["boundary", "study", "compare", "project", "train", "evaluate", "members"]


def holds(now, then):
    """Whether all that was stored is still there. Later releases may add to it."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then or (now != now and then != then)


@pytest.mark.parametrize("kind", KINDS)
def test_a_result_opens_whole_and_exports(kind, tmp_path):
    outskirts.load_result(STORED / f"{kind}.h5").save(tmp_path)
    with h5py.File(STORED / f"{kind}.h5") as old, h5py.File(tmp_path / "result.h5") as new:
        assert holds(*(json.loads(file["contents"][()]) for file in (new, old)))
        names = []
        old["data"].visit(names.append)
        for name in (f"data/{n}" for n in names if isinstance(old["data"][n], h5py.Dataset)):
            np.testing.assert_array_equal(new[name], old[name])
    assert "Mock data" in (tmp_path / "report.html").read_text()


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

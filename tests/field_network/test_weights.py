"""Saving and opening a field network."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from outskirts import FieldNetwork, InputError
from outskirts.field_network.network import FILE, SHIPPED

NETWORK = FieldNetwork.load()


def changed(name, values):
    return replace(NETWORK, weights=NETWORK.weights | {name: values})


def test_the_shipped_file_is_small():
    assert SHIPPED.stat().st_size < 2e6


def test_a_saved_network_opens_from_its_file_its_folder_or_its_training(tmp_path):
    own = changed("answer.bias", NETWORK.weights["answer.bias"] + 1)
    own.save(tmp_path / FILE)
    for source in tmp_path, str(tmp_path / FILE), own, SimpleNamespace(network=own):
        opened = FieldNetwork.load(source)
        assert (opened.card, opened.fingerprint) == (own.card, own.fingerprint)
    assert own.fingerprint != NETWORK.fingerprint


@pytest.mark.parametrize(
    ("network", "words"),
    [
        (changed("answer.bias", np.zeros(3)), "layers"),
        (changed("extra.bias", np.zeros(3)), "layers"),
        (changed("answer.bias", np.full(16, np.nan)), "not numbers"),
        (replace(NETWORK, card=replace(NETWORK.card, masses=(16, 13))), "prior"),
    ],
)
def test_a_file_that_cannot_be_run_is_refused(tmp_path, network, words):
    network.save(tmp_path / FILE)
    with pytest.raises(InputError, match=words):
        FieldNetwork.load(tmp_path)


def test_what_holds_no_network_is_refused(tmp_path):
    for source, words in (tmp_path, "holds no"), (tmp_path / "x", "not exist"), (3, "cannot be"):
        with pytest.raises(InputError, match=words):
            FieldNetwork.load(source)

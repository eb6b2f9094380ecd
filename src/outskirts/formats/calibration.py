"""The shipped calibration of the mass fit."""

import json
from functools import cache
from importlib.resources import files

import cattrs

from outskirts.membership.calibration import Calibration


@cache
def read_calibration() -> Calibration:
    """What ``training/mass_calibration.py`` wrote."""
    text = files("outskirts").joinpath("data/mass_calibration.json").read_text("utf-8")
    return cattrs.structure(json.loads(text), Calibration)

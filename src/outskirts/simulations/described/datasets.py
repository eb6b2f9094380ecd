"""HDF5 files whose columns lie in several groups, as SOAP's and CAESAR's do."""

from collections.abc import Iterable
from pathlib import Path

import h5py
import numpy as np
from astropy import units
from astropy.table import Column, Table

from outskirts.core.errors import require
from outskirts.io.hdf5 import opened

_SHIPPED = {"soap.toml": "InputHalos/HaloCentre", "caesar.toml": "galaxy_data/dicts"}
_TO_CGS = "Conversion factor to physical CGS (including cosmological corrections)"


def shipped_description(path: Path) -> Path | None:
    """The description that comes with Outskirts for this file's format, if there is one."""
    if not (path.is_file() and h5py.is_hdf5(path)):
        return None
    with opened(path) as file:
        return next((Path(__file__).with_name(n) for n in _SHIPPED if _SHIPPED[n] in file), None)


def read_datasets(path: Path, names: Iterable[str], group: str | None) -> Table:
    """Those of these datasets that the file has, with the units that it states."""
    with opened(path) as file:
        root = file[group or "/"]
        found = {n: _column(root[n]) for n in names if isinstance(root.get(n), h5py.Dataset)}
    lengths = {name: len(column) for name, column in found.items()}
    require(len(set(lengths.values())) < 2, f"These datasets of {path} differ in rows: {lengths}.")
    return Table(found, copy=False)


def read_attribute(path: Path, name: str) -> float:
    """The number in ``GROUP/ATTRIBUTE``. A box's three equal sides count as one."""
    group, _, key = name.rpartition("/")
    require(path.is_file() and h5py.is_hdf5(path), f"{path} is not an HDF5 file.")
    with opened(path) as file:
        node = file.get(group or "/")
        values = np.unique(node.attrs.get(key, []) if node is not None else [])
    require(len(values) == 1 and values.dtype.kind in "iuf", f"{path} has no one number in {name}.")
    return float(values[0])


def _column(dataset: h5py.Dataset) -> Column:
    values, attributes = np.atleast_1d(dataset[...]), dataset.attrs
    unit = attributes.get("unit", "")
    unit = (unit.decode() if isinstance(unit, bytes) else str(unit)).replace("kpccm", "ckpc")
    if _TO_CGS in attributes:
        mass, length, time = (np.squeeze(attributes[f"U_{k} exponent"]).item() for k in "MLt")
        factor = np.squeeze(attributes[_TO_CGS]).item() * units.cm.to("Mpc") ** length
        unit = f"{factor!r} g^({mass:g}) pMpc^({length:g}) s^({time:g})"
    if attributes.get("Masked"):  # SOAP writes 0 for an object with too few particles
        counts = [dataset.file.get(name) for name in attributes.get("Mask Datasets", ())]
        if counts and all(count is not None for count in counts):
            known = sum(count[...] for count in counts) >= attributes["Mask Threshold"]
        else:  # an extract that left the counts out
            known = values.reshape(len(values), -1).any(axis=1)
        values = np.where(known, values.T, np.nan).T
    return Column(values, unit=units.UnrecognizedUnit(unit) if unit else None, copy=False)

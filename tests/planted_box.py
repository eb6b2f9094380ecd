"""A periodic box of uniform galaxies and isothermal clusters, as a description in memory."""

import numpy as np
from astropy.table import Table

from outskirts import Cosmology

COSMOLOGY = Cosmology()


def planted_box(box=100.0, redshift=0.0, clusters=12, field=4000, members=40, speed=1.0, seed=0):
    """Each cluster's galaxies come together, its central first, and then the field."""
    rng = np.random.default_rng(seed)
    side = int(np.ceil(np.cbrt(clusters)))
    cells = np.indices((side,) * 3).reshape(3, -1).T[rng.permutation(side**3)[:clusters]]
    centres = (cells + rng.uniform(-0.2, 0.2, cells.shape)) * box / side % box
    m200c = 10 ** np.linspace(14.6, 13.8, clusters)
    r200c = COSMOLOGY.radius(m200c, redshift, "200c")
    sigma = speed * 1083 * (m200c * COSMOLOGY.hubble(redshift) / 1e17) ** (1 / 3)
    offset = rng.normal(size=(clusters, members, 3))
    radius = 1.3 * rng.random((clusters, members)) * r200c[:, None] * (1 + redshift)
    offset *= (radius / np.linalg.norm(offset, axis=2))[..., None]
    motion, bulk = (
        rng.normal(size=offset.shape) * sigma[:, None, None],
        rng.normal(0, 250, (clusters, 3)),
    )
    offset[:, 0] = motion[:, 0] = 0
    position = np.vstack(
        [(centres[:, None] + offset).reshape(-1, 3), rng.uniform(0, box, (field, 3))]
    )
    velocity = np.vstack([(bulk[:, None] + motion).reshape(-1, 3), rng.normal(0, 250, (field, 3))])
    units = {"position": "Mpc", "velocity": "km/s"}
    galaxies = Table({"position": position % box, "velocity": velocity}, units=units)
    haloes = Table({"position": centres, "velocity": bulk}, units=units)
    haloes["m200c"], haloes["m200m"] = m200c, m200c * (1 + 0.4 / (1 + redshift) ** 2)
    where = {"position": {"unit": "cMpc"}, "velocity": {"unit": "km/s"}}
    for table in galaxies, haloes:
        table["position"].unit = None
    return {
        "simulation": {"box_size": f"{box} cMpc", "redshift": redshift, "cosmology": COSMOLOGY},
        "galaxies": {"table": galaxies, **where},
        "haloes": {"table": haloes, **where, "m200c": {"unit": "Msun"}, "m200m": {"unit": "Msun"}},
    }

"""Store Colossus's conversions of mass for the default cosmology: python -m training.mass_ratios"""

from typing import Any

import numpy as np

from outskirts.core.cosmology import MASS_RATIOS, Cosmology, mass_ratios

STEPS = range(151)  # to z = 1.5


def main() -> None:
    tables: dict[str, Any] = {
        definition: [mass_ratios(Cosmology(), step, definition) for step in STEPS]
        for definition in ("200m", "500c")
    }
    np.savez(MASS_RATIOS, **tables)


if __name__ == "__main__":
    main()

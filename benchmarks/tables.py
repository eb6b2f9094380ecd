"""Reading a large redshift catalogue, beside pandas reading the same CSV with no checks."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from astropy.table import Table

from benchmarks import measure
from outskirts.io.tables.write import write_table

READ = "import sys; from outskirts.survey.redshifts import read_spectra; read_spectra(sys.argv[1])"
PANDAS = "import sys, pandas; pandas.read_csv(sys.argv[1])"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    rows, rng = parser.parse_args().rows, np.random.default_rng(0)
    table = Table({"id": np.arange(rows) + 10**18})
    for name, low, high in (("ra", 0, 360), ("dec", -30, 30), ("z", 0.01, 0.3), ("z_err", 0, 1e-4)):
        table[name] = rng.uniform(low, high, rows).round(7)
    with tempfile.TemporaryDirectory() as folder:
        csv = Path(folder) / "survey.csv"
        table.to_pandas().to_csv(csv, index=False)
        baseline = measure.python("-c", PANDAS, csv)
        print(f"{rows:,} rows. pandas.read_csv: {baseline}")
        for path in (csv, csv.with_suffix(".fits"), csv.with_suffix(".parquet")):
            if path != csv:
                write_table(table, path)
            cost = measure.python("-c", READ, path)
            print(f"Reading {path.suffix}: {cost}; {cost.cpu / baseline.cpu:.1f} times pandas")


if __name__ == "__main__":
    main()

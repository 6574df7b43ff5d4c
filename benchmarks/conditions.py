"""Time conditional rule sets: compiling, and both layers on 10,000 rows, on one thread."""

import time
from pathlib import Path

import pandas as pd
import torch
from timing import data_folder, generated_layer, print_header, print_row, seconds

import cdgmc

ROWS = 10_000


def real_rows(rules, table):
    frame = pd.read_csv(table, na_values="?").sample(ROWS, replace=True, random_state=0)
    for name in frame.select_dtypes(exclude="number"):
        declared = rules.document.types.get(name)
        frame[name] = pd.Categorical(frame[name], declared and declared.labels).codes
    return list(frame.columns), torch.tensor(frame.fillna(0).to_numpy("float32")).contiguous()


def main():
    data = data_folder(__doc__)
    torch.set_num_threads(1)
    print("Milliseconds, and in brackets multiples of x.clone().")
    print_header("table", "rules", "compile", "rows", "Rules.layer", "module")
    for path in sorted(Path(__file__).with_name("rules").glob("*.cdg")):
        start = time.perf_counter()
        rules = cdgmc.compile_file(path)
        compiling = time.perf_counter() - start
        columns, real = real_rows(rules, data / path.stem / "data.csv.gz")
        noise = torch.randn(real.shape, generator=torch.Generator().manual_seed(0))
        layers = rules.layer(columns), generated_layer(rules, columns)
        for kind, x in {
            "real": real,
            "noisy": real + noise * real.std(0),
            "Gaussian": noise,
        }.items():
            clone = seconds(x.clone)
            times = (seconds(lambda: layer(x)) for layer in layers)  # noqa: B023
            cells = (f"{1e3 * each:.2f} ({each / clone:.0f})" for each in times)
            print_row(path.stem, len(rules.document.rules), f"{1e3 * compiling:.0f}", kind, *cells)


if __name__ == "__main__":
    main()

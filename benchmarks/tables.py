"""Time `cdgmc repair` on large files, beside two libraries that merely read and write them.

Needs `pip install duckdb`.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from timing import command, print_header, print_row, seconds

import cdgmc

PART = 250_000
RULES = """\
total == fee + tax + tip
fee >= 0
tip >= 0
high >= low
0 <= age <= 120
end >= start
if status == "closed" then balance == 0
"""
COPY = {
    "csv": "import pyarrow.csv as f; r = f.open_csv(a); w = f.CSVWriter(b, r.schema)",
    "parquet": "import pyarrow.parquet as f; p = f.ParquetFile(a); r = p.iter_batches(); "
    "w = f.ParquetWriter(b, p.schema_arrow)",
}


def business_rows(random):
    """20 columns, 11 of them ruled. About a third of the rows break a rule."""
    cents = {name: random.integers(-300, 20_000, PART) for name in ("fee", "tax", "tip", "balance")}
    cents["total"] = cents["fee"] + cents["tax"] + cents["tip"] + (random.random(PART) < 0.1)
    low, start = random.normal(size=PART), random.integers(15_000, 20_000, PART).astype("M8[D]")
    return {name: values / 100 for name, values in cents.items()} | {
        "low": low,
        "high": low + random.normal(1.5, 1, PART),
        "age": random.integers(-2, 123, PART),
        "start": start,
        "end": start + random.integers(-10, 300, PART),
        "status": pa.array(["open", "closed", "new"]).take(
            random.choice(3, PART, p=[0.6, 0.1, 0.3])
        ),
        **{f"count{n}": random.integers(0, 10**n, PART) for n in range(1, 6)},
        **{f"score{n}": random.normal(size=PART).round(n) for n in range(1, 5)},
    }


def gappy_rows(random):
    """30 ruled columns with 20% of their cells missing."""
    values = np.arange(30)[:, None] * 30 + random.integers(0, 100, (30, PART))
    return {f"x{n}": pa.array(v, mask=random.random(PART) < 0.2) for n, v in enumerate(values)}


def write(path, make_rows, rows):
    random = np.random.default_rng(0)
    first = pa.table(make_rows(random))
    kind = pq.ParquetWriter if path.suffix == ".parquet" else pyarrow.csv.CSVWriter
    with kind(path, first.schema) as writer:
        for _ in range(rows // PART):
            writer.write_table(pa.table(make_rows(random)))


def small_and_in_memory(folder):
    """It runs first, so the kernels are compiled and cached before any file is timed."""
    rules, frame = cdgmc.compile(RULES), pa.table(business_rows(np.random.default_rng(0)))
    frame = frame.to_pandas(date_as_object=False)
    print_header("DataFrame rows", "check, ms", "repair, ms")
    for rows in (frame[:1000], pd.concat([frame] * 4)):
        times = (seconds(partial(call, rows)) for call in (rules.check, rules.repair))
        print_row(f"{len(rows):,}", *(f"{1e3 * each:.1f}" for each in times))
    (path := Path(folder, "rules.cdg")).write_text(RULES)
    frame[:1000].to_csv(small := Path(folder, "small.csv"), index=False)
    print_header("command on 1,000 rows, second run", "seconds")
    for name, *more in (["check"], ["repair", "-o", Path(folder, "out.csv")]):
        runs = [command("-m", "cdgmc", name, path, small, *more)[0] for _ in range(2)]
        print_row(name, f"{runs[1]:.2f}")


def main(folder):
    chain = [f"x{n} <= x{n + 1}\n0 <= x{n} <= 900" for n in range(29)]
    order = "order " + ", ".join(f"x{n * 7 % 30}" for n in range(30))
    cases = [
        ("20 columns", business_rows, RULES, (1_000_000, 10_000_000)),
        ("chain of 30, 20% missing", gappy_rows, "\n".join(chain), (1_000_000,)),
        ("the same, in a shuffled `order`", gappy_rows, "\n".join([*chain, order]), (1_000_000,)),
    ]
    print_header(
        "table", "format", "rows", "pyarrow, s", "DuckDB, s", "repair, s", "repair, MB", "check, s"
    )
    rules = Path(folder, "rules.cdg")
    for name, make_rows, text, sizes in cases:
        rules.write_text(text)
        for kind, rows in ((kind, rows) for kind in COPY for rows in sizes):
            source, target = Path(folder, f"in.{kind}"), Path(folder, f"out.{kind}")
            write(source, make_rows, rows)
            code = f"a, b = {str(source)!r}, {str(target)!r}; {COPY[kind]}\n"
            copy = command("-c", code + "for batch in r: w.write_batch(batch)\nw.close()")[0]
            query = f"COPY (FROM '{source}') TO '{target}'"
            duck = command("-c", f"import duckdb; duckdb.execute({query!r})")[0]
            target.unlink()
            repair, megabytes, status = command(
                "-m", "cdgmc", "repair", rules, source, "-o", target
            )
            check, _, invalid = command("-m", "cdgmc", "check", rules, target)
            assert (status, invalid) == (0, 0)
            times = (f"{each:.1f}" for each in (copy, duck, repair))
            print_row(name, kind, f"{rows:,}", *times, megabytes, f"{check:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        small_and_in_memory(scratch)
        main(scratch)

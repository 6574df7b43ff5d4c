"""Time the whole `cdgmc compile` command, on rule sets that are small, large and too large."""

import csv
import gzip
import random
import tempfile
from pathlib import Path

from timing import command, data_folder, print_header, print_row


def sparse(seed, columns, count, width=3):
    generator = random.Random(seed)
    return "\n".join(
        " + ".join(
            f"{generator.choice([-3, -2, -1, 1, 2, 3])} * x{at}"
            for at in generator.sample(range(columns), width)
        )
        + f" >= {-generator.randint(1, 5)}"
        for _ in range(count)
    )


def postal_codes(data):
    with gzip.open(data / "store" / "data.csv.gz", "rt", encoding="utf-8") as file:
        cities = {row["Postal Code"]: row["City"] for row in csv.DictReader(file)}
    labels = ", ".join(f'"{city}"' for city in sorted(set(cities.values())))
    rules = (
        f'if `Postal Code` == {int(float(code))} then City == "{city}"'
        for code, city in cities.items()
        if code
    )
    return "\n".join([f"category City: {labels}", *rules])  # a layer needs the labels' codes


def knapsacks(columns, count):
    generator = random.Random(0)
    lines = [f"integer x{at}\n0 <= x{at} <= 1" for at in range(columns)]
    for _ in range(count):
        weights = [generator.randint(1, 99) for _ in range(columns)]
        total = " + ".join(f"{weight} * x{at}" for at, weight in enumerate(weights))
        lines.append(f"{total} == {sum(weights) // 2}")
    return "\n".join(lines)


def cases(data):
    yield "one rule", ["max_hb >= min_hb"]
    yield "botnet", [(data / "pishield" / "botnet.txt").read_text()]
    chain = [f"x{at} <= x{at + 1}" for at in range(999)]
    yield "chain of 1,000", ["\n".join([*chain, *(f"0 <= x{at} <= 100" for at in range(1000))])]
    yield "20 columns, 40 rules, 10 seeds", [sparse(seed, 20, 40) for seed in range(10)]
    yield "50 `if` rules", ["\n".join(f"if a{n} > 0 then b{n} >= a{n}" for n in range(50))]
    yield "30-way `in`", ["order a, b\nb >= a\nb in {" + ", ".join(map(str, range(0, 90, 3))) + "}"]
    yield "an `if` rule for each postal code", [postal_codes(data)]
    yield "5 equations on 40 flags (too large)", [knapsacks(40, 5)]
    yield "40 columns, 200 rules (too large)", [sparse(0, 40, 200, 5)]
    yield (
        "30 `and`s in an `or` (too large)",
        [" or ".join(f"a{n} > 0 and b{n} > 0" for n in range(30))],
    )


def main():
    data = data_folder(__doc__)
    print_header("rules", "seconds, most", "MB, most", "exit status")
    with tempfile.TemporaryDirectory() as folder:
        rules = Path(folder, "rules.cdg")
        for name, texts in cases(data):
            runs = []
            for text in texts:
                rules.write_text(text)
                runs.append(
                    command("-m", "cdgmc", "compile", rules, "-o", Path(folder, "layer.py"))
                )
            elapsed, megabytes, status = map(max, zip(*runs, strict=True))
            print_row(name, f"{elapsed:.2f}", megabytes, status)


if __name__ == "__main__":
    main()

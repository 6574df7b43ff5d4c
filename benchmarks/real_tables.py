"""Hold `check` to the published counts, and `repair` and both layers to an exact check.

The exact check evaluates each rule's text as Python over fractions. It uses no part of cdgmc.
"""

import csv
import gzip
import re
import tempfile
from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path

import torch
from timing import data_folder, generated_layer, print_header, print_row

import cdgmc

NAME = re.compile(r"`([^`]+)`|([A-Za-z_]\w*)")


def exact(cell):
    if cell in ("", "?"):
        return None
    if ":" in cell:
        return Fraction(datetime.fromisoformat(cell).replace(tzinfo=UTC).timestamp())
    return Fraction(cell)


def violations(rules, rows, parse=exact, epsilon=Fraction(2) ** -52, tolerant=lambda rule: False):
    """The numbers of the rows that break one of these linear rules."""
    broken = set()
    for rule in rules:
        names = [quoted or bare for quoted, bare in NAME.findall(rule)]
        left, relation, right = re.split(r"(>=|<=|==|>|<)", rule)
        python = re.sub(r"(\d)y", r"\1*y", f"({left}) - ({right})")
        python = re.sub(r"(?<![\w.])\d+\.\d+", r"F('\g<0>')", python) if "`" not in rule else python
        python = NAME.sub(lambda m: m[0] if m[0] == "F" else f"row[{m[1] or m[2]!r}]", python)
        difference = eval(f"lambda row: {python}", {"F": Fraction})
        holds = eval(f"lambda value: value {relation} 0")
        zeros = dict.fromkeys(names, 0)
        constant = difference(zeros)
        weights = {name: difference(zeros | {name: 1}) - constant for name in zeros}
        for number, row in enumerate(rows):
            values = {name: parse(row[name]) for name in weights}
            if None not in values.values():
                parts = [constant, *(weight * values[name] for name, weight in weights.items())]
                slack = len(weights) * epsilon * sum(map(abs, parts)) if tolerant(rule) else -1
                if not holds(sum(parts)) and abs(sum(parts)) > slack:
                    broken.add(number)
    return broken


def read_rows(path):
    with gzip.open(path, "rt", newline="") as file:
        return list(csv.DictReader(file))


def table_violations(rules, rows):
    def has_a_real_column(rule):
        names = [quoted or bare for quoted, bare in NAME.findall(rule)]
        return any((exact(row[n]) or 0) * 10**6 % 1 for n in names for row in rows[:100])

    tolerant = {rule for rule in rules if "==" in rule and has_a_real_column(rule)}
    return violations(rules, rows, tolerant=tolerant.__contains__)


def check_tables(data, output):
    print_header("rules", "counts match", "invalid rows", "after repair", "valid rows changed")
    for path in sorted([*data.glob("*/rules.cdg"), *data.glob("*/extra.cdg")]):
        if not (table := path.with_name("data.csv.gz")).exists():
            continue
        rules, lines = cdgmc.compile_file(path), path.read_text().splitlines()
        with path.with_name("expected.tsv").open() as file:
            expected = [row[1:] for row in csv.reader(file, delimiter="\t") if row[0] == path.name]
        found = [[r.text, str(r.violations), str(r.skipped)] for r in rules.check(table).rules]
        rules.repair_file(table, output)
        before, after = read_rows(table), read_rows(output)
        invalid = table_violations(lines, before)
        changed = {
            at for at, pair in enumerate(zip(before, after, strict=True)) if pair[0] != pair[1]
        }
        name, left = f"{path.parent.name}/{path.name}", table_violations(lines, after)
        print_row(name, found == expected, len(invalid), len(left), len(changed - invalid))


def check_layers(data):
    print_header("PiShield file", "violating rows of 2,000: both layers, both dtypes")
    for path in sorted(data.glob("pishield/*.txt")):
        rules, lines = cdgmc.compile_file(path), path.read_text().splitlines()[1:]
        # The files of these names spell equalities as two inequalities, or force them.
        forced = {line for line in lines if "equality" in path.name or line.count("y_") > 50}
        forced |= set(lines) if path.stem == "tiny_constraints3" else set()
        count = 0
        for layer in (rules.layer(), generated_layer(rules)):
            for dtype in (torch.float32, torch.float64):
                y = layer(5 * torch.randn(500, len(rules.columns), dtype=dtype))
                rows = [dict(zip(rules.columns, row, strict=True)) for row in y.tolist()]
                epsilon = Fraction(torch.finfo(dtype).eps)
                count += len(violations(lines, rows, Fraction, epsilon, forced.__contains__))
        print_row(path.name, count)


if __name__ == "__main__":
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        check_tables(folder := data_folder(__doc__), Path(scratch, "out.csv.gz"))
    check_layers(folder)

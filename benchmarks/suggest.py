"""Which of each table's known rules `suggest` finds. One counts as found if the file implies it."""

import argparse
import time
from pathlib import Path

from timing import print_header, print_row

import cdgmc
from cdgmc.grammar.document import parse_document

TABLES = ["faults", "bike", "url", "news", "taxi", "cervical"]


def implies(rules, rule):
    try:
        cdgmc.compile(f"{rules}\nnot ({rule})")
    except cdgmc.RuleError as error:
        return "too large" not in str(error)
    return False


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data, details = parser.parse_args().data, []
    print_header("table", "known and holding", "found", "other rules between columns", "seconds")
    for table in TABLES:
        path, start = data / table / "data.csv.gz", time.perf_counter()
        text = cdgmc.suggest(path)
        seconds = time.perf_counter() - start
        reports = [cdgmc.compile_file(each).check(path) for each in (data / table).glob("*.cdg")]
        known = [rule.text for report in reports for rule in report.rules if not rule.violations]
        missed = [rule for rule in known if not implies(text, rule)]
        proposed = [line.partition("  #")[0] for line in text.splitlines() if "# holds" in line]
        linking = [rule for rule in proposed if len(parse_document(rule).first_mention) > 1]
        others = [rule for rule in linking if not implies("\n".join(known), rule)]
        print_row(table, len(known), len(known) - len(missed), len(others), f"{seconds:.1f}")
        details += [f"{table} missed: {rule}" for rule in missed]
        details += [f"{table} also: {rule}" for rule in others]
    print("", *details, sep="\n")


if __name__ == "__main__":
    main()

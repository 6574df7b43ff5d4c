"""`suggest`, `check` and `repair`."""

import json
import sys
import warnings
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from cdgmc.cli.rule_commands import AddCommand, add_command, add_order_option, add_rule_command
from cdgmc.errors import CdgmcError, CdgmcWarning
from cdgmc.files import check_writable, refuse_overwriting, replacing
from cdgmc.rules import compile_file, contradictions_in, read_rules
from cdgmc.tables.options import ReadOptions


def register(add: AddCommand) -> None:
    parser = add_command(add, "suggest", "propose rules that hold on a table", _suggest)
    add_table_options(parser)
    add_type_option(parser)
    parser.add_argument("-o", "--output", metavar="rules.cdg", help="default: standard output")
    parser.add_argument("--force", action="store_true", help="replace a file with other rules")
    parser = add_rule_command(
        add, "check", "count the rows of a table that break the rules", _check
    )
    add_table_options(parser)
    add_json_option(parser)
    parser.add_argument(
        "--max-rows", type=int, metavar="N", help="failing rows to list (default 10; 100 in JSON)"
    )
    parser = add_rule_command(add, "repair", "write a table in which every row is valid", _repair)
    add_table_options(parser)
    add_json_option(parser)
    parser.add_argument("-o", "--output", metavar="OUT", required=True, help="the file to write")
    parser.add_argument(
        "--rejects", metavar="FILE", help="set rows beyond repair aside here, instead of stopping"
    )
    add_order_option(parser)


def add_json_option(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def add_table_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "data",
        metavar="DATA",
        help="a CSV, TSV (also .gz), Parquet or xlsx file, or a Parquet folder",
    )
    add_read_options(parser)


def add_type_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--type",
        metavar="COLUMN=TYPE",
        type=_column_type,
        action="append",
        help="real, integer, decimal(N), date, datetime, time, duration, category or identifier; "
        "may be repeated",
    )


def _column_type(text: str) -> tuple[str, str]:
    name, _, kind = text.rpartition("=")
    if not name:
        raise ArgumentTypeError("write it as COLUMN=TYPE")
    return name, kind


def add_read_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,"
    )
    parser.add_argument("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y")
    parser.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")
    parser.add_argument("--encoding", metavar="NAME", help="of a CSV file, if it is not UTF-8")


def read_options(arguments: Namespace) -> ReadOptions:
    return ReadOptions(
        decimal=arguments.decimal,
        date_format=arguments.date_format,
        sheet=arguments.sheet,
        encoding=arguments.encoding,
    )


def _suggest(arguments: Namespace) -> int:
    from cdgmc.mining.suggestion import WARNING, suggest

    if arguments.output:
        refuse_overwriting(arguments.output, arguments.data)
        check_writable(arguments.output)
    types = dict(arguments.type or ())
    text = suggest(arguments.data, column_types=types, **read_options(arguments)).encode()
    if not arguments.output:
        sys.stdout.buffer.write(text)
        return 0
    target = Path(arguments.output)  # a rule file is edited by hand, so it cannot be made again
    if target.is_file() and target.read_bytes() not in (b"", text) and not arguments.force:
        raise CdgmcError(f"{target} holds other rules; choose another name, or pass --force")
    with replacing(target) as path:
        path.write_bytes(text)
    print(f"wrote {target}\n{WARNING}", file=sys.stderr)
    return 0


def _check(arguments: Namespace) -> int:
    rules = read_rules(arguments.rules)
    for problem in contradictions_in(rules):
        warnings.warn(f"{problem.message} (in {arguments.rules})", CdgmcWarning, stacklevel=1)
    report = rules.check(arguments.data, **read_options(arguments))
    most = [] if arguments.max_rows is None else [max(arguments.max_rows, 0)]
    print(json.dumps(report.to_dict(*most)) if arguments.json else report.describe(*most))
    return int(report.violating_rows > 0)


def _repair(arguments: Namespace) -> int:
    for target in filter(None, (arguments.output, arguments.rejects)):
        refuse_overwriting(target, arguments.rules)
    report = compile_file(arguments.rules, order=arguments.order).repair_file(
        arguments.data, arguments.output, rejects=arguments.rejects, **read_options(arguments)
    )
    print(json.dumps(report.to_dict()) if arguments.json else report)
    return 0

"""`compile` and `explain`."""

import csv
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from cdgmc.files import refuse_overwriting, replacing
from cdgmc.rules import compile_file

AddCommand = Callable[..., ArgumentParser]
Run = Callable[[Namespace], int]


def add_command(add: AddCommand, name: str, summary: str, run: Run) -> ArgumentParser:
    parser = add(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
    parser.set_defaults(run=run)
    return parser


def add_rule_command(add: AddCommand, name: str, summary: str, run: Run) -> ArgumentParser:
    parser = add_command(add, name, summary, run)
    parser.add_argument("rules", metavar="RULES", help="the rule file")
    return parser


def add_order_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--order",
        metavar="a,b,c",
        type=lambda text: [name.strip().strip("`") for name in next(csv.reader([text]))],
        help="columns to trust most, in place of the file's `order`",
    )


def register(add: AddCommand) -> None:
    parser = add_rule_command(add, "compile", "write the rules as a PyTorch layer", _compile)
    parser.add_argument("-o", "--output", metavar="layer.py", help="default: standard output")
    add_order_option(parser)
    summary = "show the column order, each column's bounds and redundant rules"
    add_order_option(add_rule_command(add, "explain", summary, _explain))


def _compile(arguments: Namespace) -> int:
    module = compile_file(arguments.rules, order=arguments.order).to_python().encode()
    if arguments.output is None:
        sys.stdout.buffer.write(module)
        return 0
    refuse_overwriting(arguments.output, arguments.rules)
    with replacing(arguments.output) as path:
        path.write_bytes(module)
    return 0


def _explain(arguments: Namespace) -> int:
    print(compile_file(arguments.rules, order=arguments.order).explain())
    return 0

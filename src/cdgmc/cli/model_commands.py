"""`fit` and `sample`. They import torch only when they run."""

import sys
from argparse import ArgumentTypeError, Namespace
from typing import Any

from cdgmc import load
from cdgmc.cli.rule_commands import AddCommand
from cdgmc.cli.table_commands import add_table_options, read_options
from cdgmc.files import check_writable, refuse_overwriting
from cdgmc.rules import compile_file

MODEL_NAMES = ("autoregressive", "ctgan", "tvae", "wgan", "tablegan", "goggle")
ORDER_NAMES = ("auto", "given", "random", "corr", "kde", "wasserstein", "causal")


def register(add: AddCommand) -> None:
    fit = add("fit", help="learn a table under rules", description="Learn a table under rules.")
    add_table_options(fit)
    fit.add_argument(
        "-o", "--output", metavar="model.cdgm", required=True, help="the file to write"
    )
    fit.add_argument("--rules", help="the rule file")
    fit.add_argument(
        "--model", choices=MODEL_NAMES, default=MODEL_NAMES[0], help="default: %(default)s"
    )
    fit.add_argument(
        "--constrain",
        choices=("train", "sample", "off"),
        help="apply the rules in training and sampling (the default), in sampling, or not at all",
    )
    fit.add_argument("--order", choices=ORDER_NAMES, help="which columns to trust; default: auto")
    fit.add_argument(
        "--invalid-rows",
        choices=("repair", "drop", "error"),
        help="for real rows that break a rule; default: repair, unless a rule fails on over 25%%",
    )
    fit.add_argument(
        "--type",
        metavar="COLUMN=TYPE",
        type=_column_type,
        action="append",
        help="real, integer, decimal(N), date, datetime, category or identifier; may be repeated",
    )
    fit.add_argument("--epochs", type=int, metavar="N")
    fit.add_argument("--batch-size", type=int, metavar="N")
    fit.add_argument("--learning-rate", type=float, metavar="RATE")
    fit.add_argument("--checkpoint", metavar="FILE", help="save progress here, and resume from it")
    fit.set_defaults(run=_fit)

    sample = add("sample", help="draw rows from a model", description="Draw rows from a model.")
    sample.add_argument("model", metavar="MODEL", help="a file that `fit` wrote")
    sample.add_argument("-n", "--rows", type=int, required=True, help="how many rows")
    sample.add_argument("-o", "--output", metavar="OUT", required=True, help="the table to write")
    sample.add_argument("--where", metavar="CONDITION", help="such as 'age >= 65'")
    sample.add_argument("--rules", metavar="MORE", help="a file of further rules")
    sample.set_defaults(run=_sample)
    for parser in (fit, sample):
        parser.add_argument("--seed", type=int, metavar="N", help="for the same result again")
        parser.add_argument("--device", default="cpu", help="such as cuda; default: cpu")


def _column_type(text: str) -> tuple[str, str]:
    name, _, kind = text.rpartition("=")
    if not name:
        raise ArgumentTypeError("write it as COLUMN=TYPE")
    return name, kind


def _fit(arguments: Namespace) -> int:
    others = filter(None, (arguments.data, arguments.rules, arguments.checkpoint))
    refuse_overwriting(arguments.output, *others)
    check_writable(arguments.output)  # now, and not after the training
    rules = arguments.rules and compile_file(arguments.rules)

    from cdgmc.generators import MODELS

    names = (
        "constrain",
        "order",
        "invalid_rows",
        "epochs",
        "batch_size",
        "learning_rate",
        "device",
    )
    settings: dict[str, Any] = {name: getattr(arguments, name) for name in names}
    model = MODELS[arguments.model](
        **{name: value for name, value in settings.items() if value is not None},
        rules=rules,
        column_types=dict(arguments.type or ()),
        random_state=arguments.seed,
        progress=True,
    )
    model.fit(arguments.data, checkpoint=arguments.checkpoint, **read_options(arguments))
    model.save(arguments.output)
    print(f"wrote {arguments.output}", file=sys.stderr)
    return 0


def _sample(arguments: Namespace) -> int:
    refuse_overwriting(arguments.output, *filter(None, (arguments.model, arguments.rules)))
    rules = arguments.rules and compile_file(arguments.rules)
    load(arguments.model, device=arguments.device).sample_to(
        arguments.output,
        arguments.rows,
        random_state=arguments.seed,
        where=arguments.where,
        rules=rules,
    )
    print(f"wrote {arguments.rows:,} rows to {arguments.output}", file=sys.stderr)
    return 0

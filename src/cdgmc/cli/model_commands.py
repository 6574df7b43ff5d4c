"""`fit` and `sample`. They import torch only when they run."""

import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from cdgmc import load
from cdgmc.cli.rule_commands import AddCommand, add_command
from cdgmc.cli.table_commands import add_table_options, add_type_option, read_options
from cdgmc.files import check_writable, refuse_overwriting
from cdgmc.rules import compile_file

if TYPE_CHECKING:
    from cdgmc.generators import Generator

MODEL_NAMES = ("autoregressive", "ctgan", "tvae", "wgan", "tablegan", "goggle", "dpctgan")
ORDER_NAMES = ("auto", "given", "random", "corr", "kde", "wasserstein", "causal")

# The options that are a model's settings of the same names.
_SETTINGS: dict[str, dict[str, Any]] = {
    "constrain": {
        "choices": ("train", "sample", "off"),
        "help": "use the rules in training and sampling (the default), in sampling, or not at all",
    },
    "order": {"choices": ORDER_NAMES, "help": "which columns to trust; default: auto"},
    "invalid_rows": {
        "choices": ("repair", "drop", "error"),
        "help": "for rows that break a rule; default: repair, unless a rule fails on over 25%%",
    },
    "min_count": {
        "type": int,
        "metavar": "N",
        "help": "rows that must share a label or reach an extreme; default: 5, up to 10 by size",
    },
    "epochs": {"type": int, "metavar": "N"},
    "batch_size": {"type": int, "metavar": "N"},
    "learning_rate": {"type": float, "metavar": "RATE"},
    "epsilon": {"type": float, "metavar": "E", "help": "train with differential privacy"},
    "delta": {"type": float, "metavar": "D", "help": "default: under a tenth of 1 / rows"},
    "noise_multiplier": {"type": float, "metavar": "SIGMA", "help": "in place of --epsilon"},
    "max_grad_norm": {"type": float, "metavar": "C", "help": "the clipping norm; default: 1"},
}


def register(add: AddCommand) -> None:
    fit = add_command(add, "fit", "learn a table under rules", _fit)
    add_table_options(fit)
    fit.add_argument(
        "-o", "--output", metavar="model.cdgm", required=True, help="the file to write"
    )
    add_model_options(fit)
    fit.add_argument("--checkpoint", metavar="FILE", help="save progress here, and resume from it")

    sample = add_command(add, "sample", "draw rows from a model", _sample)
    sample.add_argument("model", metavar="MODEL", help="a file that `fit` wrote")
    sample.add_argument("-n", "--rows", type=int, required=True, help="how many rows")
    sample.add_argument("-o", "--output", metavar="OUT", required=True, help="the table to write")
    sample.add_argument("--where", metavar="CONDITION", help="such as 'age >= 65'")
    sample.add_argument("--rules", metavar="MORE", help="a file of further rules")
    sample.add_argument(
        "--force", action="store_true", help="replace a file with the training table's name"
    )
    _add_seed_and_device(sample)


def add_model_options(parser: ArgumentParser) -> None:
    parser.add_argument("--rules", help="the rule file")
    parser.add_argument(
        "--model", choices=MODEL_NAMES, default=MODEL_NAMES[0], help="default: %(default)s"
    )
    add_type_option(parser)
    for name, option in _SETTINGS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", **option)
    _add_seed_and_device(parser)


def model_from(arguments: Namespace) -> "Generator":
    rules = arguments.rules and compile_file(arguments.rules)  # a mistake shows before torch loads

    from cdgmc.generators import MODELS

    settings = {name: getattr(arguments, name) for name in _SETTINGS}
    return MODELS[arguments.model](
        **{name: value for name, value in settings.items() if value is not None},
        rules=rules,
        column_types=dict(arguments.type or ()),
        random_state=arguments.seed,
        device=arguments.device,
        progress=True,
    )


def _add_seed_and_device(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, metavar="N", help="for the same result again")
    parser.add_argument("--device", default="cpu", help="such as cuda; default: cpu")


def _fit(arguments: Namespace) -> int:
    others = filter(None, (arguments.data, arguments.rules, arguments.checkpoint))
    refuse_overwriting(arguments.output, *others)
    check_writable(arguments.output)  # now, and not after the training
    model = model_from(arguments)
    model.fit(arguments.data, checkpoint=arguments.checkpoint, **read_options(arguments))
    model.save(arguments.output)
    print(f"wrote {arguments.output}", file=sys.stderr)
    _state_privacy(model)
    return 0


def _sample(arguments: Namespace) -> int:
    refuse_overwriting(arguments.output, *filter(None, (arguments.model, arguments.rules)))
    rules = arguments.rules and compile_file(arguments.rules)
    model = load(arguments.model, device=arguments.device)
    model.sample_to(
        arguments.output,
        arguments.rows,
        force=arguments.force,
        random_state=arguments.seed,
        where=arguments.where,
        rules=rules,
    )
    print(f"wrote {arguments.rows:,} rows to {arguments.output}", file=sys.stderr)
    _state_privacy(model)
    return 0


def _state_privacy(model: "Generator") -> None:
    if spent := model.privacy_:
        parts = ", ".join(f"{name} {epsilon:.2g}" for name, epsilon in spent["parts"].items())
        total = f"epsilon {spent['epsilon']:.3g}, delta {spent['delta']:g}"
        print(f"differentially private: {total} (each part on its own: {parts})")

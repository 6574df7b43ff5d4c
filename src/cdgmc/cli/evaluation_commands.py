"""`evaluate`, `study` and `audit`. They import their libraries only when they run."""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

import cdgmc
from cdgmc.cli.model_commands import add_model_options, model_from
from cdgmc.cli.rule_commands import AddCommand, add_command
from cdgmc.cli.table_commands import (
    add_json_option,
    add_read_options,
    add_table_options,
    add_type_option,
    read_options,
)
from cdgmc.extras import needs_extra
from cdgmc.files import check_writable, refuse_overwriting


def register(add: AddCommand) -> None:
    summary = "measure a synthetic table against the real one"
    parser = add_command(add, "evaluate", summary, _evaluate)
    parser.add_argument("real", metavar="REAL", help="the table that the generator learned")
    parser.add_argument("synthetic", metavar="SYNTHETIC", help="from any tool")
    parser.add_argument("--holdout", metavar="DATA", help="real rows that the generator never saw")
    parser.add_argument("--rules", help="the rule file")
    parser.add_argument("--target", metavar="COLUMN", help="the column to predict, for utility")
    parser.add_argument(
        "--task", choices=("classification", "regression"), help="default: by the target"
    )
    parser.add_argument("-o", "--output", metavar="report.html", help="the page to write")
    parser.add_argument("--full", action="store_true", help="tune each model; much slower")
    parser.add_argument(
        "--risk-weight", type=float, default=1.0, metavar="W", help="below 1, more rows are at risk"
    )
    parser.add_argument("--real-rows", action="store_true", help="plot real rows in the page")
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    for add_options in (add_json_option, add_type_option, add_read_options):
        add_options(parser)

    parser = add_command(add, "study", "fit and evaluate a grid of models", _study)
    parser.add_argument("study", metavar="study.toml", help="what to run")
    parser.add_argument(
        "--data", metavar="FOLDER", help="where its paths start; default: beside it"
    )
    _add_runner_options(parser)

    parser = add_command(add, "audit", "attack a model at each stage of its training", _audit)
    add_table_options(parser)
    _add_runner_options(parser)
    parser.add_argument("--every", type=int, default=10, metavar="EPOCHS", help="default: 10")
    parser.add_argument("--target", metavar="COLUMN", help="the column to predict, for utility")
    parser.add_argument("--shadows", type=int, default=16, metavar="N", help="fits; default: 16")
    parser.add_argument(
        "--repeats", type=int, default=3, metavar="N", help="fits behind the curves"
    )
    parser.add_argument("--rows", type=int, metavar="N", help="train on only this many rows")
    add_model_options(parser)


def _add_runner_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", metavar="FOLDER", required=True, help="a run resumes here"
    )
    parser.add_argument("--jobs", type=int, metavar="N", help="fits at once; default: one a core")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster to run on")


def _evaluate(arguments: Namespace) -> int:
    if arguments.output:
        inputs = arguments.real, arguments.synthetic, arguments.holdout, arguments.rules
        refuse_overwriting(arguments.output, *filter(None, inputs))
        check_writable(arguments.output)
    evaluation = cdgmc.evaluate(
        arguments.real,
        arguments.synthetic,
        holdout=arguments.holdout,
        rules=arguments.rules and cdgmc.compile_file(arguments.rules),
        target=arguments.target,
        task=arguments.task,
        protocol="full" if arguments.full else "quick",
        risk_weight=arguments.risk_weight,
        column_types=dict(arguments.type or ()),
        random_state=arguments.seed,
        **read_options(arguments),
    )
    if arguments.output:
        evaluation.to_html(arguments.output, real_rows=arguments.real_rows)
        print(f"wrote {arguments.output}", file=sys.stderr)
    print(json.dumps(evaluation.to_dict()) if arguments.json else evaluation)
    return 0


def _study(arguments: Namespace) -> int:
    from cdgmc.studies import run_study

    results = run_study(
        arguments.study,
        arguments.output,
        data=arguments.data,
        jobs=arguments.jobs,
        scheduler=arguments.scheduler,
    )
    failed, summary = results["error"].count(), Path(arguments.output, "results.md")
    if failed == len(results):
        raise cdgmc.CdgmcError(f"every cell failed; see {summary}")
    print(f"{len(results) - failed} cells done and {failed} failed; see {summary}")
    return 0


def _audit(arguments: Namespace) -> int:
    with needs_extra("eval"):
        from cdgmc.eval.verdict import describe
        from cdgmc.studies import audit

    names = "every", "target", "shadows", "repeats", "rows", "jobs", "scheduler"
    found = audit(
        arguments.data,
        arguments.output,
        model_from(arguments),
        random_state=arguments.seed or 0,
        **{name: getattr(arguments, name) for name in names},
        **read_options(arguments),
    )
    print(f"wrote {Path(arguments.output, 'report.html')}", file=sys.stderr)
    print(describe(found["verdict"]))
    return 0

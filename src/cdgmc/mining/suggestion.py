"""From the searches' candidates to a rule file that compiles and holds."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from cdgmc.compiler.bound import BoundRules
from cdgmc.compiler.implied import redundant_rules
from cdgmc.compiler.limits import Budget, TooLarge
from cdgmc.compiler.system import System
from cdgmc.compiler.types import ColumnType
from cdgmc.errors import DataError
from cdgmc.grammar.document import MINED, Document, parse_document
from cdgmc.grammar.source import RulesContradict, RulesTooLarge, printable
from cdgmc.mining.bounds import bounds, declarations
from cdgmc.mining.candidates import Candidate, Variable
from cdgmc.mining.conditions import conditions, one_hot_groups
from cdgmc.mining.equalities import equalities
from cdgmc.mining.orderings import orderings
from cdgmc.runtime.jobs import Job
from cdgmc.tables.columns.times import DATE_LENGTH
from cdgmc.tables.fields import MISSING
from cdgmc.tables.formats.base import Table
from cdgmc.tables.identity.contacts import mentions_contact
from cdgmc.tables.loading import read_table
from cdgmc.tables.opening import load_table
from cdgmc.tables.options import Options, ReadOptions
from cdgmc.tables.styles import Styles

MOST_COLUMNS = 1000
WARNING = (
    f"{MINED} and can reveal facts about it.\n"
    "Keep those that you know to be true in general. A private model would publish them."
)
_STEPS_TO_PRUNE = 5_000_000
_STEPS_A_COLUMN = 10_000
_STEPS_TO_COMPILE = 2_000_000  # so that the file leaves room for the user's own rules
_MOST_NEARLY = 15  # a section
_NOT_PRUNED = "Some rules may follow from others: the search for those reached its limit of work."
_TOO_LARGE = "with the other rules it is too much work to compile"
_CONTRADICTS = "it contradicts other rules in a row that has all their columns"

# Of two rules that say the same, the earlier stays. The last are the first to go if it is too much.
_SEARCHES = {
    "Ranges": bounds,
    "Flags that exclude each other": one_hot_groups,
    "Sums": equalities,
    "Orderings": orderings,
    "Conditions": conditions,
}


def suggest(
    data: Any, *, column_types: Mapping[str, str] | None = None, **options: Unpack[ReadOptions]
) -> str:
    """Propose rules that hold on a table. See docs/suggest.md.

    Parameters
    ----------
    data : DataFrame, Table or path
        A pandas or polars DataFrame, an Arrow Table, or the path of a CSV, Parquet or xlsx file.
    column_types : mapping of str to str, optional
        Types by column, in place of those that are read: real, integer, decimal(N), date, datetime,
        time, duration, category or identifier.
    **options
        `decimal`, `date_format`, `sheet` and `encoding`, for a table that leaves them unclear.

    Returns
    -------
    str
        The text of a rule file. It comes from the data, and can reveal facts about it.

    Examples
    --------
    >>> import cdgmc, pandas as pd
    >>> table = pd.DataFrame({"fee": [1, 5, 2] * 20, "base": [4, 9, 7, 3] * 15})
    >>> "total == fee + base" in cdgmc.suggest(table.eval("total = fee + base"))
    True
    """
    no_rules = parse_document("")
    table = load_table(data, no_rules, Options(**options))
    if len(table.header) > MOST_COLUMNS:
        raise DataError(f"suggest takes at most {MOST_COLUMNS:,} columns")
    fields, numbers = read_table(table, no_rules, column_types or {})
    for field, states in zip(fields, numbers.states, strict=True):
        if field.styles is not None:  # a partial date is no evidence for a rule, or against it
            states[Styles(field, fields, numbers).lengths < DATE_LENGTH] = MISSING
    columns = list(zip(fields, *numbers, strict=True))[: len(table.header)]
    every = [Variable(position, *column) for position, column in enumerate(columns)]
    variables = [variable for variable in every if _can_have_rules(variable)]
    types = list(declarations(variables))
    sections = {
        title: [rule for rule in search(variables) if rule.is_worth_showing]
        for title, search in _SEARCHES.items()
    }
    holding = [rule.text for found in sections.values() for rule in found if not rule.violations]
    needed, is_pruned = _without_implied(list(dict.fromkeys(holding)), variables)
    kept, left_out = _compilable(needed, types, variables)
    violations = _exact_violations(types, kept, table)
    lines = [f"# {line}" for line in WARNING.splitlines()]
    if others := [repr(variable.field.name) for variable in every if variable not in variables]:
        lines.append(
            printable(f"# Left out as empty, identifiers, text or oddly named: {', '.join(others)}")
        )
    lines += [] if is_pruned else [f"# {_NOT_PRUNED}"]
    lines += ["", "# Types", *types] if types else []
    for title, found in sections.items():
        checked = [
            rule._replace(violations=violations.pop(rule.text, rule.violations))
            for rule in found
            if rule.violations or rule.text in violations
        ]
        reasons = {rule.text: left_out[rule.text] for rule in found if rule.text in left_out}
        lines += _section(title, checked, reasons)
    return "\n".join([*lines, ""])


def _can_have_rules(variable: Variable) -> bool:
    is_named = variable.name.isprintable() and str(variable.field.name).strip()
    is_private = variable.field.identifier or any(map(mentions_contact, variable.type.labels))
    return bool(is_named and not is_private and len(variable.levels))


def _types_in(document: Document, variables: Sequence[Variable]) -> dict[str, ColumnType]:
    types = {str(variable.field.name): variable.type for variable in variables}
    return {name: types[name] for name in document.first_mention}


def _without_implied(rules: Sequence[str], variables: Sequence[Variable]) -> tuple[list[str], bool]:
    """The rules that were not found to follow from others, and whether the search finished."""
    with_gaps = {str(variable.field.name) for variable in variables if not variable.present.all()}
    document = parse_document("\n".join(rules))
    needed, is_finished = dict(enumerate(rules)), True
    try:
        system = System(document, _types_in(document, variables), Budget(_STEPS_TO_PRUNE))
        with document.collecting() as problems:
            system.normalise(document.statements, problems)
            system.expand(avoid_codes=False)
        for index, _ in redundant_rules(system, with_gaps):
            del needed[index]
    except (RulesTooLarge, TooLarge):
        is_finished = False
    return list(needed.values()), is_finished


def _compilable(
    rules: Sequence[str], types: Sequence[str], variables: Sequence[Variable]
) -> tuple[list[str], dict[str, str]]:
    """As many rules as compile with little work, and why each of the others is left out."""
    kept, left_out = list(rules), dict[str, str]()
    while kept:
        document = parse_document("\n".join([*kept, *types]))
        columns = _types_in(document, variables)
        budget = Budget(_STEPS_TO_COMPILE + _STEPS_A_COLUMN * len(columns))
        try:
            BoundRules(document, columns, budget=budget).plan  # noqa: B018
            break
        except RulesContradict as error:  # rules on columns that are never present together
            last = max(line for line in error.lines if line <= len(kept))
            left_out[kept.pop(last - 1)] = _CONTRADICTS
        except RulesTooLarge:
            count = len(kept) * 4 // 5
            left_out |= dict.fromkeys(kept[count:], _TOO_LARGE)
            del kept[count:]
    return kept, left_out


def _exact_violations(types: Sequence[str], rules: Sequence[str], table: Table) -> dict[str, int]:
    if not (rules or types):
        return {}
    report = Job(parse_document("\n".join([*rules, *types])), table).check()
    for broken in (r for r in report.rules if r.violations and r.line > len(rules)):
        raise DataError(
            f"{broken.violations:,} rows do not have the type given: {broken.text[:80]}"
        )
    return {rules[r.line - 1]: r.violations for r in report.rules if 0 < r.line <= len(rules)}


def _section(title: str, found: Sequence[Candidate], left_out: Mapping[str, str]) -> list[str]:
    lines = [f"{c.text}  # holds in {c.rows:,} rows" for c in found if not c.violations]
    lines += [f"# {text}  # left out: {reason}" for text, reason in left_out.items()]
    nearly = sorted((c for c in found if c.violations), key=lambda rule: rule.violations)
    lines += [
        f"# {c.text}  # fails in {c.violations:,} of {c.rows:,} rows" for c in nearly[:_MOST_NEARLY]
    ]
    return ["", f"# {title}", *lines] if lines else []

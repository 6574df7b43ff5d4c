"""Find columns in a table's header. Every command matches names in this one way."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

from cdgmc.errors import DataError
from cdgmc.grammar.document import Document
from cdgmc.grammar.source import with_suggestion

HEADER_SEARCH_ROWS = 100
_MOST_PROBLEMS = 20


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """A header as it is matched: stray spaces and letter case do not count."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def match_header(
    names: Iterable[str],
    header: Sequence[str],
    *,
    optional: Collection[str] = (),
    lines: Mapping[str, int] | None = None,
) -> dict[str, int]:
    """Each name's position. An exact spelling wins. `lines` says where the rules have a name."""
    alike = defaultdict(list)
    for position, title in enumerate(header):
        alike[fold(title)].append(position)
    found: dict[int, str] = {}
    problems: list[str] = []
    for name in names:
        similar = alike[fold(name)]
        places = [place for place in similar if header[place] == name] or similar
        if len(places) > 1:
            problems.append(f"the table has {len(places)} columns called {name!r}; rename them")
        elif places and found.setdefault(places[0], name) != name:
            problems.append(f"one column is called both {found[places[0]]!r} and {name!r}")
        elif not places and name not in optional:
            absent = f"the table has no column {name!r}" + (
                f" (line {lines[name]})" if lines else ""
            )
            problems.append(with_suggestion(absent, name, header))
        if len(problems) == _MOST_PROBLEMS:
            break
    if problems:
        raise DataError("\n".join(problems))
    return {name: position for position, name in found.items()}


def position_of(name: object, header: Sequence[str]) -> int:
    return match_header([str(name)], header)[str(name)]


def locate(document: Document, header: Sequence[str]) -> dict[str, int]:
    """Where the ruled columns are."""
    positions = _locate_named(document, header)
    return {name: positions[name] for name in document.ruled_columns}


def names_in_rules(document: Document, header: Sequence[str]) -> list[str]:
    """The header, with each name spelled as the rules spell it."""
    named = {position: name for name, position in _locate_named(document, header).items()}
    return [named.get(position, name) for position, name in enumerate(header)]


def as_positions(header: Sequence[str], ruled: Iterable[str]) -> Sequence[str]:
    """The header as a PiShield file sees it, where y_i is column i unless one has that name."""
    return header if set(ruled) <= set(header) else [f"y_{n}" for n in range(len(header))]


def _locate_named(document: Document, header: Sequence[str]) -> dict[str, int]:
    named = [*document.ruled_columns, *document.fixed, *document.types, *document.missing_codes]
    if document.positional:
        header = as_positions(header, document.ruled_columns)
    else:
        named += document.order
    lines = {name: document.first_mention[name].span.line for name in named}
    return match_header(lines, header, lines=lines)


def names_in(row: Iterable[str], wanted: Collection[str]) -> int:
    return len(set(map(fold, row)).intersection(map(fold, wanted)))


def header_among(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> int:
    """The first row with the most wanted names. Titles above it fill only a few cells."""
    filled = [sum(map(bool, row)) for row in rows]
    most = max(filled, default=0)
    scores = [
        (names_in(row, wanted), 2 * count > most) for row, count in zip(rows, filled, strict=True)
    ]
    return scores.index(max(scores)) if scores else 0

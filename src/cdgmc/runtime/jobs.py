"""Check or repair a whole table, chunk by chunk and on several threads."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import lru_cache, partial
from itertools import chain, islice
from typing import Any, TypeVar

import numpy as np

from cdgmc.compiler.bound import bind
from cdgmc.errors import CdgmcError, DataError
from cdgmc.grammar.document import Document
from cdgmc.grammar.tree import RuleStatement
from cdgmc.runtime.block import Block
from cdgmc.runtime.checking import Checker
from cdgmc.runtime.repairing import Repairer
from cdgmc.runtime.reports import CheckReport, RepairReport, Verdicts
from cdgmc.tables.columns.base import Cells, Column, Profile, Reading, types_of
from cdgmc.tables.columns.inference import first_readings, settle, warn_of_absent_labels
from cdgmc.tables.columns.reading import read_cells
from cdgmc.tables.formats.base import Chunk, OpenSink, Table
from cdgmc.tables.formats.csv.encodings import ENCODING_ADVICE
from cdgmc.tables.header import locate

Item = TypeVar("Item")
Result = TypeVar("Result")
Profiles = dict[str, Profile]
Chunks = Generator[Chunk, None, None]

_MOST_THREADS = 4  # each holds a chunk in memory


@lru_cache(maxsize=8)
def checker_for(document: Document, columns: tuple[Column, ...]) -> Checker:
    return Checker(bind(document, types_of(columns)), columns)


@lru_cache(maxsize=8)
def repairer_for(document: Document, columns: tuple[Column, ...]) -> Repairer:
    return Repairer(bind(document, types_of(columns)), columns)


class TypesChanged(Exception):
    """A later chunk contradicts the types that the earlier ones suggested."""


class Job:
    """Rules applied to one table. Pass `columns` if its types are already settled."""

    def __init__(
        self, document: Document, table: Table, columns: tuple[Column, ...] | None = None
    ) -> None:
        self._document, self._table = document, table
        self.positions = locate(document, table.header)
        self.readings = first_readings(document, table.decimal, table.date_format)
        self.columns = columns
        self._bet: Profiles | None = None  # of the rows seen, while the types rest on only some

    def check(self) -> CheckReport:
        verdicts = self.verdicts()
        return report_on(self._document, self.columns or (), verdicts)

    def verdicts(self) -> list[Verdicts]:
        def judge(columns: tuple[Column, ...], chunks: Chunks) -> list[Verdicts]:
            checker = checker_for(self._document, columns)
            return list(self._each_block(columns, chunks, lambda _, block: checker.check(block)))

        return self._with_types(judge)

    def repair(self, repaired: OpenSink, rejected: OpenSink | None) -> RepairReport:
        """Rows that cannot be repaired go to `rejected`, or without it stop the run."""
        return self._with_types(partial(self._repair, repaired, rejected))

    def survey(self, readings: Mapping[str, Reading]) -> Profiles:
        """What the table shows of the ruled columns' types."""
        profiles = dict.fromkeys(readings, Profile())
        readings = dict(readings)

        with closing(self._table.chunks()) as pending:
            # One at a time until every column has shown its kind, which then binds later chunks.
            for chunk in pending:
                profiles = add_profiles(profiles, self._profile(readings, chunk))
                readings = with_kinds(readings, profiles)
                if all(reading.kind for reading in readings.values()):
                    break
            for found in _in_parallel(partial(self._profile, readings), pending):
                profiles = add_profiles(profiles, found)
        return profiles

    def _with_types(self, work: Callable[[tuple[Column, ...], Chunks], Result]) -> Result:
        """Bet on the first chunk's types, and read the table again only if that is lost."""
        if self.columns is not None:
            return work(self.columns, self._table.chunks())
        guess, failure = None, None
        try:
            with closing(self._table.chunks()) as chunks:
                first = list(islice(chunks, 1))
                self._bet = dict.fromkeys(self.readings, Profile())
                if first:
                    self._bet = self._profile(self.readings, first[0])
                guess = self._settle(self._bet)
                result = work(guess, _after(first, chunks))
        except TypesChanged:
            pass
        except CdgmcError as error:
            failure = error  # it stands only if the types were right
        else:
            self.columns = guess
            warn_of_absent_labels(self._document, self._bet)
            return result
        self._bet, profiles = None, self.survey(self.readings)
        self.columns = self._settle(profiles)
        warn_of_absent_labels(self._document, profiles)
        if failure and self.columns == guess:
            raise failure
        return work(self.columns, self._table.chunks())

    def _settle(self, profiles: Profiles) -> tuple[Column, ...]:
        return settle(self._document, self.readings, profiles)

    def _each_block(
        self, columns: tuple[Column, ...], chunks: Chunks, work: Callable[[Chunk, Block], Result]
    ) -> Iterator[Result]:
        readings = {column.reading.name: column.reading for column in columns}
        first = self._bet

        def process(chunk: Chunk) -> tuple[Result, Profiles | None]:
            by_name, found = self._read(chunk, readings), None
            if first is not None and chunk.first_row:
                found = {name: cells.profile() for name, cells in by_name.items()}
                if self._settle(add_profiles(first, found)) != columns:
                    raise TypesChanged
            return work(chunk, Block(by_name, columns, chunk.rows, chunk.first_row)), found

        with closing(chunks):
            for result, found in _in_parallel(process, chunks):
                if found and self._bet:
                    self._bet = add_profiles(self._bet, found)
                yield result
        if first is not self._bet and self._bet and self._settle(self._bet) != columns:
            raise TypesChanged

    def _repair(
        self,
        repaired: OpenSink,
        rejected: OpenSink | None,
        columns: tuple[Column, ...],
        chunks: Chunks,
    ) -> RepairReport:
        repairer = repairer_for(self._document, columns)

        def process(chunk: Chunk, block: Block) -> tuple[RepairReport, list[Any]]:
            repairs = repairer.repair(block, set_aside=rejected is not None)
            cells = {self.positions[name]: change for name, change in repairs.cells.items()}
            if rejected is None:
                return repairs.report, [chunk.rewritten(cells, None)]
            bad = np.zeros(chunk.rows, bool)
            bad[repairs.rejected] = True
            return repairs.report, [chunk.rewritten(cells, ~bad), chunk.rewritten({}, bad)]

        report = RepairReport()
        with ExitStack() as stack:
            sinks = [stack.enter_context(opener()) for opener in (repaired, rejected) if opener]
            for part, pieces in self._each_block(columns, chunks, process):
                report += part
                for write, piece in zip(sinks, pieces, strict=True):
                    write(piece)
        return report

    def _profile(self, readings: Mapping[str, Reading], chunk: Chunk) -> Profiles:
        return {name: cells.profile() for name, cells in self._read(chunk, readings).items()}

    def _read(self, chunk: Chunk, readings: Mapping[str, Reading]) -> dict[str, Cells]:
        cells = {}
        for name, reading in readings.items():
            try:
                cells[name] = read_cells(
                    chunk.column(self.positions[name]), reading, chunk.first_row
                )
            except UnicodeError:
                raise DataError(f"column {name!r} is not UTF-8 text; {ENCODING_ADVICE}") from None
        return cells


def report_on(
    document: Document, columns: tuple[Column, ...], parts: Sequence[Verdicts]
) -> CheckReport:
    listed = {
        index for index, line in enumerate(document.statements) if isinstance(line, RuleStatement)
    }
    return CheckReport(checker_for(document, columns).rules, listed, parts)


def add_profiles(first: Profiles, second: Profiles) -> Profiles:
    return {name: profile + second[name] for name, profile in first.items()}


def with_kinds(readings: Mapping[str, Reading], profiles: Profiles) -> dict[str, Reading]:
    return {
        name: reading._replace(kind=profiles[name].kind or reading.kind)
        for name, reading in readings.items()
    }


def _after(first: list[Chunk], others: Chunks) -> Chunks:
    while first:
        yield first.pop()  # so that its memory is freed like the others'
    yield from others


def _in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, on threads if there are several items, reading only a little ahead."""
    items = iter(items)
    head = list(islice(items, 2))
    if len(head) < 2:
        yield from map(work, head)
        return
    threads = min(_MOST_THREADS, os.cpu_count() or 1)
    running: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in chain((head.pop(0) for _ in range(2)), items):
            running.append(pool.submit(work, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

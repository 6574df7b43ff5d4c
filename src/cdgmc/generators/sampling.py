"""Draw rows in parts that each have their own seed, so that any process can make any part."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from cdgmc.errors import CdgmcError, CdgmcWarning
from cdgmc.generators.encoder import Encoder, Rows
from cdgmc.generators.enforcement import Enforcement, combine
from cdgmc.generators.fields import PRESENT
from cdgmc.generators.network import Network
from cdgmc.generators.schema import Values
from cdgmc.grammar.document import Document
from cdgmc.runtime.jobs import repairer_for

ROWS_A_PART = 2**15
_ROWS_A_PASS = 1024  # through the network: its activations then stay in the cache
_TRIAL_ROWS = 10_000
_RAREST_SHARE = 0.01  # a condition that fewer rows meet is reached by moving rows
_CANDIDATES = 20  # drawn for each row that is to be moved
_MOST_FRUITLESS_DRAWS = 20


class Sampler:
    def __init__(
        self,
        network: Network,
        encoder: Encoder,
        documents: Sequence[Document],
        order: Sequence[str],
        where: Document | None,
        seed: int,
    ) -> None:
        self._network, self.encoder, self._seed = network, encoder, seed
        self._rules = self._enforcing(documents, order) if documents else None
        self._where, self._moving, self._share = None, None, 1.0
        if where:
            moving = self._enforcing([*documents, where], order)  # refuses a contradiction
            self._where = Enforcement(combine([where], ()), encoder.fields)
            trial = self._valid(_TRIAL_ROWS, self._random(-1))
            self._share = len(self._where.true_in(trial)) / _TRIAL_ROWS
            if self._share < _RAREST_SHARE:
                self._moving, self._share = moving, 1 / _CANDIDATES
                message = (
                    f"under {_RAREST_SHARE:.0%} of the model's rows meet the condition, so the "
                    "nearest rows are moved to meet it; their other columns may not fit it well"
                )
                warnings.warn(message, CdgmcWarning, stacklevel=4)

    def parts(self, count: int) -> Iterator[tuple[Values, int]]:
        """Each part with the number of its first row. There is at least one."""
        for first in range(0, max(count, 1), ROWS_A_PART):
            yield self.part(first, count), first

    def part(self, first: int, total: int) -> Values:
        random, wanted = self._random(first // ROWS_A_PART), min(ROWS_A_PART, total - first)
        found: list[Values] = []
        fruitless = 0
        while wanted or not found:
            count = min(max(round(wanted / self._share), 100 * bool(self._where), 1), ROWS_A_PART)
            rows = self._meeting(self._valid(count, random))
            found.append(rows.take(slice(wanted)))
            wanted -= found[-1].rows
            fruitless = 0 if rows.rows else fruitless + 1
            if fruitless * self._share * count >= _MOST_FRUITLESS_DRAWS:
                raise CdgmcError(
                    "the model gives no row that can be made to meet the rules and the condition; "
                    "a column that the condition reads may always be missing"
                )
        return found[0] if len(found) == 1 else Values(*map(np.hstack, zip(*found, strict=True)))

    def _enforcing(self, documents: Sequence[Document], order: Sequence[str]) -> Enforcement:
        rules = Enforcement(combine(documents, order), self.encoder.fields)
        repairer_for(rules.document, rules.columns)
        return rules

    def _random(self, part: int) -> torch.Generator:
        seed = np.random.SeedSequence([self._seed, part + 1]).generate_state(1, np.uint64)[0]
        device = next(self._network.generator.parameters()).device
        return torch.Generator(device).manual_seed(int(seed))

    def _valid(self, count: int, random: torch.Generator) -> Values:
        """Rows that obey the rules. The rare one that cannot be corrected is left out."""
        drawn = []
        with torch.no_grad():
            for start in range(0, count, _ROWS_A_PASS):
                scalars, logits = self._network.generate(min(_ROWS_A_PASS, count - start), random)
                if not (scalars.sum() + logits.sum()).isfinite():
                    raise CdgmcError("the model gives NaN or infinity, so its training diverged")
                drawn.append(self.encoder.draw(scalars, logits, random))
        table = self.encoder.values(Rows(*map(torch.cat, zip(*drawn, strict=True))))
        lost = self._rules.repair(table) if self._rules else ()
        return table.take(np.setdiff1d(np.arange(count), lost)) if len(lost) else table

    def _meeting(self, table: Values) -> Values:
        if not self._where:
            return table
        if not self._moving:
            return table.take(self._where.true_in(table))
        before = table.values.copy()
        lost = self._moving.repair(table)
        usable = np.setdiff1d(self._where.true_in(table), lost)
        ranges = np.array([[code.high - code.low or 1.0] for code in self.encoder.codes])
        distances = (np.abs(table.values - before) / ranges * (table.states == PRESENT)).sum(0)
        nearest = usable[np.argsort(distances[usable], kind="stable")]
        return table.take(np.sort(nearest[: -(-table.rows // _CANDIDATES)]))

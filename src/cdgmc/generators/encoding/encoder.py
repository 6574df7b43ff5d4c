"""Between a table and the matrix that a network reads and writes."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from cdgmc.generators.encoding.codes import Code, learn_code
from cdgmc.generators.encoding.protection import default_min_count, protect
from cdgmc.generators.encoding.segments import Segments, gumbel_like
from cdgmc.generators.encoding.simplifying import as_stored, restore
from cdgmc.grammar.document import Document
from cdgmc.rules import Rules, document_of
from cdgmc.tables.fields import PRESENT, Field, Values
from cdgmc.tables.header import locate
from cdgmc.tables.identity.marking import refuse_personal, warn_of_identifiers
from cdgmc.tables.loading import read_table, without_identifiers
from cdgmc.tables.opening import memory_table
from cdgmc.tables.options import Options
from cdgmc.tables.restoring import RowWriter

TEMPERATURE = 0.2


class Rows(NamedTuple):
    """Encoded rows in compact form."""

    scalars: Tensor  # (rows, scalars)
    hot: Tensor  # (rows, groups): the position of each group's 1; past the end if it has none

    def take(self, rows: Any) -> "Rows":
        return Rows(self.scalars[rows], self.hot[rows])


class Place(NamedTuple):
    """Where a column is in the encoded row: its scalar's number, and its two groups' numbers."""

    scalar: int | None
    group: int | None
    states: int | None


class Encoder(nn.Module):
    """Turns a table into the matrix that a network reads and writes, and back. `fit` makes one.

    An encoded row is all scalars, in about [-1, 1], and then all one-hot groups. A missing cell
    has zeros for its value, beside a group that says that it is missing.

    Parameters
    ----------
    fields : sequence of Field
        The table's columns.
    codes : sequence of Code
        How each of them is encoded.

    Attributes
    ----------
    width : int
        The length of an encoded row.

    Examples
    --------
    >>> import pandas as pd
    >>> from cdgmc.generators import Encoder
    >>> real = pd.DataFrame({"size": [0.5 * n for n in range(100)], "kind": ["a", "b"] * 50})
    >>> encoder, encoded = Encoder.fit(real)
    >>> encoder.width
    3
    """

    presence: Tensor

    def __init__(self, fields: Sequence[Field], codes: Sequence[Code]) -> None:
        super().__init__()
        self.fields, self.codes = list(fields), list(codes)
        self.places: list[Place] = []
        self.scalars, sizes = 0, list[int]()

        def group(size: int) -> int | None:
            sizes.extend([size] if size > 1 else [])
            return len(sizes) - 1 if size > 1 else None

        for code in codes:
            scalar = self.scalars if code.spreads else None
            self.places.append(Place(scalar, group(len(code.centres)), group(len(code.states))))
            self.scalars += bool(code.spreads)
        self.groups = Segments(sizes)
        self.starts: list[int] = np.cumsum([0, *sizes]).tolist()  # of the groups, after the scalars
        self.width = self.scalars + self.groups.width
        presence = torch.full((self.width,), self.width)
        for column, (code, place) in enumerate(zip(codes, self.places, strict=True)):
            if place.states is not None and code.states[0] == PRESENT:
                presence[self.value_positions(column)] = self.scalars + self.starts[place.states]
        self._has_gaps = bool((presence < self.width).any())
        self.register_buffer("presence", presence, persistent=False)

    @classmethod
    def fit(
        cls,
        data: Any,
        rules: Rules | None = None,
        *,
        modes: int = 1,
        column_types: Mapping[str, str] | None = None,
        min_count: int | None = None,
        random_state: int = 0,
    ) -> tuple["Encoder", Tensor]:
        """Make an encoder for a table.

        Parameters
        ----------
        data : DataFrame or Table
            A pandas or polars DataFrame, or an Arrow Table.
        rules : Rules, optional
            Those of the layer that it will be used with.
        modes : int, default=1
            With 1, numbers are scaled by their range; with more, by the modes of a mixture.
        column_types : mapping of str to str, optional
            Types by column, in place of those that are read: real, integer, decimal(N), date,
            datetime, time, duration, category or identifier.
        min_count : int, optional
            What fewer rows share is left out, as it is by the generators.
        random_state : int, default=0
            For the mixtures, and for the rows whose labels are left out.

        Returns
        -------
        encoder : Encoder
            For this table.
        encoded : Tensor
            Its rows, of shape (rows, encoder.width).

        Examples
        --------
        >>> import pandas as pd
        >>> from cdgmc.generators import Encoder
        >>> real = pd.DataFrame({"size": [0.5 * n for n in range(100)], "kind": ["a", "b"] * 50})
        >>> encoder, encoded = Encoder.fit(real)
        >>> encoded.shape
        torch.Size([100, 3])
        """
        document = without_identifiers(document_of(rules), column_types)
        fields, table = read_table(memory_table(data, Options()), document, column_types or {})
        refuse_personal(fields)
        min_count = min_count or default_min_count(table.rows)
        protected = protect(fields, table, document, min_count, random_state)
        warn_of_identifiers(fields)
        encoder = cls.learn(protected, table, document, modes, min_count, random_state)
        return encoder, encoder.dense(encoder.encode(table, random_state))

    @classmethod
    def learn(
        cls,
        fields: Sequence[Field],
        table: Values,
        document: Document,
        modes: int,
        min_count: int,
        seed: int,
    ) -> "Encoder":
        ruled = set(locate(document, [str(field.name) for field in fields]).values())
        learn = partial(learn_code, modes=modes, min_count=min_count, seed=seed)
        codes = [
            learn(field, table.values[column], table.states[column], is_ruled=column in ruled)
            for column, field in enumerate(fields)
        ]
        return cls(fields, codes)

    @property
    def columns(self) -> list[str]:
        return [str(field.name) for field in self.fields]

    @property
    def presence_columns(self) -> dict[int, int]:
        """For the columns that have one, the extra column that says whether they are missing."""
        return {}

    def group_positions(self, group: int | None) -> list[int]:
        if group is None:
            return []
        return list(range(self.scalars + self.starts[group], self.scalars + self.starts[group + 1]))

    def value_positions(self, column: int) -> list[int]:
        scalar, group, _ = self.places[column]
        return ([] if scalar is None else [scalar]) + self.group_positions(group)

    def encode(self, table: Values, seed: int | None) -> Rows:
        random = np.random.default_rng(seed)
        scalars = np.zeros((table.rows, self.scalars), np.float32)
        hot = np.zeros((table.rows, self.groups.count), np.int32)
        for code, place, values, states in zip(self.codes, self.places, *table, strict=True):
            present = states == PRESENT
            if place.scalar is None:
                chosen = np.searchsorted(code.centres[:-1], values)
            else:
                values = values.clip(code.low, code.high)
                scores = code.scores(values)
                chosen = (scores - np.log(random.exponential(size=scores.shape))).argmax(1)
                offsets = values - np.take(code.centres, chosen)
                scalars[:, place.scalar] = np.where(
                    present, offsets / np.take(code.spreads, chosen), 0
                )
            if place.group is not None:
                places = self.starts[place.group] + chosen
                hot[:, place.group] = np.where(present, places, self.groups.width)
            if place.states is not None:
                hot[:, place.states] = self.starts[place.states] + np.searchsorted(
                    code.states, states
                )
        # The rare outlier beyond its mode's range is out of a network's reach anyway.
        return Rows(torch.from_numpy(scalars).clamp_(-1, 1), torch.from_numpy(hot))

    def dense(self, rows: Rows, index: Tensor | slice = slice(None)) -> Tensor:
        scalars = rows.scalars[index]
        hot = scalars.new_zeros((len(scalars), self.groups.width + 1))
        return torch.cat([scalars, hot.scatter_(1, rows.hot[index].long(), 1.0)[:, :-1]], 1)

    def activate(self, outputs: Tensor, random: torch.Generator) -> Tensor:
        """Turn a network's outputs into encoded rows.

        Parameters
        ----------
        outputs : Tensor
            Of shape (rows, width).
        random : torch.Generator
            For the Gumbel noise.

        Returns
        -------
        Tensor
            With tanh on the scalars, and a Gumbel softmax on each group.

        Examples
        --------
        >>> import pandas as pd, torch
        >>> from cdgmc.generators import Encoder
        >>> real = pd.DataFrame({"size": [0.5 * n for n in range(100)], "kind": ["a", "b"] * 50})
        >>> encoder, encoded = Encoder.fit(real)
        >>> rows = encoder.activate(torch.randn(8, encoder.width), torch.Generator())
        >>> bool(rows.abs().max() <= 1)
        True
        """
        scalars, logits = outputs.tensor_split([self.scalars], 1)
        soft = self.groups.softmax((logits + gumbel_like(logits, random)) / TEMPERATURE)
        return torch.cat([scalars.tanh(), soft], 1)

    def present(self, encoded: Tensor) -> Tensor | float:
        """For each position, how much its cell is present."""
        if not self._has_gaps:
            return 1.0
        return nn.functional.pad(encoded, (0, 1), value=1.0).index_select(1, self.presence)

    def blank(self, encoded: Tensor) -> Tensor:
        """Zero the values of missing cells, as they are in real rows.

        Parameters
        ----------
        encoded : Tensor
            Rows that a network made.

        Returns
        -------
        Tensor
            Of the same shape.

        Examples
        --------
        >>> import pandas as pd
        >>> from cdgmc.generators import Encoder
        >>> real = pd.DataFrame({"size": [0.5 * n for n in range(100)], "kind": ["a", "b"] * 50})
        >>> encoder, encoded = Encoder.fit(real)
        >>> encoder.blank(encoded).equal(encoded)
        True
        """
        return encoded * self.present(encoded) if self._has_gaps else encoded

    def draw(self, scalars: Tensor, logits: Tensor, random: torch.Generator) -> Rows:
        return Rows(scalars, self.groups.argmax(gumbel_like(logits, random).add_(logits)))

    def values(self, rows: Rows) -> Values:
        """Rows as the table's values: within each column's range, and on its grid."""
        scalars, hot = (
            rows.scalars.t().cpu().double().numpy(),
            rows.hot.t().contiguous().cpu().numpy(),
        )
        shape = len(self.fields), len(rows.scalars)
        table = Values(np.empty(shape), np.empty(shape, np.uint8))
        for field, code, place, values, states in zip(
            self.fields, self.codes, self.places, *table, strict=True
        ):
            chosen = 0 if place.group is None else hot[place.group] - self.starts[place.group]
            values[:] = np.take(code.centres, chosen)
            if place.scalar is not None:
                values += np.take(code.spreads, chosen) * scalars[place.scalar]
                values.clip(code.low, code.high, out=values)
            if scale := field.column.format.scale:
                values[:] = np.rint(values * scale) / scale + 0.0
            if field.column.format.narrow:
                values[:] = values.astype(np.float32)
            state = 0 if place.states is None else hot[place.states] - self.starts[place.states]
            states[:] = np.take(code.states, state)
        return table

    def decode(self, encoded: Tensor) -> Any:
        """Turn encoded rows into a table.

        Parameters
        ----------
        encoded : Tensor
            Of shape (rows, width).

        Returns
        -------
        DataFrame or Table
            With the training table's columns and dtypes.

        Examples
        --------
        >>> import pandas as pd
        >>> from cdgmc.generators import Encoder
        >>> real = pd.DataFrame({"size": [0.5 * n for n in range(100)], "kind": ["a", "b"] * 50})
        >>> encoder, encoded = Encoder.fit(real)
        >>> encoder.decode(encoded[50:52])
           size kind
        0  25.0    a
        1  25.5    b
        """
        scalars, soft = encoded.detach().tensor_split([self.scalars], 1)
        table = self.values(Rows(scalars, self.groups.argmax(soft)))
        restore(self.fields, table)
        return RowWriter(as_stored(self.fields), seed=0).like_the_input(table, 0)

    def to_json(self) -> dict[str, Any]:
        codes = [code._asdict() for code in self.codes]
        return {"fields": [field.to_json() for field in self.fields], "codes": codes}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Encoder":
        return cls(list(map(Field.from_json, saved["fields"])), [Code(**c) for c in saved["codes"]])

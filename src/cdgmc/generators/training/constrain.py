"""Put a constraint layer between a generator and its loss."""

from typing import Any

import torch
from torch import Tensor, nn

from cdgmc.compiler.types import DIGIT_FORMATS, SECONDS_A_DAY
from cdgmc.errors import CdgmcError
from cdgmc.generators.encoding.codes import SPREADS
from cdgmc.generators.encoding.encoder import Encoder
from cdgmc.plan.steps import Plan
from cdgmc.tables.header import as_positions, match_header


class Constrain(nn.Module):
    """Decodes rows to real units in float64, corrects them, and encodes them again.

    Gradients flow through all three steps. Rows may be on another device than this module, which
    stays on the CPU if theirs has no float64.

    Parameters
    ----------
    encoder : Encoder
        Of the rows that it is called on.
    layer : torch.nn.Module
        From `Rules.layer` or a generated module.
    positions : dict of str to int, optional
        Where the layer's columns are in the encoder's table. By default they are found by name.

    Examples
    --------
    >>> import cdgmc, pandas as pd, torch
    >>> from cdgmc.generators import Constrain, Encoder
    >>> rules = cdgmc.compile("high >= low")
    >>> real = pd.DataFrame({"low": [0.5 * n for n in range(100)]}).eval("high = low + 1")
    >>> encoder, _ = Encoder.fit(real, rules)
    >>> constrain = Constrain(encoder, rules.layer())
    >>> fake = encoder.decode(constrain(torch.rand(50, encoder.width)))
    >>> rules.check(fake).violating_rows
    0
    """

    scalar_of: Tensor
    moving: Tensor
    targets: Tensor
    choices: Tensor
    owner: Tensor
    numbering: Tensor
    firsts: Tensor
    centres: Tensor
    spreads: Tensor
    deviations: Tensor
    priors: Tensor
    rounding: Tensor
    layout: Tensor

    def __init__(
        self, encoder: Encoder, layer: Any, positions: dict[str, int] | None = None
    ) -> None:
        super().__init__()
        self.layer, names = layer, list(layer.plan.order)
        positions = positions or _positions(encoder, layer.plan)
        ruled = [positions[name] for name in names]
        codes, places = [encoder.codes[n] for n in ruled], [encoder.places[n] for n in ruled]
        most = max((len(code.centres) for code in codes), default=1)

        def table(rows: list[list[Any]], dtype: torch.dtype = torch.float64) -> Tensor:
            # Padding repeats the first choice, which then wins every tie.
            padded = [row + row[:1] * (most - len(row)) for row in rows]
            return torch.tensor(padded, dtype=dtype).view(len(rows), most)

        groups = [encoder.group_positions(place.group) for place in places]
        owner = torch.full((encoder.width,), len(ruled))
        numbering = torch.zeros(encoder.width, len(ruled))
        for number, members in enumerate(groups):
            owner[members] = number
            numbering[members, number] = torch.arange(float(len(members)))
        moving = [number for number, place in enumerate(places) if place.scalar is not None]
        # Without a scalar the choice is by nearness alone.
        deviations = table(
            [[s / SPREADS for s in c.spreads] or [1.0] * len(c.centres) for c in codes]
        )
        weights = table([c.weights if c.spreads else [1.0] * len(c.centres) for c in codes])
        scales = [encoder.fields[column].column.format.scale for column in ruled]
        buffers = {
            "scalar_of": torch.tensor([place.scalar or 0 for place in places], dtype=torch.int64),
            "moving": torch.tensor(moving, dtype=torch.int64),
            "targets": torch.tensor([places[n].scalar for n in moving], dtype=torch.int64),
            "choices": table([members or [0] for members in groups], torch.int64),
            "owner": owner,
            "numbering": numbering,
            "firsts": torch.arange(len(ruled)) * most,
            "centres": table([code.centres for code in codes]),
            "spreads": table([code.spreads or [0.0] * len(code.centres) for code in codes]),
            "deviations": deviations,
            "priors": (weights / deviations).log(),
            "rounding": torch.tensor([0.501 / scale if scale else 0.0 for scale in scales]),
            "layout": torch.tensor(
                [list(layer.columns).index(n) for n in names], dtype=torch.int64
            ),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer, persistent=False)
        self._most, self._same_layout = most, list(layer.columns) == names

    def forward(self, encoded: Tensor) -> Tensor:
        if not len(self.layout):
            return encoded
        device, encoded = encoded.device, encoded.to(self.centres.device)
        chosen = self._chosen(encoded)
        centres, spreads = self.centres.take(chosen), self.spreads.take(chosen)
        values = torch.addcmul(centres, spreads, encoded.index_select(1, self.scalar_of))
        corrected = self._correct(values)
        if self._most > 1:
            encoded, chosen = self._choose_again(
                encoded, values.detach(), corrected.detach(), chosen
            )
            centres, spreads = self.centres.take(chosen), self.spreads.take(chosen)
        return self._with_scalars(encoded, corrected, centres, spreads).to(device)

    def scalars(self, scalars: Tensor, real: Tensor) -> Tensor:
        """Correct scalars that stand in the modes and labels of `real`, and stay in them.

        This is what a reconstruction loss needs, where the real row's groups are the target.
        """
        if not len(self.moving):
            return scalars
        device = scalars.device
        scalars, real = scalars.to(self.centres.device), real.to(self.centres.device)
        chosen = (real @ self.numbering).long() + self.firsts
        centres, spreads = self.centres.take(chosen), self.spreads.take(chosen)
        values = torch.addcmul(centres, spreads, scalars.index_select(1, self.scalar_of))
        return self._with_scalars(scalars, self._correct(values), centres, spreads).to(device)

    def _chosen(self, encoded: Tensor) -> Tensor:
        """Each ruled cell's mode or label, as an index into the flattened tables."""
        if self._most == 1:
            return self.firsts.expand(len(encoded), -1)
        soft = encoded.detach().index_select(1, self.choices.view(-1))
        return soft.view(len(encoded), -1, self._most).argmax(2) + self.firsts

    def _with_scalars(
        self, encoded: Tensor, values: Tensor, centres: Tensor, spreads: Tensor
    ) -> Tensor:
        if len(self.moving) < len(self.layout):
            values, centres, spreads = (
                t.index_select(1, self.moving) for t in (values, centres, spreads)
            )
        return encoded.index_copy(1, self.targets, ((values - centres) / spreads).to(encoded.dtype))

    def _correct(self, values: Tensor) -> Tensor:
        if self._same_layout:
            return self.layer(values)  # type: ignore[no-any-return]
        wide = values.new_zeros((len(values), len(self.layer.columns)))
        return self.layer(wide.index_copy(1, self.layout, values)).index_select(1, self.layout)  # type: ignore[no-any-return]

    def _choose_again(
        self, encoded: Tensor, values: Tensor, corrected: Tensor, chosen: Tensor
    ) -> tuple[Tensor, Tensor]:
        """A moved value takes the mode that now fits it; its old one might not reach that far."""
        rows, columns = ((corrected - values).abs_() > self.rounding).nonzero(as_tuple=True)
        distances = corrected[rows, columns][:, None] - self.centres[columns]
        scores = self.priors[columns] - distances.div_(self.deviations[columns]).square_().div_(2)
        best = columns * self._most + scores.argmax(1)
        differs = best != chosen[rows, columns]
        rows, columns, best = rows[differs], columns[differs], best[differs]
        kept = encoded.new_ones((len(encoded), len(self.layout) + 1))
        kept[rows, columns] = 0
        encoded = encoded * kept.index_select(1, self.owner)
        encoded[rows, self.choices.take(best)] = 1
        return encoded, chosen.index_put((rows, columns), best)


def device_with_float64(wanted: str) -> str:
    try:
        torch.empty(0, dtype=torch.float64, device=wanted)
    except TypeError:  # as on Apple's MPS
        return "cpu"
    return wanted


def _positions(encoder: Encoder, plan: Plan) -> dict[str, int]:
    header = as_positions(encoder.columns, plan.order) if plan.positional else encoder.columns
    positions = match_header(plan.order, header)
    for step in plan.steps():
        field = encoder.fields[positions[step.column]]
        found = field.column.type
        in_seconds = step.column in plan.float64_only or found.kind == "duration"
        seconds = 1 if in_seconds else SECONDS_A_DAY
        # An undeclared column is a number to the layer, and a rule may have 20200131 for a date.
        is_unclear = not step.scale and field.column.reading.date_format in DIGIT_FORMATS.values()
        differs = found.is_temporal and (found.step != seconds or is_unclear)
        if differs or step.category != field.is_category:
            raise CdgmcError(
                f"the layer and the encoder have different types for column {step.column!r}; "
                "declare it in the rules, and pass the same rules to the encoder"
            )
    return positions

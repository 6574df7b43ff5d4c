"""Draw rows from the predictor, one column after another."""

import numpy as np
import torch
from torch import Tensor

from cdgmc.generators.models.autoregressive.encoder import TokenEncoder
from cdgmc.generators.models.autoregressive.predictor import Predictor, running_sums, token_weights
from cdgmc.generators.models.autoregressive.tokens import Tokens
from cdgmc.generators.training.network import Guide
from cdgmc.tables.fields import PRESENT, Values

_MATCHING_ROUNDS = 8
_LARGEST_FACTOR = 3.0  # a share that is further off is out of reach, as when rules forbid it


def draw(
    predictor: Predictor,
    encoder: TokenEncoder,
    count: int,
    random: torch.Generator,
    guide: Guide,
    *,
    match_shares: bool = False,
) -> tuple[Values, np.ndarray]:
    """Rows inside the guide's clauses, and the log of each one's importance weight.

    That is minus infinity for a row in which the rules and ranges left a cell no value.
    `match_shares` changes the predictor on the way, so that each token gets its real share.
    """
    device, columns = random.device, len(encoder.tokens)
    seed = torch.randint(2**62, (), generator=random, device=device).item()
    within_bins = np.random.default_rng(int(seed))
    steps = np.full((columns, count), np.nan)
    states, weights = np.zeros(steps.shape, np.uint8), torch.zeros(count, device=device)
    sums = torch.zeros(1, count, predictor.widths[0], device=device)
    scores = torch.zeros(1, count, 2 * columns, device=device)
    is_dead_end = np.zeros(count, bool)
    heads = {
        position: (head, row)
        for head in predictor.every_head
        for row, position in enumerate(head.members)
    }
    for position, tokens in enumerate(encoder.tokens):
        head, row = heads[position]
        this_column = slice(position, position + 1)
        trend = predictor.trend(scores, columns=this_column)
        distinct = slice(None if position else 1)  # before the first column all rows are alike
        hidden = predictor.hidden(sums[:, distinct], this_column)
        logits = head.logits(hidden, trend[:, distinct], slice(row, row + 1))[0]
        # Tokens first, so that each step runs along the rows. The floor keeps every token possible.
        chances = free = logits.t()[: tokens.count].softmax(0).clamp_(min=1e-18).expand(-1, count)
        allowed = base = tokens.feasible(steps)
        spans = np.broadcast_to([0.0, 1.0], (count, 2))
        if tokens.span_width:
            spans = tokens.spans(base, base, states)
            chances = _restricted(free, tokens, spans)
        if match_shares:
            factors = _factors_for(chances.new_tensor(tokens.shares), chances)
            head.shift(row, factors.log())
            chances = chances * factors[:, None]
        if guide.clauses.get(tokens.column) or tokens.column in guide.present:
            allowed = tokens.feasible(steps, guide.clauses.get(tokens.column))
            spans = tokens.spans(allowed, base, states, widen=True)
            guided = _restricted(free, tokens, spans)
            if tokens.column in guide.present:
                guided[tokens.count - len(tokens.gaps) :] = 0
            weights += (guided.sum(0) / chances.sum(0).clamp(min=1e-37)).log()
            chances = guided
        picked = _pick(chances, random).cpu().numpy()
        steps[tokens.column], states[tokens.column] = tokens.decode(
            picked, spans, allowed, base, within_bins
        )
        if tokens.clauses:
            is_dead_end |= tokens.has_no_value(base) & (states[tokens.column] == PRESENT)
        chosen, new = tokens.encode(steps, states[tokens.column], base)
        scores[0, :, 2 * position : 2 * position + 2] = torch.from_numpy(new).float().t()
        new_scores = scores[:, :, 2 * position : 2 * position + 2]
        sums += predictor.embed(torch.from_numpy(chosen).to(device)[None], new_scores, this_column)
    return encoder.table(steps, states), np.where(is_dead_end, -np.inf, weights.cpu().numpy())


def _factors_for(shares: Tensor, chances: Tensor) -> Tensor:
    """Iterative proportional fitting of (tokens, rows) chances to the tokens' shares."""
    factors = torch.ones_like(shares)
    chances = chances / chances.sum(0).clamp(min=1e-37)
    for _ in range(_MATCHING_ROUNDS):
        reached = chances @ (factors @ chances).clamp(min=1e-9).reciprocal() / chances.shape[1]
        factors = (shares / reached.clamp(min=1e-9)).clamp(1 / _LARGEST_FACTOR, _LARGEST_FACTOR)
    return factors


def _restricted(chances: Tensor, tokens: Tokens, spans: np.ndarray) -> Tensor:
    spans = spans[:1] if (spans == spans[0]).all() else spans
    # Narrow spans need float64, which some devices lack.
    return chances * token_weights(tokens, torch.from_numpy(spans)).float().to(chances.device)


def _pick(chances: Tensor, random: torch.Generator) -> Tensor:
    """Where the rules leave no token this picks the first, whose value is then moved inside."""
    totals = running_sums(chances)
    whole = totals[-1] + chances[-1]
    if not whole.sum().isfinite():
        raise FloatingPointError
    levels = whole * (1 - torch.rand(len(whole), generator=random, device=whole.device))
    return totals[1:].lt_(levels).sum(0).long()

"""Draw rows from the predictor, one column after another."""

import numpy as np
import torch
from torch import Tensor

from cdgmc.generators.autoregressive.encoder import TokenEncoder
from cdgmc.generators.autoregressive.predictor import Predictor, running_sums, token_weights
from cdgmc.generators.autoregressive.tokens import Tokens
from cdgmc.generators.network import Guide
from cdgmc.runtime.schema import Values


def draw(
    predictor: Predictor, encoder: TokenEncoder, count: int, random: torch.Generator, guide: Guide
) -> tuple[Values, np.ndarray]:
    """Rows inside the guide's clauses, and the log of each one's importance weight."""
    device, columns = random.device, len(encoder.tokens)
    seed = torch.randint(2**62, (), generator=random, device=device).item()
    within_bins = np.random.default_rng(int(seed))
    steps = np.full((columns, count), np.nan)
    states, weights = np.zeros(steps.shape, np.uint8), torch.zeros(count, device=device)
    sums = torch.zeros(1, count, predictor.widths[0], device=device)
    scores = torch.zeros(1, count, 2 * columns, device=device)
    heads = {
        at: (head, row) for head in predictor.every_head for row, at in enumerate(head.members)
    }
    for at, tokens in enumerate(encoder.tokens):
        (head, row), own = heads[at], slice(at, at + 1)
        trend = predictor.trend(scores, columns=own)
        distinct = slice(None if at else 1)  # before the first column all rows are alike
        hidden = predictor.hidden(sums[:, distinct], own)
        logits = head.logits(hidden, trend[:, distinct], slice(row, row + 1))[0]
        # Tokens first, so that each step runs along the rows. The floor keeps every token possible.
        chances = free = logits.t()[: tokens.count].softmax(0).clamp_(min=1e-18).expand(-1, count)
        allowed = base = tokens.feasible(steps)
        spans = np.broadcast_to([0.0, 1.0], (count, 2))
        if tokens.clauses:
            spans = tokens.spans(base, base)
            chances = _restricted(free, tokens, spans)
        if guide.get(tokens.column):
            allowed = tokens.feasible(steps, tokens.clauses + guide[tokens.column])
            spans = tokens.spans(allowed, base, widen=True)
            guided = _restricted(free, tokens, spans)
            weights += (guided.sum(0) / chances.sum(0).clamp(min=1e-37)).log()
            chances = guided
        picked = _pick(chances, random).cpu().numpy()
        steps[tokens.column], states[tokens.column] = tokens.decode(
            picked, spans, allowed, base, within_bins
        )
        chosen, new = tokens.encode(steps, states[tokens.column], base)
        scores[0, :, 2 * at : 2 * at + 2] = torch.from_numpy(new).t()
        own_scores = scores[:, :, 2 * at : 2 * at + 2]
        sums += predictor.embed(torch.from_numpy(chosen).to(device)[None], own_scores, own)
    return encoder.table(steps, states), weights.cpu().numpy()


def _restricted(chances: Tensor, tokens: Tokens, spans: np.ndarray) -> Tensor:
    spans = spans[:1] if (spans == spans[0]).all() else spans
    return chances * token_weights(tokens, torch.from_numpy(spans).to(chances.device)).to(chances)


def _pick(chances: Tensor, random: torch.Generator) -> Tensor:
    """Where the rules leave no token this picks the first, whose value is then moved inside."""
    totals = running_sums(chances)
    if not (whole := totals[-1] + chances[-1]).sum().isfinite():
        raise FloatingPointError
    levels = whole * (1 - torch.rand(len(whole), generator=random, device=whole.device))
    return totals[1:].lt_(levels).sum(0).long()

"""Columns that are a sum of others, with small or round coefficients.

Forward selection finds the terms, a fit by least absolute error their coefficients, and the
rounded ones are then tried on every row.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from cdgmc.mining.candidates import NEARLY, Candidate, Variable, sample_of, spell
from cdgmc.tables.fields import FEWEST_ROWS

_MOST_TERMS = 24
_ROUND = (2.54, 365, 1024, 1440, 86_400, 604_800)  # besides those of two significant digits
_DURATIONS = {1: "second", 60: "minute", 3600: "hour", 86_400: "day", 604_800: "week"}

Terms = Mapping[Variable, float]


def equalities(variables: Sequence[Variable]) -> Iterator[Candidate]:
    numbers = [part for part in variables if part.kind != "category" and len(part.levels) > 1]
    if len(numbers) < 2:
        return
    sample = sample_of(numbers, 4000)
    best: dict[frozenset[Variable], tuple[object, Candidate]] = {}  # with its rank
    known = np.ma.masked_invalid(sample)
    centred = (known - known.mean(1)[:, None]).filled(0)
    scaled = centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(min=1e-300)
    correlations = scaled @ scaled.T
    for target, total in enumerate(numbers):
        for terms in _proposals(numbers, sample, correlations, target):
            if terms and all(terms.values()) and (found := _tried(total, terms)):
                # Of the ways to write one relation: exact, with whole and added terms. A rounded
                # one is written for its smallest column, which is the one that was rounded.
                fractions = sum(c % 1 > 0 for c in terms.values())
                flaw = np.ptp(total.levels) if " within " in found.text else fractions
                rank = found.violations, flaw, sum(c < 0 for c in terms.values()), -target
                key = frozenset([total, *terms])
                best[key] = min(best.get(key, (rank, found)), (rank, found))
    for key in sorted(best, key=lambda key: (" within " in best[key][1].text, len(key))):
        yield best[key][1]


def _proposals(
    numbers: Sequence[Variable], sample: np.ndarray, correlations: np.ndarray, target: int
) -> Iterator[Terms]:
    # A rate of one column would be hidden by an exact sum that both are in, and vice versa.
    correlated = np.flatnonzero(np.abs(correlations[target]) > 0.999)[:6].tolist()
    alike = [n for n in correlated if n != target]
    selected = _forward_selection(correlations, target)
    more = [n for n in alike if n not in selected]
    for chosen in (selected, selected + more if more else [], *([n] for n in alike)):
        while chosen and np.isfinite(sample[[target, *chosen]]).all(0).sum() < 14 + 2 * len(chosen):
            chosen.pop()
        if chosen:
            parts = [numbers[n] for n in chosen]
            terms = _coefficients(numbers[target], parts, sample[[target, *chosen]])
            yield terms
            # A term that only stands in for exceptions would spoil a plain sum.
            yield {part: c for part, c in terms.items() if c == 1}


def _forward_selection(correlations: np.ndarray, target: int) -> list[int]:
    """Columns that together explain most of the target, or none."""
    left, shared = correlations.diagonal().copy(), correlations[target].copy()
    chosen, basis = list[int](), np.empty((0, len(left)))
    while len(chosen) < _MOST_TERMS and left[target] > 1e-13:
        gains = np.where(left > 1e-13, shared**2 / left.clip(min=1e-13), 0)
        gains[target] = 0
        best = int(gains.argmax())
        if gains[best] < 0.003 * left[target]:
            break
        new = (correlations[best] - basis[:, best] @ basis) / left[best] ** 0.5
        left, shared, basis = left - new**2, shared - new[target] * new, np.vstack([basis, new])
        chosen.append(best)
    return chosen if left[target] < 0.5 else []


def _coefficients(total: Variable, parts: Sequence[Variable], sample: np.ndarray) -> Terms:
    """With 0 for one that is not round."""
    sample = sample[:, np.isfinite(sample).all(0)]
    sample = sample - np.median(sample, 1, keepdims=True)
    sizes = sample.std(1).clip(min=1e-300)
    wanted, *columns = sample / sizes[:, None]
    design, weights = np.c_[np.transpose(columns), np.ones(len(wanted))], np.ones(len(wanted))
    for _ in range(25):
        fit = np.linalg.lstsq(design * weights[:, None], wanted * weights)[0]
        errors = np.abs(design @ fit - wanted)
        if errors.max() < 1e-11:
            break
        weights = errors.clip(min=1e-11) ** -0.5
    # A term that moves the total by less than the usual error is noise.
    least = max(2 * np.median(errors), 1e-8, total.step / 4 / sizes[0])
    terms = {}
    for part, value, size, column in zip(parts, fit, sizes[1:], columns, strict=False):
        if abs(value) * np.ptp(column) > least:
            rounded = _rounded(value * sizes[0] / size)
            is_chance = rounded and rounded % 1 and len(part.levels) < 6  # a line fits any two
            terms[part] = 0.0 if is_chance else rounded or 0.0
    return terms


def _rounded(value: float) -> float | None:
    options = [float(f"{value:.2g}"), *(np.sign(value) * number for number in _ROUND)]
    nearest = min(options, key=lambda number: abs(number - value))
    return float(nearest) if abs(nearest - value) <= 0.01 * abs(value) else None


def _tried(total: Variable, terms: Terms) -> Candidate | None:
    dates = [c for part, c in terms.items() if part.kind == "time"]
    if total.type.is_temporal:
        # A date is another date plus durations, and a number among those needs a unit.
        units = ((1,) if part.type.is_temporal else _DURATIONS for part in terms)
        has_units = all(abs(c) in unit for c, unit in zip(terms.values(), units, strict=True))
        if (
            dates != ([1] if total.kind == "time" else [])
            or not has_units
            or any(map(total.clashes_with, terms))
        ):
            return None
    elif any(part.type.is_temporal for part in terms):
        return None
    rest = total.values - sum(c * part.values for part, c in terms.items())
    applies = np.isfinite(rest)
    rest, totals = rest[applies], total.values[applies]
    unusual = totals != total.levels[total.counts.argmax()]  # a rare flag nearly equals anything
    every_term = {**terms, total: 1}.items()
    noise = 1e-13 * sum(abs(c) * np.abs(part.levels).max() for part, c in every_term)
    rounding = sum(abs(c) * part.step for part, c in every_term) / 2 or 1e-5 * totals.std()
    middle = float(np.median(rest))
    negligible = noise + rounding if np.ptp(rest) > noise else noise
    constant = 0.0 if abs(middle) <= negligible else _rounded(middle)
    if total.type.is_temporal:
        constant = middle if middle % 60 == 0 else None
    if constant is None or unusual.sum() < FEWEST_ROWS:
        return None
    rest = rest - constant
    sides, errors = _sides(total, terms, constant), np.abs(rest)
    is_real = not all(part.step for part in (total, *terms))
    allowed = min(NEARLY * len(rest), unusual.sum() / 10)
    wrong = int((errors > noise).sum())
    if wrong <= allowed and not (is_real and errors.any()):
        return Candidate(" == ".join(sides), wrong, len(rest))
    small = errors <= max(noise, min(rounding * 1.001, 0.02 * totals.std()))
    if (~small).sum() <= allowed and not total.type.is_temporal:
        within = _round_up(max(errors[small].max(), noise))
        return Candidate(
            f"{' == '.join(sides)} within {spell(within)}", int((~small).sum()), len(rest)
        )
    # A sum that is often met exactly, and only ever missed on one side.
    if (errors[unusual] <= noise).mean() > 0.3 and len(terms) > 1 and not constant:
        wrong, sign = min((int((rest < -noise).sum()), ">="), (int((rest > noise).sum()), "<="))
        if set(terms.values()) == {1} and wrong <= allowed:
            return Candidate(f" {sign} ".join(sides), wrong, len(rest))
    return None


def _duration(seconds: float) -> str:
    unit = next(unit for unit in (86_400, 3600, 60) if seconds % unit == 0)
    return f"{spell(seconds / unit)} {_DURATIONS[unit]}s"


def _round_up(error: float) -> float:
    unit = 10 ** np.floor(np.log10(error))
    return float(next(unit * n for n in (1, 2, 5, 10, 20) if unit * n >= error * (1 - 1e-6)))


def _sides(total: Variable, terms: Terms, constant: float) -> tuple[str, str]:
    def term(part: Variable, size: float) -> str:
        if total.type.is_temporal and not part.type.is_temporal:
            return f"{part.name} * 1 {_DURATIONS[int(size)]}"
        return part.name if size == 1 else f"{spell(size)} * {part.name}"

    terms = {**terms, total: -1}
    ordered = sorted(terms, key=lambda part: (part.kind != "time", part.position))
    left, right = ([term(p, abs(terms[p])) for p in ordered if terms[p] * s > 0] for s in (-1, 1))
    if constant:
        side = right if constant > 0 else left
        side.append(_duration(abs(constant)) if total.type.is_temporal else spell(abs(constant)))
    return " + ".join(left), " + ".join(right) or "0"

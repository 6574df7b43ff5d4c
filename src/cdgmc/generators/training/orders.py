"""Orders in which a generator's layer trusts the ruled columns (Stoian et al., appendix C.3)."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from cdgmc.errors import CdgmcError
from cdgmc.extras import needs_extra
from cdgmc.grammar.source import with_suggestion
from cdgmc.tables.fields import PRESENT, Values

ORDERS = ("auto", "given", "random", "corr", "kde", "wasserstein", "causal")
Order = str | Sequence[str] | Mapping[str, Iterable[str]]  # a name, columns, or each one's causes

_SAMPLE = 2000


def choose_order(
    order: Order,
    ruled: Mapping[str, int],
    columns: Sequence[str],
    real: Values,
    pilot: Callable[[int], Values],
    seed: int,
) -> list[str]:
    """The ruled columns, most trusted first. `pilot` trains a model without rules and samples."""
    random = np.random.default_rng(seed)
    if not isinstance(order, str):
        return _users_order(order, ruled, columns)
    if order == "auto" or not ruled:
        return []
    positions = np.array(list(ruled.values()))
    real = real.take(random.permutation(real.rows)[:_SAMPLE])
    if order in ("given", "random"):
        scores = positions if order == "given" else random.permutation(len(positions))
    elif order == "causal":
        scores = _causal_depths(_standardised(real, real)[positions], random)
    else:
        score = {"corr": _correlation, "kde": _kde, "wasserstein": _wasserstein}[order]
        scores = score(_standardised(real, real), _standardised(pilot(real.rows), real))[positions]
    return [name for _, name in sorted(zip(scores.tolist(), ruled, strict=True))]


def _users_order(
    order: Sequence[str] | Mapping[str, Iterable[str]],
    ruled: Mapping[str, int],
    columns: Sequence[str],
) -> list[str]:
    import networkx

    causes = (
        {name: list(listed) for name, listed in order.items()} if isinstance(order, Mapping) else {}
    )
    names = [*order, *(cause for listed in causes.values() for cause in listed)]
    for name in names:
        if name not in ruled and name not in columns:
            raise CdgmcError(with_suggestion(f"the order names no column {name!r}", name, columns))
    if causes:
        graph = networkx.DiGraph(causes).reverse()
        if not networkx.is_directed_acyclic_graph(graph):
            raise CdgmcError("the causal graph has a cycle")
        names = list(networkx.lexicographical_topological_sort(graph))
    in_rules = {columns[position]: name for name, position in ruled.items()}
    in_rules |= {name: name for name in ruled}
    return [in_rules[name] for name in names if name in in_rules]


def _standardised(table: Values, real: Values) -> np.ndarray:
    """By the real columns' means and deviations, with missing cells at the mean."""
    known = np.ma.masked_array(real.values, real.states != PRESENT)
    mean, deviation = (np.ma.filled(moment, 0)[:, None] for moment in (known.mean(1), known.std(1)))
    scaled = (table.values - mean) / np.where(deviation > 0, deviation, 1)
    return np.where(table.states == PRESENT, scaled, 0)


def _correlation(real: np.ndarray, fake: np.ndarray) -> np.ndarray:
    def totals(values: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore", divide="ignore"):
            matrix = np.nan_to_num(np.atleast_2d(np.corrcoef(values)))
        return np.asarray(matrix.sum(1) - matrix.diagonal())

    return np.asarray(np.abs(totals(real) - totals(fake)))


def _wasserstein(real: np.ndarray, fake: np.ndarray) -> np.ndarray:
    # For samples of one size, it is the mean distance between them in sorted order.
    return np.asarray(np.abs(np.sort(real) - np.sort(fake)).mean(1))


def _kde(real: np.ndarray, fake: np.ndarray) -> np.ndarray:
    """The divergence of each column's marginal, with rows weighted by the real data's density."""
    from scipy.special import softmax
    from scipy.stats import entropy
    from sklearn.neighbors import KernelDensity

    density = KernelDensity(bandwidth=max(1.0, len(real) ** 0.5 / 2)).fit(real.T)
    weights = [softmax(density.score_samples(table.T)) for table in (real, fake)]

    def divergence(*columns: np.ndarray) -> float:
        # Real values rarely repeat, so they are counted in bins of equal real mass.
        edges = np.unique(np.quantile(columns[0], np.linspace(0, 1, 21)))
        masses = (
            np.bincount(np.digitize(column, edges), weight, len(edges) + 1) + 1e-9
            for column, weight in zip(columns, weights, strict=True)
        )
        return float(entropy(*masses))

    return np.array(list(map(divergence, real, fake)))


def _causal_depths(values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """How many ancestors each column has in the graph that the PC algorithm finds."""
    import networkx

    with needs_extra("causal"):
        from causallearn.search.ConstraintBased.PC import pc

    if values.shape[1] < len(values) + 5:
        raise CdgmcError("a causal order needs more rows than ruled columns")
    # An exact equality or a constant would make the independence tests singular.
    jittered = values.T + random.normal(0, 0.01, values.T.shape)
    marks = pc(jittered, show_progress=False, max_k=2).G.graph
    graph = networkx.DiGraph((marks == -1) & (marks.T == 1))
    return np.array([len(networkx.ancestors(graph, node)) for node in range(len(values))])

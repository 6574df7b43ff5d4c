"""Forget the labels that only a few rows have, so that not even the model file holds them."""

from dataclasses import replace
from itertools import compress

import numpy as np
import pyarrow as pa

from cdgmc.compiler.types import labels_in_rules
from cdgmc.generators.autoregressive.marginal import fewest_rows
from cdgmc.grammar.document import Document
from cdgmc.runtime.columns.inference import locate
from cdgmc.runtime.fields import MISSING, PRESENT, Field
from cdgmc.runtime.schema import Values


def without_rare_labels(
    fields: list[Field], table: Values, document: Document, seed: int
) -> tuple[list[Field], Values]:
    """Their rows get the label of another row, in place. Labels that the rules name stay.

    A column that only a few rows have at all becomes always missing.
    """
    names = {at: name for name, at in locate(document, [str(f.name) for f in fields]).items()}
    random, named, kept = np.random.default_rng(seed), labels_in_rules(document), []
    for at, (field, codes, states) in enumerate(zip(fields, *table, strict=True)):
        labels, present = field.column.type.labels, states == PRESENT
        own = codes[present].astype(int) if labels else np.zeros(present.sum(), int)
        is_common = np.bincount(own, minlength=len(labels)) >= fewest_rows(len(own))
        if not is_common.any() and (states == MISSING).any() and not (labels and at in names):
            states[present] = MISSING
            if labels:
                field = replace(_with_labels(field, ()), template=pa.nulls(1, field.template.type))
        elif labels and is_common.any() and names.get(at) not in document.types:
            is_kept = is_common | np.isin(labels, named.get(names.get(at, ""), []))
            own = np.where(is_kept[own], own, random.choice(own[is_common[own]], len(own)))
            codes[present] = (np.cumsum(is_kept) - 1)[own]
            field = _with_labels(field, tuple(compress(labels, is_kept)))
        kept.append(field)
    return kept, table


def _with_labels(field: Field, labels: tuple[str, ...]) -> Field:
    return replace(
        field, column=field.column._replace(type=field.column.type._replace(labels=labels))
    )

"""Check what users pass to a generator."""

import secrets
from numbers import Integral, Real
from typing import Any

import torch

from cdgmc.errors import CdgmcError
from cdgmc.generators.enforcement import INVALID_ROW_CHOICES
from cdgmc.generators.orders import ORDERS
from cdgmc.grammar.document import Document
from cdgmc.rules import Rules, compile

_CHOICES = {"constrain": ("train", "sample", "off"), "invalid_rows": (None, *INVALID_ROW_CHOICES)}


def validate(model: Any) -> None:
    """Report every bad setting at once. A setting must be of the same kind as its default."""
    problems = []
    for name, value in model.get_params(False).items():
        default = getattr(type(model), name)
        choices = ORDERS if name == "order" and isinstance(value, str) else _CHOICES.get(name)
        if choices and value not in choices:
            problems.append(f"{name} must be one of {', '.join(map(str, choices))}")
        elif type(default) is tuple and not isinstance(value, tuple | list):
            problems.append(f"{name} is the layers' widths, such as {default}")
        elif type(default) in (int, tuple):
            sizes = value if type(default) is tuple else [value]

            least = 2 if name == "batch_size" else 1
            if not sizes or not all(isinstance(n, Integral) and int(n) >= least for n in sizes):
                problems.append(f"{name} must be whole and at least {least}")
        elif type(default) is float and not (isinstance(value, Real) and float(value) >= 0):
            problems.append(f"{name} must be a number of at least 0")
    try:
        torch.empty(0, device=model.device)
    except (RuntimeError, AssertionError):
        problems.append(f"the device {model.device!r} is not available")
    if problems:
        raise CdgmcError("; ".join(problems))


def document_of(rules: Rules | str | None) -> Document | None:
    if isinstance(rules, str):
        return compile(rules).document
    if rules is not None and not isinstance(rules, Rules):
        raise CdgmcError("`rules` is rule text, or the result of cdgmc.compile or compile_file")
    return rules.document if rules else None


def seed_of(random_state: int | None) -> int:
    if random_state is None:
        return secrets.randbits(63)
    if not isinstance(random_state, Integral) or not 0 <= random_state < 2**63:
        raise CdgmcError(f"a seed is a whole number from 0 to 2^63 - 1, not {random_state!r}")
    return int(random_state)

"""Check what users pass to a generator."""

import re
import secrets
from collections.abc import Iterator
from dataclasses import fields
from numbers import Integral, Real
from typing import Any

import torch

from cdgmc.errors import CdgmcError
from cdgmc.generators.enforcement import INVALID_ROW_CHOICES
from cdgmc.generators.training.orders import ORDERS

_LIMITS = {"epsilon": 1e6, "delta": 1, "noise_multiplier": 1e6, "max_grad_norm": 1e6}
_CHOICES = {"constrain": ("train", "sample", "off"), "invalid_rows": (None, *INVALID_ROW_CHOICES)}


def validate(model: Any) -> None:
    """Report every bad setting at once."""
    problems = []
    for name, value in model.get_params(False).items():
        is_default = value is getattr(type(model), name)
        if not is_default and (wanted := _wanted(type(model), name, value)):
            problems.append(f"{name} must be {wanted}")
    try:
        torch.empty(0, device=model.device)
    except (RuntimeError, AssertionError, TypeError):
        problems.append(f"the device {model.device!r} is not available")
    problems = problems or list(_privacy_problems(model))
    if problems:
        raise CdgmcError("; ".join(problems))


def _wanted(kind: type, name: str, value: Any) -> str | None:
    """What the setting must be, if it is not that."""
    annotation = str(next(setting.type for setting in fields(kind) if setting.name == name))
    choices = ORDERS if name == "order" and isinstance(value, str) else _CHOICES.get(name)
    if choices:
        return None if value in choices else f"one of {', '.join(map(str, choices))}"
    if name == "hidden":
        is_list = isinstance(value, tuple | list) and value
        return None if is_list and all(map(_is_count, value)) else "the layers' widths, as (64, 64)"
    if name in _LIMITS:
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        fits = is_number and 0 < float(value) < _LIMITS[name]
        return None if fits else f"a number above 0 and under {_LIMITS[name]:,.0f}"
    if re.match(r"(<class ')?int", annotation) and name != "random_state":
        least = 2 if name == "batch_size" else 1
        return None if _is_count(value, least) else f"whole and at least {least}"
    if re.match(r"(<class ')?float", annotation):
        return None if isinstance(value, Real) and float(value) >= 0 else "a number of at least 0"
    return None


def _is_count(value: Any, least: int = 1) -> bool:
    return isinstance(value, Integral) and int(value) >= least


def _privacy_problems(model: Any) -> Iterator[str]:
    if not model.is_private:
        if model.delta is not None or model.max_grad_norm != 1:
            yield "delta and max_grad_norm need epsilon or noise_multiplier"
        return
    if not model._can_be_private:
        yield f"{type(model).__name__} cannot be private; use autoregressive or dpctgan"
    if model.epsilon and model.noise_multiplier:
        yield "give either epsilon or noise_multiplier, as each decides the other"
    if model.order in ("corr", "kde", "wasserstein", "causal"):
        yield f"the order {model.order} is learned from the rows, so a private fit cannot use it"
    if model.min_count is not None:
        yield "a private fit takes its thresholds from epsilon and delta, and not from min_count"
    if model.invalid_rows == "error":
        yield "a private fit cannot tell whether rows break a rule; use `cdgmc check` for that"


def seed_of(random_state: int | None) -> int:
    if random_state is None:
        return secrets.randbits(63)
    if not isinstance(random_state, Integral) or not 0 <= random_state < 2**63:
        raise CdgmcError(f"a seed is a whole number from 0 to 2^63 - 1, not {random_state!r}")
    return int(random_state)

"""A study file, checked and expanded into its fits."""

import json
import tomllib
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from cdgmc.errors import CdgmcError
from cdgmc.files import StrPath
from cdgmc.generators import MODELS
from cdgmc.generators.settings import validate
from cdgmc.generators.training.orders import ORDERS
from cdgmc.grammar.source import with_suggestion
from cdgmc.tables.options import ReadOptions

MODES = ("off", "sample", "train")
MOST_FITS = 100_000

# With their defaults. The top of the file sets them for all tables, and a table for itself.
_SHARED: dict[str, Any] = {
    "models": ["autoregressive"],
    "modes": ["train"],
    "orders": ["auto"],
    "seeds": [0],
    "holdout": 0.2,
    "protocol": "quick",
    "drop_duplicates": False,
    "settings": {},
}
_TABLE_ONLY: dict[str, Any] = {"drop": [], "column_types": {}}
_TABLE_ONLY |= dict.fromkeys(("data", "rules", "target", "task"), "")
_TABLE_ONLY |= dict.fromkeys(ReadOptions.__annotations__, "")
_CHOICES = {"models": MODELS, "modes": MODES, "orders": ORDERS}
_SET_BY_THE_STUDY = {"rules", "constrain", "order", "random_state", "progress", "column_types"}


class Fit(NamedTuple):
    """One trained model, and the modes that are sampled from it."""

    model: str
    settings: dict[str, Any]
    order: str
    seed: int
    modes: list[str]


class Entry(NamedTuple):
    """One table of the study."""

    name: str
    keys: dict[str, Any]
    fits: list[Fit]


def read_design(path: StrPath) -> list[Entry]:
    try:
        content = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except OSError as error:
        raise CdgmcError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise CdgmcError(f"{path} is not TOML in UTF-8: {error}") from None
    _check(content, _SHARED | {"tables": {}}, "the study")
    if not (tables := content.pop("tables", None)):
        raise CdgmcError(f"{path} has no table; add [tables.NAME] with its `data`")
    entries = []
    for name, section in tables.items():
        _check(section, _SHARED | _TABLE_ONLY, f"table {name!r}")
        keys = _SHARED | _TABLE_ONLY | content | section
        if not keys["data"]:
            raise CdgmcError(f"table {name!r} needs `data`")
        if not 0 < keys["holdout"] < 1:
            raise CdgmcError("the holdout is a share between 0 and 1")
        if keys["protocol"] not in ("quick", "full"):
            raise CdgmcError("the protocol is quick or full")
        layers = [content.get("settings", {}), section.get("settings", {})]
        entries.append(Entry(name, keys, list(_fits(keys, layers))))
    return entries


def _check(given: Any, known: Mapping[str, Any], where: str) -> None:
    if not isinstance(given, dict):
        raise CdgmcError(f"{where} must be a section of its own, as [tables.NAME]")
    for key, value in given.items():
        if key in _TABLE_ONLY and key not in known:
            raise CdgmcError(f"`{key}` belongs in a table's section, [tables.NAME]")
        if key not in known:
            raise CdgmcError(with_suggestion(f"{where} has an unknown key {key!r}", key, known))
        if type(value) is not type(known[key]) or (known[key] and value == []):
            example = json.dumps("text" if known[key] == "" else known[key])
            raise CdgmcError(f"in {where}, `{key}` must be written like {example}")
        for item in value if isinstance(value, list) else ():
            if key == "seeds" and not (type(item) is int and 0 <= item < 2**31):
                raise CdgmcError(f"in {where}, a seed is a whole number from 0 to 2^31 - 1")
            if key in _CHOICES and item not in list(_CHOICES[key]):
                raise CdgmcError(f"in {where}, {key} are among {', '.join(_CHOICES[key])}")


def _fits(keys: Mapping[str, Any], layers: list[dict[str, Any]]) -> Iterator[Fit]:
    # Without an order to choose, `sample` corrects the very rows of the `off` model.
    shared: dict[tuple[str, bool], list[str]] = {}
    for mode, order in product(MODES, keys["orders"]):
        if mode in keys["modes"]:
            group = shared.setdefault(("auto" if mode == "off" else order, mode == "train"), [])
            if mode not in group:
                group.append(mode)
    count = 0
    for seed, model in product(dict.fromkeys(keys["seeds"]), dict.fromkeys(keys["models"])):
        for settings in _grid(model, layers):
            for (order, _), modes in shared.items():
                count += 1
                if count > MOST_FITS:
                    raise CdgmcError(f"a table has more than {MOST_FITS:,} fits")
                yield Fit(model, settings, order, seed, modes)


def _grid(model: str, layers: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """A plain setting is for every model that has it, and a section for the model that it names."""
    has = {name: kind().get_params().keys() - _SET_BY_THE_STUDY for name, kind in MODELS.items()}
    every, chosen = set().union(*has.values()), dict[str, Any]()
    for layer in layers:
        for key, value in layer.items():
            is_section = key in MODELS and isinstance(value, dict)
            known = has[key] if is_section else every
            for name in value if is_section else [key]:
                if name not in known:
                    unknown = f"{key if is_section else 'a study'} has no setting {name!r}"
                    raise CdgmcError(
                        with_suggestion(unknown, name, [*known, *MODELS.keys() - {name}])
                    )
        chosen |= {key: value for key, value in layer.items() if key in has[model]}
        chosen |= layer.get(model, {})
    for values in product(*(_alternatives(name, value) for name, value in chosen.items())):
        settings = dict(zip(chosen, values, strict=True))
        validate(MODELS[model](**settings))
        yield settings


def _alternatives(name: str, value: Any) -> list[Any]:
    is_grid = isinstance(value, list) and value and (name != "hidden" or isinstance(value[0], list))
    return list(value) if is_grid else [value]

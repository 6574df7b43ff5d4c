"""What all generators share: fitting under rules, sampling and saving."""

import copy
import hashlib
import json
import os
import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import starmap
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, Unpack

import pandas as pd
import torch
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError

from cdgmc.errors import CdgmcError, CdgmcWarning, DataError
from cdgmc.extras import needs_extra
from cdgmc.files import StrPath, refuse_overwriting, replacing
from cdgmc.generators.encoding.encoder import Encoder, Rows
from cdgmc.generators.encoding.protection import default_min_count, protect
from cdgmc.generators.encoding.simplifying import as_points, simplify
from cdgmc.generators.enforcement import Enforcement
from cdgmc.generators.reading_summary import summary, types_read
from cdgmc.generators.sampling import ROWS_A_PART, Sampler
from cdgmc.generators.settings import seed_of, validate
from cdgmc.generators.storage import SavedModel, write_file
from cdgmc.generators.training.constrain import Constrain, device_with_float64
from cdgmc.generators.training.loop import Checkpoint, Epoch, steps_an_epoch, train
from cdgmc.generators.training.network import Network, Session
from cdgmc.generators.training.orders import Order, choose_order
from cdgmc.grammar.document import Document, parse_document
from cdgmc.rules import Rules, document_of
from cdgmc.runtime.layer import FusedLayer
from cdgmc.tables.fields import Field, Values
from cdgmc.tables.formats.memory import in_memory
from cdgmc.tables.header import locate, match_header
from cdgmc.tables.identity.marking import refuse_personal, warn_of_identifiers
from cdgmc.tables.loading import read_table, without_identifiers
from cdgmc.tables.opening import kind_of, open_table
from cdgmc.tables.options import Options, ReadOptions
from cdgmc.tables.writing import write_table

if TYPE_CHECKING:
    from cdgmc.generators.private.fitting import PrivateFit


class NotFitted(CdgmcError, NotFittedError):  # type: ignore[misc]
    pass


@dataclass(kw_only=True, eq=False, repr=False)
class Generator(BaseEstimator, ABC):  # type: ignore[misc]
    """A scikit-learn estimator that learns a table and samples new rows. See docs/generators.md."""

    rules: Rules | str | None = None
    constrain: str = "train"
    order: Order = "auto"
    invalid_rows: str | None = None
    column_types: Mapping[str, str] | None = None
    min_count: int | None = None
    epochs: int = 300
    batch_size: int = 500
    learning_rate: float = 2e-4
    modes: int = 1
    epsilon: float | None = None
    delta: float | None = None
    noise_multiplier: float | None = None
    max_grad_norm: float = 1.0
    random_state: int | None = None
    device: str = "cpu"
    progress: bool | None = None

    _encoder_type: ClassVar[type[Encoder]] = Encoder
    _can_be_private: ClassVar[bool] = False

    @property
    def is_private(self) -> bool:
        return self.epsilon is not None or self.noise_multiplier is not None

    @property
    def column_types_(self) -> dict[str, str]:
        """How the fit read each column."""
        return types_read(self.encoder_.fields)

    def _automatic(self, rows: int) -> dict[str, Any]:
        """Values for the settings that are None."""
        return {}

    @abstractmethod
    def _build(self, encoder: Encoder) -> Network: ...

    def _encode_under(
        self, encoder: Encoder, table: Values, rules: Enforcement | None, min_count: int
    ) -> tuple[Encoder, Constrain | None]:
        """The encoder to train with, and the layer to put into the training."""
        if rules is None:
            return encoder, None
        plan = rules.plan()
        layer = FusedLayer(plan, plan.order)
        return encoder, Constrain(encoder, layer, rules.positions).to(
            device_with_float64(self.device)
        )

    def fit(
        self,
        data: Any,
        y: None = None,
        *,
        callback: Callable[[Epoch], object] | None = None,
        checkpoint: StrPath | None = None,
        **options: Unpack[ReadOptions],
    ) -> Self:
        """Learn a frame or a file. A `checkpoint` file is written as it goes, and resumed."""
        validate(self)
        if callback is not None and not callable(callback):
            raise CdgmcError("`callback` is a function that takes an Epoch")
        self.__dict__.pop("network_", None)
        self.sources_ = [Path(data).resolve()] if isinstance(data, str | os.PathLike) else []
        self.source_name_ = self.sources_[0].name if self.sources_ else None
        document = without_identifiers(document_of(self.rules), self.column_types)
        if checkpoint and self.is_private:
            raise CdgmcError("a private fit has no checkpoints: they would give its noise away")
        fields, table, private = self._read(data, document, options)
        refuse_personal(fields)
        state = Checkpoint(checkpoint, self._fingerprint(document, table)) if checkpoint else None
        saved = state.saved if state else {}
        seed = saved.setdefault("seed", seed_of(self.random_state))
        self.document_, self.order_ = document, document.trusted_first()
        has_rules = self.constrain != "off" and bool(document.statements)
        note_on_invalid_rows = None
        if has_rules:
            written = Enforcement([document], fields, self.order_)
            written.plan()  # rules that are too large are refused now, and not after the training
            if private:
                private.clean(written, self.invalid_rows)
            else:
                table, note_on_invalid_rows = written.clean(table, self.invalid_rows)
        self.min_count_ = self.min_count or default_min_count(table.rows)
        fields_as_read = fields
        if not private:  # its table is made up
            header = [str(field.name) for field in fields]
            fields, table = simplify(
                fields,
                table,
                document=document,
                keeps_rules=has_rules,
                typed=match_header(map(str, self.column_types or ()), header).values(),
                min_count=self.min_count_,
                seed=seed,
            )
            fields = protect(fields, table, document, self.min_count_, seed)
        # Only now, so that `protect` is the first to speak if an outcome vanishes.
        warn_of_identifiers(fields_as_read)
        if note_on_invalid_rows:
            warnings.warn(note_on_invalid_rows, CdgmcWarning, stacklevel=2)
        if self.progress:
            print(summary(fields), file=sys.stderr)
        rules = None
        if has_rules:
            if "order" not in saved:
                saved["order"] = self._order(fields, table, seed)
            self.order_ = saved["order"]
            rules = Enforcement([document], as_points(fields), self.order_)
        try:
            self._train(fields, table, rules, seed, callback, state, private)
        except BaseException:
            self.__dict__.pop("network_", None)  # a fit that failed leaves no model
            raise
        return self

    def sample(
        self,
        n: int,
        *,
        random_state: int | None = None,
        where: str | None = None,
        rules: Rules | str | None = None,
    ) -> Any:
        """Exactly `n` rows that meet `where` and obey the model's rules and these further ones."""
        sampler = self._sampler(n, random_state, where, rules)
        return sampler.writer.joined(list(starmap(sampler.writer.like_the_input, sampler.parts(n))))

    def sample_parts(self, n: int, **options: Any) -> Iterator[Any]:
        """The rows of `sample`, a part at a time."""
        sampler = self._sampler(n, **options)
        return starmap(sampler.writer.like_the_input, sampler.parts(n))

    def sample_to(self, path: StrPath, n: int, *, force: bool = False, **options: Any) -> None:
        """Stream the rows of `sample` to a file, in the training table's formats.

        A file with the training table's name is replaced only with `force`.
        """
        kind, sampler = kind_of(path), self._sampler(n, **options)
        if not force:
            self._refuse_overwriting_the_table(Path(path).resolve())
        writer = sampler.writer
        batches = starmap(
            writer.stored if kind in ("csv", "tsv") else writer.typed, sampler.parts(n)
        )
        with replacing(path) as partial:
            write_table(partial, kind, writer.names, batches, self.separator_, self.codec_)

    def sample_dask(self, n: int, **options: Any) -> Any:
        """The rows of `sample` as a lazy Dask frame, whose partitions any worker can draw."""
        with needs_extra("dask"):
            import dask.dataframe as dd
            from dask.delayed import delayed
        sampler, firsts = self._sampler(n, **options), range(0, max(n, 1), ROWS_A_PART)
        shared = delayed(sampler, traverse=False)
        parts = [delayed(_part_frame)(shared, first, n) for first in firsts]
        meta = _part_frame(sampler, 0, 0)
        return dd.from_delayed(parts, meta, (*firsts, max(n - 1, 0)), verify_meta=False)

    def save(self, path: StrPath) -> None:
        """Write the weights, the schema and the rules. `cdgmc.load` reads them."""
        self._require_fit()
        refuse_overwriting(path, *self.sources_)
        saved = SavedModel(
            model=type(self).__name__,
            settings=self.settings(),
            automatic=self.automatic_,
            privacy=self.privacy_,
            rules=None if self.rules is None else self.document_.text,
            order=self.order_,
            source=self.source_name_,
            codec=self.codec_,
            separator=self.separator_,
            encoder=self.encoder_.to_json(),
            history=self.history_,
        )
        write_file(path, "model", saved._asdict(), self.network_.generator.state_dict())

    def settings(self) -> dict[str, Any]:
        """Those that shape the result, in JSON's types."""
        local = ["rules", "device", "progress"]
        if self.is_private:
            local.append("random_state")  # a file that may be published holds no seed
        settings = {
            name: each for name, each in self.get_params(False).items() if name not in local
        }
        text = json.dumps(
            settings, default=lambda each: each.item() if hasattr(each, "item") else list(each)
        )
        return dict(json.loads(text))

    def _read(
        self, data: object, document: Document, options: ReadOptions
    ) -> tuple[list[Field], Values, "PrivateFit | None"]:
        """In a private fit the values are made up, and only the third result has the real ones."""
        types = self.column_types or {}
        with open_table(
            data, document, Options(**options, each_row_alone=self.is_private)
        ) as source:
            self.separator_ = chr(source.separator).replace("\t", ",")
            self.codec_ = source.codec
            if not self.is_private:
                return *read_table(in_memory(source), document, types), None
            with needs_extra("private"):
                from cdgmc.generators.private.fitting import PrivateFit
            private = PrivateFit(source, document, types, self.epsilon, self.delta)
        return private.fields, private.made_up, private

    def _resolved(self) -> Self:
        return copy.copy(self).set_params(**self.automatic_)  # type: ignore[no-any-return]

    def _train(
        self,
        fields: list[Field],
        table: Values,
        rules: Enforcement | None,
        seed: int,
        callback: Callable[[Epoch], object] | None = None,
        checkpoint: Checkpoint | None = None,
        private: "PrivateFit | None" = None,
    ) -> None:
        rows = private.budget.rows if private else table.rows
        automatic = self._automatic(rows).items()
        self.automatic_ = {name: each for name, each in automatic if getattr(self, name) is None}
        own, descent = self._resolved(), None
        encoder = Encoder.learn(fields, table, self.document_, self.modes, self.min_count_, seed)
        if not encoder.width:
            raise DataError(
                "there is nothing to learn: every column is constant or an identifier, or has only "
                "values that too few rows share"
            )
        in_training = rules if self.constrain == "train" else None
        encoder, constrain = self._encode_under(encoder, table, in_training, self.min_count_)
        data = Rows(*(each.to(self.device) for each in encoder.encode(table, seed)))
        random = torch.Generator(self.device).manual_seed(seed)
        with torch.device("meta"):
            network = own._build(encoder)
        network.to_empty(device=self.device).initialise(random)
        network.prepare(encoder.to(self.device), data)
        self.encoder_, self.network_, self.history_, self.privacy_ = encoder, network, [], None
        if private:
            steps = steps_an_epoch(rows, own.batch_size)
            private.budget.plan_training(1 / steps, steps * own.epochs, self.noise_multiplier)
            descent = private.descent(encoder, self.max_grad_norm, self.device)

        def after_epoch(number: int, losses: dict[str, float]) -> object:
            self.privacy_ = private.budget.spent() if private else None
            return callback and callback(Epoch(number, losses, self))

        session = Session(encoder, data, constrain, network.optimizers(), random, descent)
        self.history_ = train(
            network,
            session,
            rows,
            own.epochs,
            own.batch_size,
            self.progress,
            after_epoch,
            checkpoint,
        )
        network.end(session)
        network.without_training_parts()

    def _order(self, fields: list[Field], table: Values, seed: int) -> list[str]:
        def pilot(rows: int) -> Values:
            epochs = self.epochs or self._automatic(table.rows)["epochs"]
            model = clone(self).set_params(rules=None, constrain="off", epochs=-(-epochs // 4))
            model.document_, model.order_, model.min_count_ = self.document_, [], self.min_count_
            model._train(as_points(fields), table, None, seed)
            return Sampler(model.network_, model.encoder_, [], [], None, seed).part(0, rows)

        document, names = self.document_, [str(field.name) for field in fields]
        ruled = locate(document, names)
        chosen = choose_order(self.order, ruled, names, table, pilot, seed)
        fixed = [name for name in self.order_ if name in document.fixed]
        return list(dict.fromkeys([*fixed, *chosen, *self.order_]))

    def _sampler(
        self,
        n: int,
        random_state: int | None = None,
        where: str | None = None,
        rules: Rules | str | None = None,
    ) -> Sampler:
        self._require_fit()
        if not isinstance(n, Integral) or n < 0:
            raise CdgmcError(f"the number of rows must be a whole number of at least 0, not {n!r}")
        own = [self.document_] if self.constrain != "off" and self.document_.statements else []
        more = [] if rules is None else [document_of(rules)]
        order = [*self.order_, *(name for each in more for name in each.trusted_first())]
        if not isinstance(where, str | None):
            raise CdgmcError("`where` is a condition as text, such as 'age >= 65'")
        condition = None if where is None else parse_document(where, "<where>")
        return Sampler(
            self.network_, self.encoder_, own + more, order, condition, seed_of(random_state)
        )

    def _refuse_overwriting_the_table(self, target: Path) -> None:
        """By name, since a model file holds no path. The table may be a folder of parts."""
        names = [path.name.casefold() for path in (target.parent, target) if path.exists()]
        if self.source_name_ and self.source_name_.casefold() in names:
            raise CdgmcError(
                f"the output would overwrite {self.source_name_}, the table that the model "
                "learned; choose another name, or pass --force (`force=True`)"
            )

    def _require_fit(self) -> None:
        if not hasattr(self, "network_"):
            raise NotFitted(f"this {type(self).__name__} is not fitted yet; call `fit` first")

    def _fingerprint(self, document: Document, table: Values) -> str:
        # More epochs may be asked for when resuming.
        settings = type(self).__name__, self.settings() | {"epochs": 0}, document.text
        digest = hashlib.sha256(json.dumps(settings).encode())
        for array in table:
            digest.update(array.tobytes())
        return digest.hexdigest()


def _part_frame(sampler: Sampler, first: int, total: int) -> pd.DataFrame:
    return sampler.writer.frame(sampler.part(first, total), first)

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
from cdgmc.tables.writing import TEXT_KINDS, write_table

if TYPE_CHECKING:
    from cdgmc.generators.private.fitting import PrivateFit


class NotFitted(CdgmcError, NotFittedError):  # type: ignore[misc]
    pass


@dataclass(kw_only=True, eq=False, repr=False)
class Generator(BaseEstimator, ABC):  # type: ignore[misc]
    """A scikit-learn estimator that learns a table and samples new rows that obey rules.

    This is the base of all models; `Autoregressive` is the default one. See docs/generators.md.

    Parameters
    ----------
    rules : Rules or str, optional
        Compiled rules, or their text.
    constrain : {"train", "sample", "off"}, default="train"
        Whether the rules take part in training and sampling, only in sampling, or in neither.
    order : str, list or dict, default="auto"
        Which columns to trust most: auto, given, random, corr, kde, wasserstein or causal; a list
        of columns; or a dict from a column to its causes.
    invalid_rows : {"repair", "drop", "error"}, optional
        For real rows that break a rule. By default they are repaired, unless one rule fails on over
        a quarter of them.
    column_types : mapping of str to str, optional
        Types by column, in place of those that are read: real, integer, decimal(N), date, datetime,
        time, duration, category or identifier.
    min_count : int, optional
        How many rows must share a label or reach an extreme for the model to keep it. By default 5
        to 10, by the table's size.
    epochs : int, default=300
        Passes over the table.
    batch_size : int, default=500
        Rows in a training step.
    learning_rate : float, default=2e-4
        The optimiser's step size.
    modes : int, default=1
        The most mixture modes that a column of numbers is normalised by; 1 scales by its range.
    epsilon : float, optional
        Train with differential privacy, within this budget; see docs/privacy.md.
    delta : float, optional
        Of that guarantee. By default at most 1e-5, and under a tenth of 1 / rows.
    noise_multiplier : float, optional
        The noise of private training, in place of `epsilon`.
    max_grad_norm : float, default=1.0
        The norm that a row's gradient is clipped to in private training.
    random_state : int, optional
        Equal seeds give equal models, except in a private fit.
    device : str, default="cpu"
        Where to train and sample.
    progress : bool, optional
        True prints how each column was read and then the progress, and False nothing. By default
        only a terminal or a notebook gets a bar.

    Attributes
    ----------
    column_types_ : dict of str to str
        How the fit read each column.
    privacy_ : dict or None
        The `epsilon` and `delta` that a private fit spent, and their `parts`.
    automatic_ : dict
        The values that were chosen for settings of None.

    Examples
    --------
    >>> import pandas as pd
    >>> from cdgmc.generators import Autoregressive
    >>> real = pd.DataFrame({"low": [1, 2, 3, 4] * 25, "high": [2, 2, 5, 6] * 25})
    >>> model = Autoregressive(rules="high >= low", epochs=1).fit(real)
    >>> model.column_types_
    {'low': 'integer', 'high': 'integer'}
    """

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
        """Learn a table.

        Parameters
        ----------
        data : DataFrame, Table or path
            A pandas or polars DataFrame, an Arrow Table, or the path of a CSV, Parquet or xlsx
            file.
        y : None
            Unused, as scikit-learn expects.
        callback : callable, optional
            Called with an `Epoch` after each one. Training stops if it returns False.
        checkpoint : path, optional
            A file that the state is saved in as training goes, and that the same call resumes from.
        **options
            `decimal`, `date_format`, `sheet` and `encoding`, for a table that leaves them unclear.

        Returns
        -------
        Generator
            This model.

        Examples
        --------
        >>> import pandas as pd
        >>> from cdgmc.generators import Autoregressive
        >>> real = pd.DataFrame({"low": [1, 2, 3, 4] * 25, "high": [2, 2, 5, 6] * 25})
        >>> model = Autoregressive(rules="high >= low", epochs=1).fit(real)
        >>> len(model.sample(5))
        5
        """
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
        fields, table = self._prepare(fields, table, private, has_rules, seed)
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
        """Draw new rows that obey the model's rules.

        Parameters
        ----------
        n : int
            How many rows.
        random_state : int, optional
            Equal seeds give equal rows.
        where : str, optional
            A condition that every row must meet, such as "age >= 65".
        rules : Rules or str, optional
            Further rules, which rows are corrected to meet.

        Returns
        -------
        DataFrame or Table
            With the training table's columns and dtypes. It is a polars DataFrame or an Arrow Table
            if that was one, and else a pandas DataFrame.

        Examples
        --------
        >>> import pandas as pd
        >>> from cdgmc.generators import Autoregressive
        >>> real = pd.DataFrame({"low": [1, 2, 3, 4] * 25, "high": [2, 2, 5, 6] * 25})
        >>> model = Autoregressive(rules="high >= low", epochs=1).fit(real)
        >>> int(model.sample(20, where="low >= 3")["low"].min()) >= 3
        True
        """
        sampler = self._sampler(n, random_state, where, rules)
        return sampler.writer.joined(list(starmap(sampler.writer.like_the_input, sampler.parts(n))))

    def sample_parts(self, n: int, **options: Any) -> Iterator[Any]:
        """Draw the rows of `sample` a part at a time.

        Parameters
        ----------
        n : int
            How many rows.
        **options
            `random_state`, `where` and `rules`, as for `sample`.

        Returns
        -------
        iterator of DataFrame or Table
            Parts of up to 32,768 rows.

        Examples
        --------
        >>> import pandas as pd
        >>> from cdgmc.generators import Autoregressive
        >>> real = pd.DataFrame({"low": [1, 2, 3, 4] * 25, "high": [2, 2, 5, 6] * 25})
        >>> model = Autoregressive(rules="high >= low", epochs=1).fit(real)
        >>> [len(part) for part in model.sample_parts(40_000)]
        [32768, 7232]
        """
        sampler = self._sampler(n, **options)
        return starmap(sampler.writer.like_the_input, sampler.parts(n))

    def sample_to(self, path: StrPath, n: int, *, force: bool = False, **options: Any) -> None:
        """Stream the rows of `sample` to a file, in the training table's formats.

        Parameters
        ----------
        path : path
            Its ending gives its format.
        n : int
            How many rows.
        force : bool, default=False
            Whether a file with the training table's name may be replaced.
        **options
            `random_state`, `where` and `rules`, as for `sample`.

        Examples
        --------
        >>> import tempfile, pandas as pd
        >>> from cdgmc.generators import Autoregressive
        >>> real = pd.DataFrame({"low": [1, 2, 3, 4] * 25, "high": [2, 2, 5, 6] * 25})
        >>> model = Autoregressive(rules="high >= low", epochs=1).fit(real)
        >>> folder = tempfile.TemporaryDirectory()
        >>> model.sample_to(f"{folder.name}/fake.csv", 10)
        >>> pd.read_csv(f"{folder.name}/fake.csv").shape
        (10, 2)
        >>> folder.cleanup()
        """
        kind, sampler = kind_of(path), self._sampler(n, **options)
        if not force:
            self._refuse_overwriting_the_table(Path(path).resolve())
        writer = sampler.writer
        batches = starmap(writer.stored if kind in TEXT_KINDS else writer.typed, sampler.parts(n))
        with replacing(path) as partial:
            write_table(partial, kind, writer.names, batches, self.separator_, self.codec_)

    def sample_dask(self, n: int, **options: Any) -> Any:
        """Draw the rows of `sample` lazily, in partitions that any worker can make.

        Parameters
        ----------
        n : int
            How many rows.
        **options
            `random_state`, `where` and `rules`, as for `sample`.

        Returns
        -------
        dask.dataframe.DataFrame
            Nothing is drawn until it is computed.

        Examples
        --------
        >>> import pandas as pd
        >>> from cdgmc.generators import Autoregressive
        >>> real = pd.DataFrame({"low": [1, 2, 3, 4] * 25, "high": [2, 2, 5, 6] * 25})
        >>> model = Autoregressive(rules="high >= low", epochs=1).fit(real)
        >>> model.sample_dask(100_000).npartitions
        4
        """
        with needs_extra("dask"):
            import dask.dataframe as dd
            from dask.delayed import delayed
        sampler, firsts = self._sampler(n, **options), range(0, max(n, 1), ROWS_A_PART)
        shared = delayed(sampler, traverse=False)
        parts = [delayed(_part_frame)(shared, first, n) for first in firsts]
        meta = _part_frame(sampler, 0, 0)
        return dd.from_delayed(parts, meta, (*firsts, max(n - 1, 0)), verify_meta=False)

    def save(self, path: StrPath) -> None:
        """Write the weights, the schema and the rules, for `cdgmc.load`.

        Parameters
        ----------
        path : path
            The file to write. It holds no training row and no pickle.

        Examples
        --------
        >>> import os, tempfile, pandas as pd
        >>> from cdgmc.generators import Autoregressive
        >>> real = pd.DataFrame({"low": [1, 2, 3, 4] * 25, "high": [2, 2, 5, 6] * 25})
        >>> model = Autoregressive(rules="high >= low", epochs=1).fit(real)
        >>> folder = tempfile.TemporaryDirectory()
        >>> model.save(f"{folder.name}/model.cdgm")
        >>> os.listdir(folder.name)
        ['model.cdgm']
        >>> folder.cleanup()
        """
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
        """Give the settings that shape the result.

        Returns
        -------
        dict
            In JSON's types, without the rules.

        Examples
        --------
        >>> from cdgmc.generators import TVAE
        >>> TVAE(hidden=(8, 8)).settings()["hidden"]
        [8, 8]
        """
        local = ["rules", "device", "progress"]
        if self.is_private:
            local.append("random_state")  # a file that may be published holds no seed
        settings = {
            name: value for name, value in self.get_params(False).items() if name not in local
        }
        text = json.dumps(
            settings, default=lambda value: value.item() if hasattr(value, "item") else list(value)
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

    def _prepare(
        self,
        fields: list[Field],
        table: Values,
        private: "PrivateFit | None",
        has_rules: bool,
        seed: int,
    ) -> tuple[list[Field], Values]:
        """Mend invalid rows, simplify the columns, and take out what too few rows share."""
        document = self.document_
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
            warnings.warn(note_on_invalid_rows, CdgmcWarning, stacklevel=3)
        return fields, table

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
        self.automatic_ = {name: value for name, value in automatic if getattr(self, name) is None}
        resolved, descent = self._resolved(), None
        encoder = Encoder.learn(fields, table, self.document_, self.modes, self.min_count_, seed)
        if not encoder.width:
            raise DataError(
                "there is nothing to learn: every column is constant or an identifier, or has only "
                "values that too few rows share"
            )
        in_training = rules if self.constrain == "train" else None
        encoder, constrain = self._encode_under(encoder, table, in_training, self.min_count_)
        data = Rows(*(part.to(self.device) for part in encoder.encode(table, seed)))
        random = torch.Generator(self.device).manual_seed(seed)
        with torch.device("meta"):
            network = resolved._build(encoder)
        network.to_empty(device=self.device).initialise(random)
        network.prepare(encoder.to(self.device), data)
        self.encoder_, self.network_, self.history_, self.privacy_ = encoder, network, [], None
        if private:
            steps = steps_an_epoch(rows, resolved.batch_size)
            private.budget.plan_training(1 / steps, steps * resolved.epochs, self.noise_multiplier)
            descent = private.descent(encoder, self.max_grad_norm, self.device)

        def after_epoch(number: int, losses: dict[str, float]) -> object:
            self.privacy_ = private.budget.spent() if private else None
            return callback and callback(Epoch(number, losses, self))

        session = Session(encoder, data, constrain, network.optimizers(), random, descent)
        self.history_ = train(
            network,
            session,
            rows,
            resolved.epochs,
            resolved.batch_size,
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
        fitted = [self.document_] if self.constrain != "off" and self.document_.statements else []
        more = [] if rules is None else [document_of(rules)]
        order = [*self.order_, *(name for added in more for name in added.trusted_first())]
        if not isinstance(where, str | None):
            raise CdgmcError("`where` is a condition as text, such as 'age >= 65'")
        condition = None if where is None else parse_document(where, "<where>")
        return Sampler(
            self.network_, self.encoder_, fitted + more, order, condition, seed_of(random_state)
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

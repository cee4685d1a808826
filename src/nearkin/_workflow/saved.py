"""A model together with what it remembers of its training file."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from nearkin import _persist
from nearkin._model import Model
from nearkin._tables import Column
from nearkin._types import IntArray
from nearkin._workflow.inputs import Columns, named_columns, readable
from nearkin._workflow.paths import Source, source_name
from nearkin._workflow.queries import Origin, QueryReader
from nearkin._workflow.records import Task

_PREDICTORS = ("KNeighborsClassifier", "KNeighborsRegressor")


@dataclass(frozen=True)
class Saved:
    """A model and its origin."""

    model: Model
    origin: Origin

    @classmethod
    def load(cls, path: Source, *, to_predict: bool = True) -> Self:
        """Read a model file that can predict, or else one that can search."""
        return cls.of(_persist.read(path), path, to_predict=to_predict)

    @classmethod
    def of(cls, content: _persist.ModelFile, path: Source, *, to_predict: bool) -> Self:
        """Like `load`, for a file that has been read."""
        name = content.estimator
        usable = _PREDICTORS + ("NearestNeighbors",) * (not to_predict)
        if name.removesuffix("CV") not in usable:
            raise ValueError(
                f"{source_name(path)} holds a {name}; this command needs a model from nearkin "
                f"train, or a {' or '.join(usable)}"
            )
        return cls.around(content.state["model"])

    @classmethod
    def around(cls, model: Model) -> Self:
        """Take the origin from a model's metadata."""
        known = {field.name for field in fields(Origin)} & model.metadata.keys()
        return cls(model, Origin(**{key: model.metadata[key] for key in known}))

    @property
    def positions(self) -> IntArray:
        """Where each of the model's rows sits in its file."""
        stored = self.origin.positions
        return np.arange(self.model.n_rows) if stored is None else stored

    @property
    def task(self) -> Task:
        """What the model predicts."""
        if self.model.classes is None:
            return "regression"
        return "multilabel" if self.n_targets > 1 else "classification"

    @property
    def n_targets(self) -> int:
        """How many values the model predicts for a row."""
        return self.model.y([0]).size

    @property
    def targets(self) -> list[str]:
        """The names of what the model predicts."""
        numbered = [f"target{number + 1}" for number in range(self.n_targets)]
        return list(self.origin.targets or (["target"] if self.n_targets == 1 else numbered))

    @property
    def reader(self) -> QueryReader:
        """A reader of new rows for this model."""
        model, columns, pixels = self.model, self.model.schema.columns, self.origin.pixels
        if pixels:
            columns = [replace(c, name=name) for c, name in zip(columns, pixels, strict=True)]
        named = model.schema.named or bool(pixels)
        return QueryReader(self.origin, columns, named, model.n_rows, model.training_rows)

    @property
    def answer_columns(self) -> list[Column]:
        """How to read the targets. A known label is never taken for a word for missing."""
        if (classes := self.model.classes) is None:
            return [Column(name, "number") for name in self.targets]
        labels = sorted({str(label) for output in classes for label in output})
        return [Column(name, "category", categories=labels) for name in self.targets]

    def show(self, rows: IntArray) -> Columns:
        """Return all that is known of some of the model's rows, except vectors and pixels."""
        is_table = not self.model.schema.is_matrix
        values = readable(self.model.training_rows(rows)) if is_table else []
        return self.identify(rows, with_text=False) + values

    def identify(self, rows: IntArray, *, with_text: bool = True) -> Columns:
        """Return columns for some of the model's rows: place in the file, IDs, answers and text."""
        positions, ids = self.origin.positions, self.origin.ids
        answers = self.model.y(rows).reshape(len(rows), self.n_targets)
        texts = [column.name for column in self.model.schema.columns if column.kind == "text"]
        return [
            ("row", rows if positions is None else positions[rows]),
            *(named_columns(ids.take(rows)) if ids else ()),
            *zip(self.targets, answers.T, strict=True),
            *(
                named_columns(self.model.training_rows(rows).select(texts))
                if texts and with_text
                else ()
            ),
        ]

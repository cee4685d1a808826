"""A model together with what it remembers of its training file."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from sklearn.base import is_regressor

from nearkin._io.model_file import load_with_metadata, save
from nearkin._types import IntArray
from nearkin._workflow.inputs import Columns, named_columns
from nearkin._workflow.paths import Source, source_name
from nearkin._workflow.plain import Plain
from nearkin._workflow.queries import Origin, QueryReader
from nearkin._workflow.records import Task

_PREDICTORS = ("KNeighborsClassifier", "KNeighborsRegressor")


@dataclass(frozen=True)
class Saved:
    """A fitted self-tuning estimator, or a `Plain` one, and its origin."""

    model: Any
    origin: Origin

    @classmethod
    def load(cls, path: Source, *, to_predict: bool = True) -> Self:
        """Read a model file that can predict, or else one that can search."""
        model, metadata = load_with_metadata(path)
        name, usable = type(model).__name__, _PREDICTORS + ("NearestNeighbors",) * (not to_predict)
        if name.removesuffix("CV") not in usable:
            raise ValueError(
                f"{source_name(path)} holds a {name}; this command needs a model from nearkin "
                f"train, or a {' or '.join(usable)}"
            )
        if name in usable:
            model = Plain(model)
        known = {field.name for field in fields(Origin)}
        return cls(model, Origin(**{name: metadata[name] for name in known & metadata.keys()}))

    def save(self, path: Source) -> None:
        """Write a model file."""
        save(self.model, path, metadata=vars(self.origin))

    @property
    def is_tuned(self) -> bool:
        """Whether the model has learned its intervals, and which rows are unusual."""
        return not isinstance(self.model, Plain)

    @property
    def n_searchable(self) -> int:
        """How many rows a search can return. Tuning may have merged the repeated ones."""
        model = self.model
        return len(model._predictor.voter_rows) if self.is_tuned else int(model.n_samples_fit_)

    @property
    def task(self) -> Task:
        """What the model predicts."""
        if is_regressor(self.model):
            return "regression"
        return "multilabel" if self.n_targets > 1 else "classification"

    @property
    def n_targets(self) -> int:
        """How many values the model predicts for a row."""
        return int(np.size(self.model.targets_[0]))

    @property
    def targets(self) -> list[str]:
        """The names of what the model predicts."""
        numbered = [f"target{number + 1}" for number in range(self.n_targets)]
        return list(self.origin.targets or (["target"] if self.n_targets == 1 else numbered))

    @property
    def reader(self) -> QueryReader:
        """A reader of new rows for this model."""
        if pixels := self.origin.pixels:
            pairs = zip(self.model.columns_, pixels, strict=True)
            return QueryReader(self.origin, [replace(c, name=name) for c, name in pairs], True)
        named = hasattr(self.model, "feature_names_in_")
        return QueryReader(self.origin, self.model.columns_, named)

    def identify(self, rows: IntArray) -> Columns:
        """Return columns for some of the model's rows: place in the file, IDs and answers."""
        positions, ids = self.origin.positions, self.origin.ids
        answers = np.asarray(self.model.targets_)[rows].reshape(len(rows), self.n_targets)
        return [
            ("row", rows if positions is None else positions[rows]),
            *(named_columns(ids.take(rows)) if ids else ()),
            *zip(self.targets, answers.T, strict=True),
        ]

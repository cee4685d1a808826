"""Open a model file for a command, and read other files for the model."""

from dataclasses import replace

from nearkin import _persist
from nearkin._model import Model
from nearkin._tables import Column
from nearkin._workflow.loading.queries import QueryReader
from nearkin._workflow.output.paths import Source, source_name
from nearkin._workflow.scoring.score_records import Task

_PREDICTORS = ("KNeighborsClassifier", "KNeighborsRegressor")


def load_model(path: Source, *, to_predict: bool = True) -> Model:
    """Read a model that can predict, or else one that can search."""
    return model_in(_persist.read(path), path, to_predict=to_predict)


def model_in(content: _persist.ModelFile, path: Source, *, to_predict: bool) -> Model:
    """Like `load_model`, for a file that has been read."""
    name = content.estimator
    usable = _PREDICTORS + ("NearestNeighbors",) * (not to_predict)
    if name.removesuffix("CV") not in usable:
        raise ValueError(
            f"{source_name(path)} holds a {name}; this command needs a model from nearkin "
            f"train, or a {' or '.join(usable)}"
        )
    return content.state["model"]


def task_of(model: Model) -> Task:
    """Return what a model predicts."""
    if model.classes is None:
        return "regression"
    return "multilabel" if model.n_outputs > 1 else "classification"


def reader_of(model: Model) -> QueryReader:
    """Return a reader of new rows for a model."""
    columns = model.schema.columns
    pixels = model.origin.pixels
    if pixels:
        columns = [replace(c, name=name) for c, name in zip(columns, pixels, strict=True)]
    named = model.schema.named or bool(pixels)
    return QueryReader(model.origin, columns, named, model.n_rows, model.training_rows)


def answer_columns(model: Model) -> list[Column]:
    """Say how to read the targets. A known label is never taken for a word for missing."""
    if model.classes is None:
        return [Column(name, "number") for name in model.target_names]
    labels = sorted({str(label) for output in model.classes for label in output})
    return [Column(name, "category", categories=labels) for name in model.target_names]


def id_columns(model: Model) -> list[str]:
    """Return the columns of a file that hold a model's IDs. A picture's ID is its file's name."""
    is_of_pictures = model.origin.image_shape and not model.origin.names
    return [] if model.rows.ids is None or is_of_pictures else model.rows.ids.names

"""Save and load fitted estimators."""

import os
import warnings
from typing import Any

import nearkin
from nearkin import _persist
from nearkin._persist.values import Unsavable, ValueEncoder

#: The names that a file may give, which are the public ones.
ESTIMATORS = {n for n in nearkin.__all__ if n[0].isupper()} - {"Explanation", "TableWarning"}
#: Only `fit` reads these, so a splitter or a function among them can go back to its default.
_FIT_ONLY = ("cv", "scoring", "random_state")


def save(
    model: Any, path: str | os.PathLike[str], *, metadata: dict[str, Any] | None = None
) -> None:
    """Write a fitted estimator, with its preprocessing, to a file.

    The file holds the training rows. It replaces `path` only once it is complete, and waits for
    any ``nearkin update`` of it to end.

    Parameters
    ----------
    model : estimator
        Any fitted estimator of nearkin. One that holds a function cannot be saved.
    path : str or path-like
        By convention the name ends in ``.nearkin``.
    metadata : dict, default=None
        Numbers, text, lists, dicts and arrays to keep beside the model. By default a loaded model
        keeps what its file had. nearkin never reads or changes it, even when rows are removed.

    Examples
    --------
    >>> import nearkin
    >>> nearkin.save(nearkin.KNeighborsClassifier(1).fit([[0], [9]], ["a", "b"]), "model.nearkin")
    """
    name = type(model).__name__
    if name not in ESTIMATORS or type(model) is not getattr(nearkin, name):
        raise ValueError(
            f"cannot save a {type(model).__module__}.{name}: save(model, path) takes one of "
            "nearkin's own estimators, and the CV ones hold their preprocessing"
        )
    state = model._state()
    parameters = model.get_params(deep=False)
    for key in parameters.keys() & _FIT_ONLY:
        try:
            ValueEncoder().encode(parameters[key], key)
        except Unsavable:
            message = (
                f"A model file cannot hold {key}={parameters.pop(key)!r}. The loaded model will "
                f"give the same answers, but will have the default {key}: set it before a new fit."
            )
            warnings.warn(message, stacklevel=2)
    output = getattr(model, "_sklearn_output_config", {}).get("transform")
    metadata = model._metadata if metadata is None else metadata
    content = _persist.ModelFile(name, parameters, state, output, dict(metadata))
    _restored(content)  # What `load` would refuse is refused now, while the old file is there.
    with _persist.locked(path):
        _persist.write(path, content)


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator written by `save` or by ``nearkin train``. No code in the file is run.

    Parameters
    ----------
    path : str or path-like
        A model file of this or any earlier release.

    Returns
    -------
    estimator
        Fitted, and giving the same answers as the one that was saved.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model file, or needs a newer nearkin.

    Examples
    --------
    >>> import nearkin
    >>> nearkin.save(nearkin.KNeighborsRegressor(1).fit([[0], [9]], [1, 2]), "model.nearkin")
    >>> nearkin.load("model.nearkin").predict([[8]]).tolist()
    [2.0]
    """
    content = _persist.read(path)
    with _persist.damage_in(path):
        return _restored(content)


def _restored(content: _persist.ModelFile) -> Any:
    if content.estimator not in ESTIMATORS:
        raise ValueError(f"{content.estimator!r} is not an estimator")
    model = getattr(nearkin, content.estimator)(**content.parameters)
    model._restore(**content.state)
    model._metadata = content.metadata
    return model.set_output(transform=content.output) if content.output else model

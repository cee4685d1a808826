"""Declare an estimator's parameters as class fields, and document each parameter once.

Parameters
----------
n_neighbors : int, default=DEFAULT
    How many neighbours to find.
radius : float, default=DEFAULT
    How far a neighbour may be. The boundary is included.
weights : str or callable, default=DEFAULT
    How a neighbour's vote falls with its distance: "uniform", "distance", "inverse_square",
    "triangular", "gaussian", "softmax", or a function from distances to weights.
algorithm : str, default=DEFAULT
    "auto", "brute", "kd_tree" or "ball_tree", which all give the same exact answer. An estimator
    that has a `recall` also takes "approximate".
leaf_size : int, default=DEFAULT
    Accepted as in scikit-learn. It has no effect.
metric : str, callable or DistanceMetric, default=DEFAULT
    The distance: any that scikit-learn's neighbours take, such as "euclidean", "manhattan",
    "cosine" or "precomputed"; or "inner_product", whose distance is minus the dot product.
p : float, default=DEFAULT
    The power of the Minkowski metric: 1 is Manhattan, and 2 is Euclidean.
metric_params : dict, default=DEFAULT
    Keywords of the metric, such as column weights `w`.
n_jobs : int, default=DEFAULT
    The number of threads. None uses every core that the process may.
mode : {"distance", "connectivity"}, default=DEFAULT
    Whether the graph holds distances or ones.
temperature : float, default=DEFAULT
    For "softmax" weights: the extra distance over which a weight falls by a factor of e.
class_weight : "balanced", dict or list of dict, default=DEFAULT
    Multiplies the votes of each class. "balanced" gives every class the same total.
tie_break : {"smallest", "nearest"}, default=DEFAULT
    Whether a tied vote goes to the smallest label, or to the one with the nearest neighbour.
recall : float, default=DEFAULT
    With ``algorithm="approximate"``, the share of the true neighbours to find.
"""

import inspect
import re
from dataclasses import dataclass, fields
from typing import Any, dataclass_transform

_SECTION = re.compile(r"^(Parameters|Attributes)\n-+\n(.*?)(?:\n\n|\Z)", re.S | re.M)
_ENTRY = re.compile(r"^(\w+) : .*(?:\n .*)*", re.M)


@dataclass_transform(eq_default=False)
def estimator[Class: type](cls: Class) -> Class:
    """Write `__init__` from the class's fields, and complete its docstring.

    The docstring gets the parameters above, and the parameters and attributes of the class's bases.
    """
    declared: Any = dataclass(eq=False, repr=False)(cls)
    if __doc__ is None:  # Python was run with -OO.
        return cls
    ours = [base for base in reversed(cls.__mro__) if base.__module__.startswith("nearkin")]
    texts = [inspect.cleandoc(base.__doc__ or "") for base in ours]
    entries: dict[str, dict[str, str]] = {"Parameters": {}, "Attributes": {}}
    for heading, section in _SECTION.findall("\n\n".join([__doc__, *texts])):
        entries[heading] |= {entry[1]: entry[0] for entry in _ENTRY.finditer(section)}
    defaults = {field.name: repr(field.default).replace("'", '"') for field in fields(declared)}
    parameters = (entries["Parameters"][n].replace("DEFAULT", v) for n, v in defaults.items())
    lines = ["Parameters", "-" * 10, *parameters, "", "Attributes", "-" * 10]
    sections = "\n".join([*lines, *entries["Attributes"].values(), "", "Examples\n"])
    cls.__doc__ = _SECTION.sub("", texts[-1]).replace("Examples\n", sections)
    return cls

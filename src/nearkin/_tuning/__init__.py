"""Choose a model's settings, and fit them. The result is a `_model.tuned.TunedModel`.

A *recipe* (scaling, column weights, metric) makes a space, and a *vote* (k, weights) reads a
prediction from the neighbours found there. Each fold learns every space from its training rows
and searches it once; that one search scores every vote. The folds follow the `SplitPolicy` that
the tuner is given.
"""

from nearkin._tuning.dataset import Dataset
from nearkin._tuning.tuner import Tuner

__all__ = ["Dataset", "Tuner"]

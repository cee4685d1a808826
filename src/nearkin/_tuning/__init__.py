"""Estimators that choose their own settings.

A *recipe* (scaling, column weights, metric) makes a space, and a *vote* (k, weights) reads a
prediction from the neighbours found there. Each fold learns every space from its training rows
and searches it once; that one search scores every vote.
"""

from nearkin._tuning.classifier import KNeighborsClassifierCV
from nearkin._tuning.records import Answer, KCurve, TableExplanation
from nearkin._tuning.regressor import KNeighborsRegressorCV

__all__ = [
    "Answer",
    "KCurve",
    "KNeighborsClassifierCV",
    "KNeighborsRegressorCV",
    "TableExplanation",
]

"""Pictures of nearest-neighbour models.

Every function draws on `ax`, or on a new figure, and returns the matplotlib axes. A `model` is a
fitted estimator, plain or self-tuning. It holds its training rows, so they are not passed again.
Large data is sampled, and the picture says so. Names and labels are always drawn as plain text.
"""

from nearkin.plot._images import images, neighbour_images
from nearkin.plot._maps import decision_regions, neighbours, voronoi
from nearkin.plot._scores import confusion_matrix, precision_recall, predicted_vs_actual
from nearkin.plot._settings import column_weights, regression_curve, score_by_k

__all__ = [
    "column_weights",
    "confusion_matrix",
    "decision_regions",
    "images",
    "neighbour_images",
    "neighbours",
    "precision_recall",
    "predicted_vs_actual",
    "regression_curve",
    "score_by_k",
    "voronoi",
]

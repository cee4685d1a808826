"""Draw the report's pictures as inline SVG."""

import io
import warnings
from collections.abc import Callable
from functools import partial

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nearkin import plot
from nearkin._drawing.rows import column_names
from nearkin._drawing.style import INK, MUTED, TARGET_AXIS, literal
from nearkin._model.tuned import TunedModel
from nearkin._report.cases import Cases
from nearkin._workflow.output.records import Evaluation

#: Inches. Text scales with the picture, so a narrow figure stays legible on a phone.
WIDTH = 4.35
HEIGHTS = {"score_by_k": 3.4, "column_weights": 3.4, "errors": 3.2, "precision_recall": 3.0}
MAP_HEIGHT = 3.8
STYLE = {
    "svg.fonttype": "none",  # Text stays text: smaller, searchable, and in any script.
    "svg.hashsalt": "nearkin",  # The same record gives the same page.
    "font.size": 10,
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.labelsize": 9,
}
NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])

Drawing = Callable[..., Axes]


def draw(record: Evaluation, mistakes: Cases) -> dict[str, Markup]:
    """Return the pictures that suit `record`, by name."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        # The browser sets the text, so it does not matter which letters matplotlib's font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        drawings = _drawings(record, mistakes)
        return {name: _svg(name, drawing, record.targets[0]) for name, drawing in drawings.items()}


def _drawings(record: Evaluation, mistakes: Cases) -> dict[str, Drawing]:
    model = record.model
    test = record.test
    worst = mistakes.cases[0].index if mistakes.cases else 0
    drawings: dict[str, Drawing] = {
        "column_weights": partial(plot.column_weights, model, shape=record.data.image_shape),
        "regions": partial(plot.decision_regions, model),
        "voronoi": partial(plot.voronoi, model),
        "neighbours": partial(plot.neighbours, model, test.X[worst : worst + 1]),
    }
    tried = model.tuning.results["params"] if isinstance(model, TunedModel) else []
    if len({params["n_neighbors"] for params in tried}) > 1:
        drawings["score_by_k"] = partial(plot.score_by_k, model)
    if record.task == "classification":
        drawings["confusion"] = partial(plot.confusion_matrix, test.y, record.predictions)
    if record.scores.thresholds and record.probabilities is not None:
        positive = record.scores.positive
        ranked = record.probabilities[:, list(map(str, model.classes[0])).index(str(positive))]
        actual = test.y.astype(str) == positive
        drawings["precision_recall"] = partial(plot.precision_recall, actual, ranked)
    if record.task == "regression":
        drawings["errors"] = partial(plot.predicted_vs_actual, test.y, record.predictions)
        if column_names(model, "number"):
            drawings["curve"] = partial(plot.regression_curve, model)
    return drawings


def _svg(name: str, drawing: Drawing, target: str) -> Markup:
    figure = Figure(figsize=(WIDTH, HEIGHTS.get(name, MAP_HEIGHT)), layout="constrained")
    ax = drawing(ax=figure.subplots())
    if ax.get_ylabel() == TARGET_AXIS:
        ax.set_ylabel(literal(target))
    file = io.StringIO()
    figure.savefig(file, format="svg", dpi=150, metadata=NO_METADATA)
    svg = file.getvalue()
    return Markup(svg[svg.index("<svg") :])  # matplotlib has escaped the text inside.

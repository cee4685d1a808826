import io
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest

from nearkin import KNeighborsClassifier, KNeighborsRegressor, plot
from nearkin._drawing.style import shorten

NAMES = ["<script>", '"; DROP', "$x^$", "=1+1", "_hidden", r"a\$b$"]
frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 6)), columns=NAMES)
labels = np.resize(NAMES, len(frame))


def written(ax):
    file = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file, format="svg")
    return {node.text for node in ElementTree.fromstring(file.getvalue()).findall(".//{*}text")}


@pytest.mark.parametrize(
    "draw",
    [
        lambda ax: plot.confusion_matrix(labels, labels, ax=ax),
        lambda ax: plot.column_weights(KNeighborsClassifier().fit(frame, labels), ax=ax),
        lambda ax: plot.decision_regions(KNeighborsClassifier().fit(frame, labels), ax=ax),
        lambda ax: plot.images(np.eye(6, 4), NAMES, ax=ax),
    ],
)
def test_names_and_labels_stay_text(draw, ax):
    assert set(NAMES) <= written(draw(ax))


@pytest.mark.parametrize("draw", [plot.voronoi, plot.regression_curve])
def test_axis_names_stay_text(draw, ax):
    model = KNeighborsRegressor().fit(frame[["$x^$"]], frame["=1+1"])
    assert "$x^$" in written(draw(model, ax=ax))


def test_long_names_keep_both_ends_and_lose_control_characters():
    assert shorten("a\x00\n" + "b" * 1000 + "_17", 12) == "a  bbbb…b_17"

"""``nearkin demo``: the whole job on the handwritten digits that come with scikit-learn."""

from sklearn.datasets import load_digits

from nearkin._io.records import Data, ReadOptions
from nearkin._workflow.loading.training_data import Roles
from nearkin._workflow.output.paths import Source
from nearkin._workflow.output.progress import Progress
from nearkin._workflow.output.records import Training
from nearkin._workflow.train import TrainOptions, train_on


def demo(model: Source | None = None, progress: Progress | None = None) -> Training:
    """Train on the digits, and save to ``model`` if given."""
    digits = load_digits()
    labels = [str(digit) for digit in digits.target]
    data = Data(digits.data, image_shape=digits.images.shape[1:], labels=labels)
    progress = progress or Progress()
    return train_on(
        "handwritten digits", data, Roles(), TrainOptions(), ReadOptions(), model, progress
    )

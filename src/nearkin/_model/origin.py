"""What a model remembers of the file that it was trained on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Origin:
    """How to read more files like it. A model that was fitted in Python has the defaults."""

    targets: Sequence[str] = ()
    #: All the file's columns, in order, which name those of a file with no header.
    names: Sequence[str] = ()
    #: The values of ``--missing``, for the targets and for pictures, which the schema lacks.
    missing: Sequence[str] = ()
    image_shape: tuple[int, ...] | None = None
    #: The columns of a table that were given to the model as the pixels of an image.
    pixels: Sequence[str] = ()
    #: Some scores on the test rows, each with the ends of its 95% interval.
    test_scores: Mapping[str, Sequence[float]] = field(default_factory=dict)

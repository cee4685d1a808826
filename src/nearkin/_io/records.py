"""What the readers take and what they give."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import pyarrow as pa

from nearkin._io.formats import FORMATS
from nearkin._types import Array

type Guesses = dict[str, str | int | bool]
type Row = list[str]

#: Cells in one block: fewer calls against the memory of a stream.
BLOCK_CELLS = 1 << 20


@dataclass(frozen=True)
class ReadOptions:
    """Overrides for the reader's guesses. ``None`` means guess.

    Attributes
    ----------
    format : one of FORMATS
    encoding : any codec that Python knows
    separator : one character, ``"tab"``, ``"space"`` (any blanks), ``"spaces"`` (two or more)
        or ``"none"``
    quote : one character, or ``"none"``
    decimal : ``"."`` or ``","``
    header : whether the table starts with column names
    skip_rows, skip_footer : rows above and below the table
    sheet : a sheet's name, or its position from 1
    date_order : ``"dmy"`` or ``"mdy"``
    missing : ``"VALUE"`` for every column, or ``"COLUMN=VALUE"``
    text : columns, by name or position, to keep spelled as given
    text_if_present : more of those, which a whole table need not have
    """

    format: str | None = None
    encoding: str | None = None
    separator: str | None = None
    quote: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    sheet: str | None = None
    date_order: str | None = None
    missing: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    text_if_present: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        choices = {"format": FORMATS, "decimal": (".", ","), "date_order": ("dmy", "mdy")}
        for option, allowed in choices.items():
            if getattr(self, option) not in (None, *allowed):
                raise ValueError(f"--{option.replace('_', '-')} takes {' or '.join(allowed)}")
        if min(self.skip_rows or 0, self.skip_footer or 0) < 0:
            raise ValueError("--skip-rows and --skip-footer cannot be negative")


@dataclass
class Data:
    """The rows of a file, or one batch of them.

    Attributes
    ----------
    values : a table of float64, ``timestamp[us]`` and strings, with null for missing, or a 1-D or
        2-D array for .npy, IDX and images
    image_shape : the shape of one row, when rows are images
    labels, files : each image's subfolder and path, for a folder of images
    query_ids : each row's ``qid``, for a whole libsvm file in which every row has one
    guesses : what was guessed, under the name of the option that overrides it
    notes : sentences on what was set aside or read as missing
    written : the same table as the file has it, if `read` was asked to keep that
    """

    values: pa.Table | Array
    image_shape: tuple[int, ...] | None = None
    labels: list[str] | None = None
    files: list[str] | None = None
    query_ids: list[str] | None = None
    guesses: Guesses = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    written: pa.Table | None = None

    def guessed(self) -> str:
        """Return the guesses as the flags that would say the same."""
        flags = []
        for option, value in self.guesses.items():
            flag = option.replace("_", "-")
            if isinstance(value, bool):
                flags.append(f"--{flag}" if value else f"--no-{flag}")
            else:
                flags.append(
                    f"--{flag} {value}"
                    if str(value).replace("-", "").isalnum()
                    else f'--{flag} "{value}"'
                )
        return "Read as " + " ".join(flags)


@dataclass
class Log:
    """What a reader has guessed and noticed so far."""

    guesses: Guesses = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    #: Whether a file of one column ends in blank lines, which may be missing values.
    ends_blank: bool = False
    #: The ``qid`` of each libsvm row that has one.
    query_ids: list[str] = field(default_factory=list)

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)


@dataclass
class Grid:
    """Text cells in which the table has yet to be found.

    `rest` takes the table's width and gives the rows after `head`, in blocks.
    """

    head: list[Row]
    rest: Callable[[int], Iterator[pa.Table]]
    #: As in `Sheet`, but by position.
    strings: frozenset[int] = frozenset()
    decimal: str | None = None


@dataclass
class Sheet:
    """Named columns whose cells have yet to be read. A block's columns go by position."""

    names: list[str]
    blocks: Iterator[pa.Table]
    #: The positions of the columns that the file gave no name.
    unnamed: frozenset[int] = frozenset()
    #: The kinds that the file declares, other than by the types of the blocks.
    kinds: dict[str, str] = field(default_factory=dict)
    #: The columns that hold strings although the format has a type for numbers.
    strings: frozenset[str] = frozenset()
    #: The decimal mark, where the format settles it.
    decimal: str | None = None

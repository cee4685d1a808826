"""Choose what is compared: a field for each column, or for columns that belong together."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from nearkin._io.names import find_columns
from nearkin._records import kinds
from nearkin._records.pairing import MIN_OVERLAP, Pairing, pair_columns, share_found
from nearkin._records.table import Note, Series, Table
from nearkin._records.terms import Texts, tf_idf
from nearkin._tables import aside
from nearkin._tables.arrow import vector_name
from nearkin._tables.columns import Column
from nearkin._tables.reader import ColumnReader
from nearkin._tables.spelling.loose import closest
from nearkin._tables.spelling.spellings import Values
from nearkin._types import BoolArray, FloatArray

type Job = Literal["similar", "link", "outliers", "fill"]

#: These blame or fill single cells, so each column stands alone and all weigh the same.
CELL_JOBS = ("outliers", "fill")
#: What a user may say of a column: its kind, or just whether to compare it.
CHOICES = (*kinds.KINDS, "keep", "ignore")
#: Strings with fewer words than this, on average, are codes.
MIN_NAME_WORDS = 0.8
#: A table's only text names its rows, and does not describe them, if it has at most this many
#: words and stands beside at least this many numbers: a city with its place, or a player with
#: scores. The spelling of such names would drown the numbers.
MAX_LABEL_WORDS = 5
MIN_LABELLED_NUMBERS = 2
#: Texts longer than this count for less, since their wording varies more than a name's does.
LONG_TEXT = 50
#: A category that only the second table has is a slip if it is spelled this much like a known one.
MIN_RESPELLING = 0.75
MAX_RESPELLED = 1000


@dataclass(frozen=True)
class Choices:
    """What the user says of the columns, by name or position."""

    #: One of `CHOICES` for some columns.
    kinds: Mapping[str, str] = field(default_factory=dict)
    weights: Mapping[str, float] = field(default_factory=dict)
    #: For a column of the first table, the one of the second that holds the same thing.
    pairs: Mapping[str, str] = field(default_factory=dict)
    #: Whether messages name Python's arguments, and not the commands' flags.
    in_python: bool = field(default=False, compare=False)

    def option(self, name: str) -> str:
        """Return what the user sets a "kind", "weight" or "pair" with."""
        return f"column_{name}s" if self.in_python else f"--{name}"

    def __post_init__(self) -> None:
        for name, given in {"kind": self.kinds, "weight": self.weights, "pair": self.pairs}.items():
            if not isinstance(given, Mapping):
                raise ValueError(f"{self.option(name)} must be a dict by column; got {given!r}")
        for name, kind in self.kinds.items():
            if kind not in CHOICES:
                raise ValueError(f'column "{name}": {kind!r} is none of {", ".join(CHOICES)}')
        for name, weight in self.weights.items():
            if not isinstance(weight, Real) or not 0 <= float(weight) < math.inf:
                raise ValueError(f'column "{name}": a weight is a number from 0 up, not {weight!r}')


@dataclass(eq=False)
class Field:
    """What is compared as one, with the second table's rows below the first's."""

    #: Its columns in each table.
    columns: Pairing
    #: "text", "category", "number", "date", "vector" or "place".
    kind: str
    #: Strings for a text or a category. Otherwise (row, element), with NaN for a blank.
    values: Values | FloatArray
    weight: float = 1.0
    #: How many of the first rows show what is rare and how widely values spread.
    n_fitted: int = 0

    @property
    def name(self) -> str:
        return "+".join(self.columns[0])

    @property
    def is_spelled(self) -> bool:
        return self.kind in ("text", "category")

    @cached_property
    def terms(self) -> str:
        """What its strings are split into: "tags", "words" or "letters"."""
        return kinds.terms_of(self.values)

    @cached_property
    def texts(self) -> Texts:
        return Texts.of(self.values, are_tags=self.terms == "tags")

    @cached_property
    def vectors(self) -> sp.csr_array:
        """The TF-IDF vector of each distinct text."""
        return tf_idf(self.texts, self.n_fitted, trigrams=self.terms == "letters")

    @cached_property
    def present(self) -> BoolArray:
        """Which rows are not blank."""
        if isinstance(self.values, np.ndarray):
            return ~np.isnan(self.values).any(axis=1)
        if self.kind == "text":
            return self.texts.codes != self.texts.blank
        return np.asarray(self.values.is_valid())

    def cells(self) -> FloatArray:
        """Return (row, element): numbers that are equal where the values are, or NaN if blank."""
        if isinstance(self.values, np.ndarray):
            return self.values
        if self.kind == "text":
            return np.where(self.present, self.texts.codes, np.nan)[:, None]
        return np.asarray(pc.dictionary_encode(self.values).indices, float)[:, None]

    def __str__(self) -> str:
        names = dict.fromkeys("+".join(side) for side in self.columns)
        return f"{' = '.join(names)} ({self.kind}, weight {self.weight:.3g})"


def choose_fields(tables: list[Table], choices: Choices, job: Job, note: Note) -> list[Field]:
    """Return the fields of one table or two. `note` hears of each column that is left out."""
    said = _by_name(choices.kinds, tables)
    weights = _by_name(choices.weights, tables)
    ignored = {name for name in said if said[name] == "ignore"}
    ignored |= {name for name in weights if weights[name] == 0}
    fields = []
    for pairing in _pairings(tables, choices, ignored, note):
        kind = next((said[n] for side in pairing for n in side if said.get(n) in kinds.KINDS), "")
        made = _field(tables, pairing, kind, note)
        sides = np.split(made.present, [tables[0].n_rows])[: len(tables)]
        if all(side.any() for side in sides):
            fields.append(made)
        else:
            note(f'Not comparing "{made.name}": {aside.EMPTY}.')
    if not fields:
        advice = f"; {choices.option('pair')} says which are a pair" * (len(tables) > 1)
        raise ValueError(f"no column is left to compare rows by{advice}")
    fields = _with_places(fields, said, job)
    reasons = _naming_only(fields, tables, {*said, *weights, *choices.pairs}, job)
    for name, reason in reasons.items():
        way_back = f'column_kinds={{"{name}": "keep"}}' if choices.in_python else "--keep"
        note(f'Not comparing "{name}": {reason}. {way_back} compares it.')
    fields = [each for each in fields if each.name not in reasons]
    if len(fields) == 1 and fields[0].kind == "category" and fields[0].name not in said:
        fields = [replace(fields[0], kind="text")]  # Only its spelling can show what is alike.
    for each in fields:
        each.n_fitted = len(each.present) if job == "link" else tables[0].n_rows
        each.weight = _weight(each, weights, job)
    return fields


def _pairings(
    tables: list[Table], choices: Choices, ignored: set[str], note: Note
) -> list[Pairing]:
    if choices.pairs and len(tables) == 1:
        raise ValueError(f"{choices.option('pair')} needs a second table")
    pairings = pair_columns(tables, choices.pairs, ignored)
    option = choices.option("pair")
    for side, table in enumerate(tables):
        paired = ignored.union(*(pairing[side] for pairing in pairings))
        for name in [name for name in table.groups if name not in paired]:
            note(f'Not comparing "{name}": the other table has none like it. {option} names one.')
    return pairings


def _naming_only(
    fields: list[Field], tables: list[Table], wanted: set[str], job: Job
) -> dict[str, str]:
    """Return the fields that only tell the rows apart, each with a reason; or none, if all do."""
    unasked = [each for each in fields if all(map(wanted.isdisjoint, each.columns))]
    reasons = {each.name: aside.IDENTIFIER for each in unasked if _is_identifier(each, tables)}
    label = _row_label([each for each in fields if each.name not in reasons], tables)
    if job in ("similar", "outliers") and label and label in unasked:
        reasons[label.name] = "it only names the rows"
    return reasons if len(reasons) < len(fields) else {}


def _by_name[Value](given: Mapping[str, Value], tables: list[Table]) -> dict[str, Value]:
    """Resolve the user's references to columns: in the first table, or failing that the last."""
    found: dict[str, Value] = {}
    for reference, value in given.items():
        try:
            names = find_columns([str(reference)], list(tables[0].series))
        except ValueError:
            if str(reference) not in tables[-1].groups:
                raise
            names = [str(reference)]
        found |= {vector_name(name) or name: value for name in names}
    return found


def _field(tables: list[Table], pairing: Pairing, kind: str, note: Note) -> Field:
    """Stack the tables' columns as the user's `kind`, or else as the one that they suggest."""
    sides = [
        [table.series[each] for name in names for each in table.groups[name]]
        for table, names in zip(tables, pairing, strict=True)
    ]
    if vector_name(sides[0][0].column.name):
        if len(sides[0]) != len(sides[-1]):
            raise ValueError(f'the two tables\' vectors in "{pairing[0][0]}" differ in length')
        blocks = [np.column_stack([_numbers(each, "number") for each in side]) for side in sides]
        return Field(pairing, "vector", np.vstack(blocks))
    series = [_joined(side) for side in sides]
    if not kind:
        filled = [each for each in series if not each.is_blank] or series[:1]
        read_as = {each.column.kind for each in filled}
        kind = "text" if len(read_as) > 1 else kinds.guess_kind(filled[0])
        amounts = kinds.as_amounts(series) if kind == "text" else None
        if amounts:
            note(f'Comparing "{pairing[0][0]}" as numbers; the cells that are not count as blank.')
            series = amounts
            kind = kinds.guess_kind(series[0])
    if kind not in ("text", "category"):
        return Field(pairing, kind, np.concatenate([_numbers(s, kind) for s in series])[:, None])
    strings = [each.strings() for each in series]
    if kind == "category" and len(strings) > 1:
        strings[1] = _respelled(strings[1], strings[0])
    return Field(pairing, kind, pa.concat_arrays(strings))


def _joined(parts: list[Series]) -> Series:
    if len(parts) == 1:
        return parts[0]
    strings = pc.binary_join_element_wise(*(part.strings().fill_null("") for part in parts), " ")
    return Series(Column(parts[0].column.name, "category"), strings, strings)


def _numbers(series: Series, kind: str) -> FloatArray:
    """Return a column as numbers or dates, reading it again if it was taken for something else."""
    wanted = "date" if kind == "date" else "number"
    if series.column.kind != wanted:
        reading = ColumnReader(str).read(replace(series.column, kind=wanted), series.strings())
        series = Series(*reading, series.given)
    return series.numbers()


def _respelled(strings: Values, known: Values) -> Values:
    """Replace each of the second table's categories by the first table's spelling of it."""
    categories = pc.unique(known).drop_null()
    distinct = pc.unique(strings).drop_null()
    new = distinct.filter(pc.invert(pc.is_in(distinct, categories)))[:MAX_RESPELLED]
    if len(categories) > kinds.MAX_CATEGORIES:
        return strings
    names = categories.to_pylist()
    meant = [_category_meant(text, names) for text in new.to_pylist()]
    return pc.coalesce(pa.array(meant, pa.string()).take(pc.index_in(strings, new)), strings)


def _category_meant(text: str, names: list[str]) -> str:
    cutoff = 1 if any(map(str.isdigit, text)) else MIN_RESPELLING  # "Zone 12" is not "Zone 1".
    return next(iter(closest(text, names, cutoff)), text)


def _is_identifier(made: Field, tables: list[Table]) -> bool:
    """Whether a column counts the rows, or holds codes of which no two rows share any."""
    first = tables[0].series.get(made.name)
    if first is None:
        return False
    if kinds.counts_rows(first):
        return True
    if made.kind != "text" or made.present.sum() < aside.MIN_IDS:
        return False
    is_code = aside.mean_words(kinds.sample_of(made.values)) < MIN_NAME_WORDS
    return is_code and made.terms != "tags" and made.texts.counts()[:-1].max() == 1


def _with_places(fields: list[Field], said: dict[str, str], job: Job) -> list[Field]:
    """Join each latitude with a longitude. One that has no partner is a plain number."""
    if job in CELL_JOBS:
        return [replace(f, kind="number") if f.kind in kinds.DEGREES else f for f in fields]
    latitudes = [each for each in fields if each.kind == "latitude"]
    longitudes = [each for each in fields if each.kind == "longitude"]
    changed: dict[str, Field | None] = {}
    for north, east in zip(latitudes, longitudes, strict=False):
        changed[north.name] = place_of(north, east)
        changed[east.name] = None
    for each in latitudes + longitudes:
        if each.name not in changed and said.get(each.name) in kinds.DEGREES:
            raise ValueError(f'"{each.name}" is a {each.kind}, but a place needs both coordinates')
        changed.setdefault(each.name, replace(each, kind="number"))
    return [kept for each in fields if (kept := changed.get(each.name, each))]


def only_place(fields: list[Field]) -> Field:
    """Return the place among some fields. Two numbers alone are a latitude and a longitude."""
    places = [each for each in fields if each.kind == "place"]
    numbers = [each for each in fields if each.kind == "number"]
    if not places and len(numbers) != 2:
        raise ValueError(
            "haversine needs a latitude and a longitude, in degrees; name them as in "
            "--kind y=latitude --kind x=longitude"
        )
    return places[0] if places else place_of(*numbers)


def place_of(north: Field, east: Field) -> Field:
    """Return the field of a latitude and a longitude, in degrees."""
    for coordinate, (kind, limit) in zip((north, east), kinds.DEGREES.items(), strict=True):
        if (abs(coordinate.values) > limit).any():
            raise ValueError(f'"{coordinate.name}" is no {kind}: it goes beyond {limit} degrees')
    columns = [a + b for a, b in zip(north.columns, east.columns, strict=True)]
    return Field(columns, "place", np.hstack([north.values, east.values]), n_fitted=north.n_fitted)


def _row_label(fields: list[Field], tables: list[Table]) -> Field | None:
    """Return the field that only names the rows, if one does."""
    texts = [each for each in fields if each.kind == "text" and each.terms != "tags"]
    n_numbers = sum(each.values.shape[1] for each in fields if not each.is_spelled)
    if len(texts) != 1 or n_numbers < MIN_LABELLED_NUMBERS:
        return None
    (label,) = texts
    sample = kinds.sample_of(label.values)
    is_short = np.mean([len(text.split()) for text in sample]) <= MAX_LABEL_WORDS
    if not is_short or kinds.repeats(label.values[: tables[0].n_rows]):
        return None
    if len(tables) > 1:  # Names that both tables use are what the user is looking up.
        first, second = (t.series[c[0]] for t, c in zip(tables, label.columns, strict=True))
        return None if share_found(second, first) >= MIN_OVERLAP else label
    return label


def _weight(made: Field, weights: dict[str, float], job: Job) -> float:
    """Return the user's weight, or 1. To tell who a record is, a text weighs its entropy."""
    given = [weights[name] for side in made.columns for name in side if name in weights]
    if given:
        return float(given[0])
    if made.kind != "text" or made.terms == "tags" or job in CELL_JOBS:
        return 1
    counts = made.texts.counts(made.n_fitted)[:-1]
    shares = counts[counts > 0] / counts.sum()
    bits = -(shares * np.log2(shares)).sum()
    length = np.asarray(pc.binary_length(made.texts.distinct))[:-1] @ counts / counts.sum()
    return max(1, float(bits * math.sqrt(min(1, LONG_TEXT / float(length)))))

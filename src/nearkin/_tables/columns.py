"""What is known of a column: its kind, its categories, and how its values are written."""

import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin._tables.spelling.dates import DATE
from nearkin._tables.spelling.loose import fold, folded_places, shown
from nearkin._tables.spelling.spellings import Values
from nearkin._types import FloatArray, PicklesFields

KINDS = ("number", "date", "category", "text")
#: The cell of a category that the training rows did not have.
UNSEEN = -1
#: A column that arrives blank is pointed out if that is less likely than this, given how often it
#: was missing in training: catching a lost column against warning of one ordinary row.
BLANK_BY_CHANCE = 0.001

#: The key of the Arrow field metadata in which a table from `nearkin.read` describes a column.
_METADATA = b"nearkin"
_WRITTEN = ("kind", "missing", "unit", "decimal", "date_order", "first_year", "zone", "keep")


class TableWarning(UserWarning):
    """Part of a table was set aside, or a column arrived blank or with unseen values.

    Examples
    --------
    >>> import nearkin, warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", nearkin.TableWarning)
    """


@dataclass(frozen=True)
class Column(PicklesFields):
    """A column of a table. An empty string means that a thing is not known."""

    name: str
    #: One of `KINDS`.
    kind: str = ""
    #: Its position in the training table.
    place: int = 0
    categories: list[str] = field(default_factory=list)
    #: The values that stand for missing, beside the usual words.
    missing: list[str] = field(default_factory=list)
    unit: str = ""
    decimal: str = ""
    #: "dmy" or "mdy".
    date_order: str = ""
    #: Two-digit years lie in the hundred years from this one.
    first_year: int | None = None
    #: The time zone whose clock the dates follow.
    zone: str = ""
    #: What a text is split into: "words", "letters" (words and runs of letters) or "tags".
    terms: str = ""
    #: Whether the user asked for the column, so that it is never set aside.
    keep: bool = False
    #: The share of the training rows in which it was missing.
    missing_share: float = 0.0

    @property
    def is_numeric(self) -> bool:
        """Whether its cells are quantities, as opposed to codes for categories or texts."""
        return self.kind in ("number", "date")

    @property
    def arrow_type(self) -> pa.DataType:
        """The type of its values once they have been read."""
        return {"number": pa.float64(), "date": DATE}.get(self.kind, pa.string())

    def as_field(self) -> pa.Field:
        """Return an Arrow field that carries the column's kind and how it was written."""
        written = {key: value for key in _WRITTEN if (value := getattr(self, key))}
        return pa.field(self.name, self.arrow_type, metadata={_METADATA: json.dumps(written)})

    @classmethod
    def from_field(cls, field: pa.Field) -> Self | None:
        """Return the column that `as_field` described, if it made this field."""
        stored = field.metadata and field.metadata.get(_METADATA)
        return cls(field.name, **json.loads(stored)) if stored else None

    def spelled_like(self, other: "Column") -> Self:
        """Return the column with the spellings of its namesake in another table as defaults."""
        return replace(
            self,
            kind=self.kind or ("" if other.is_numeric else "category"),
            missing=[*self.missing, *other.missing],
            unit=other.unit,
            decimal=other.decimal,
            date_order=other.date_order,
            first_year=other.first_year,
            zone=other.zone,
        )

    @cached_property
    def exact_codes(self) -> dict[Any, int]:
        return {category: code for code, category in enumerate(self.categories)}

    @cached_property
    def _loose_codes(self) -> dict[str, int | None]:
        return folded_places(self.categories)

    def _code(self, text: str) -> int:
        code = self.exact_codes.get(text)
        if code is None:
            code = self._loose_codes.get(fold(text))
        return UNSEEN if code is None else code

    def codes(self, strings: Values) -> FloatArray:
        """Return each value's place among the categories: NaN if missing, or else `UNSEEN`."""
        distinct = pc.unique(strings)
        codes = [np.nan if text is None else self._code(text) for text in distinct.to_pylist()]
        return np.array(codes, np.float64)[np.asarray(pc.index_in(strings, distinct))]

    def unseen(self, strings: Values) -> list[str]:
        """Return the values that are none of the categories."""
        distinct = pc.unique(strings).drop_null().cast(pa.string()).to_pylist()
        return [text for text in distinct if self._code(text) == UNSEEN]

    def unseen_remark(self, strings: Values) -> str | None:
        """Return a sentence on new rows' values that training did not have, if there are any."""
        if self.kind != "category" or not (new := self.unseen(strings)):
            return None
        listed = ", ".join(map(shown, new[:3])) + f" and {len(new) - 3:,} more" * (len(new) > 3)
        return f'Column "{self.name}" has values that have not been seen before: {listed}.'

    def blank_remark(self, n_rows: int) -> str | None:
        """Return a sentence on `n_rows` new rows that all lack a value, if that is surprising."""
        if n_rows < 2 or self.missing_share**n_rows >= BLANK_BY_CHANCE:
            return None
        return f'Column "{self.name}" is blank, though it had values in training.'


def unnamed(place: object) -> str:
    """Return what a column of a bare array is called, as in scikit-learn."""
    return f"x{place}"

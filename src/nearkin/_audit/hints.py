"""What a column's name suggests. No table can prove what its new rows will be like."""

import re

_PEOPLE = {
    *("patient", "subject", "subj", "participant", "person", "individual", "respondent"),
    *("volunteer", "speaker", "writer", "user", "customer", "client", "student", "pupil"),
    *("employee", "donor"),
}
# These name an ID as often as a count or a kind.
_UNITS = {"member", "household", "family", "animal", "session"}
_IDS = {"id", "uid", "uuid", "guid", "pid", "qid", "idcode", "ident", "identifier", "key", "mrn"}
_NUMBERING = {"no", "nr", "nbr", "num", "number", "code", "name", "ref", "hash"}
_PLACES_AND_KINDS = {
    *("zip", "zipcode", "postcode", "postal", "city", "town", "county", "state", "country"),
    *("region", "district", "province", "suburb", "neighborhood", "neighbourhood"),
    *("type", "category", "class", "genre", "brand", "make", "model", "year"),
}
_DATES = {"date", "datetime", "timestamp"}
_PERIODS = {"time", "year", "yr", "quarter", "month", "week", "day", "period", "step", "t"}
_NOT_THE_ROWS_TIME = {"birth", "birthday", "birthdate", "born", "dob", "built", "founded"}


def _words(name: str) -> list[str]:
    """PatientID, patient_id and "Patient id" have the same two."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def is_a_persons(name: str) -> bool:
    """Whether a name is like patient_no: new rows will then be of new people."""
    words = set(_words(name))
    stems = {word.removesuffix(ending) for word in words for ending in ("", *_IDS, *_NUMBERING)}
    return bool(stems & _PEOPLE) and (len(words - _IDS - _NUMBERING) == 1 or bool(words & _IDS))


def is_an_ids(name: str) -> bool:
    words = set(_words(name))
    rest = words - _NUMBERING
    return bool(words & _IDS) or bool(rest and rest <= _UNITS)


def is_a_places_or_kinds(name: str) -> bool:
    """Whether a name is like zip_code or type_id: new rows will then have known values."""
    return not _PLACES_AND_KINDS.isdisjoint(_words(name))


def is_a_dates(name: str) -> bool:
    """Whether it is named as 20240131 or seconds since 1970 would be, unlike sales_to_date."""
    words = _words(name)
    return "to" not in words and not _DATES.isdisjoint(words[-1:])


def is_a_periods(name: str) -> bool:
    """Whether a name is like year, which may be the row's own time or only one of its traits."""
    return not _PERIODS.isdisjoint(_words(name))


def is_another_times(name: str) -> bool:
    """Whether a name is like date_of_birth, which is not when the row happened."""
    return not _NOT_THE_ROWS_TIME.isdisjoint(_words(name))

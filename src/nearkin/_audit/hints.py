"""What a column's name suggests. No table can prove what its new rows will be like."""

from nearkin._tables.spelling.words import words_of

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


def names_a_person(name: str) -> bool:
    """Whether a name is like patient_no: new rows will then be of new people."""
    words = set(words_of(name))
    stems = {word.removesuffix(ending) for word in words for ending in ("", *_IDS, *_NUMBERING)}
    return bool(stems & _PEOPLE) and (len(words - _IDS - _NUMBERING) == 1 or bool(words & _IDS))


def names_an_id(name: str) -> bool:
    words = set(words_of(name))
    rest = words - _NUMBERING
    return bool(words & _IDS) or bool(rest and rest <= _UNITS)


def names_a_place_or_kind(name: str) -> bool:
    """Whether a name is like zip_code or type_id: new rows will then have known values."""
    return not _PLACES_AND_KINDS.isdisjoint(words_of(name))


def names_a_date(name: str) -> bool:
    """Whether it is named as 20240131 or seconds since 1970 would be, unlike sales_to_date."""
    words = words_of(name)
    return "to" not in words and not _DATES.isdisjoint(words[-1:])


def names_a_period(name: str) -> bool:
    """Whether a name is like year, which may be the row's own time or only one of its traits."""
    return not _PERIODS.isdisjoint(words_of(name))


def names_another_time(name: str) -> bool:
    """Whether a name is like date_of_birth, which is not when the row happened."""
    return not _NOT_THE_ROWS_TIME.isdisjoint(words_of(name))

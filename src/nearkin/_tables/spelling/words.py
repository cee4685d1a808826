"""Split a column's name into its words."""

import re


def words_of(name: str) -> list[str]:
    """PatientID, patient_id and "Patient id" have the same two."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]

"""Fit users' text into a message, a table or a picture."""


def shortened(text: str, length: int, *, keep_end: bool = False) -> str:
    """Return text of at most `length` characters. Long names often differ only at their end."""
    if len(text) <= length:
        return text
    if not keep_end:
        return text[: length - 3] + "..."
    n_last = length // 3
    return f"{text[: length - n_last - 1]}…{text[-n_last:]}"


def brief(value: object, length: int, *, keep_end: bool = False) -> str:
    """Return a value `shortened`, on one line, and without anything that a terminal would obey."""
    text = shortened(str(value), length, keep_end=keep_end)
    return "".join(letter if letter.isprintable() else " " for letter in text)

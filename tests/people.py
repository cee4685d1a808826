"""Generated people, and copies of them with typing slips."""

import numpy as np
import pandas as pd


def words(rng, n, syllables=3):
    letters = [rng.choice(list(part), n) for part in ("bdfgklmnprstvz", "aeiou") * syllables]
    return np.array(["".join(word).title() for word in zip(*letters, strict=True)])


def people(n, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "first": rng.choice(words(rng, 200, 2), n),
            "last": rng.choice(words(rng, 500), n),
            "address": rng.integers(1, 99, n).astype(str) + " " + words(rng, n),
            "town": rng.choice(words(rng, 80), n),
            "born": pd.to_datetime(rng.integers(0, 15_000, n), unit="D"),
        }
    )


def mistyped(table, seed=0):
    """Drop a letter from one cell of text in six, and blank one in twenty."""
    rng = np.random.default_rng(seed)

    def slip(text):
        at = rng.integers(len(text))
        return rng.choice([text[:at] + text[at + 1 :], None, text], p=[0.17, 0.05, 0.78])

    changed = {name: cells.map(slip) for name, cells in table.select_dtypes("str").items()}
    return table.assign(**changed).reset_index(drop=True)


def pairs_of(links):
    return set(zip(links["left"], links["right"], strict=True))


def f1(found, true):
    return 2 * len(found & true) / (len(found) + len(true))

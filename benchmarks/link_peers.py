"""What benchmarks.link compares with: the usual TF-IDF recipe, and Splink."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfVectorizer

#: Partners that the recipe considers for each row.
N_CANDIDATES = 10
#: Splink compares two people who agree in any of these.
PEOPLE_BLOCKS = [
    ("given_name", "surname"),
    ("suburb", "postcode"),
    ("born",),
    ("address",),
    ("surname", "postcode"),
    ("given_name", "suburb"),
]


def recipe_cosines(left: pd.DataFrame, right: pd.DataFrame) -> np.ndarray:
    """Return (left row, right row): the cosine of TF-IDF of 3-grams, with all columns joined."""
    texts = [
        table.astype(object).fillna("").astype(str).agg(" ".join, axis=1) for table in (left, right)
    ]
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), sublinear_tf=True)
    vectors = sp.csr_array(vectorizer.fit_transform(pd.concat(texts)))
    return (vectors[: len(left)] @ vectors[len(left) :].T).toarray()


def recipe_links(cosines: np.ndarray) -> np.ndarray:
    """Return one-to-one links, the best first."""
    right = np.argsort(-cosines, axis=1)[:, :N_CANDIDATES].ravel()
    left = np.arange(len(cosines)).repeat(N_CANDIDATES)
    return greedy(np.column_stack([left, right]), cosines[left, right])


def greedy(pairs: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Take pairs from the highest score down, each row once."""
    partners = {}
    taken = set()
    for left, right in pairs[np.argsort(-scores, kind="stable")].tolist():
        if left not in partners and right not in taken:
            partners[left] = right
            taken.add(right)
    return np.reshape(list(partners.items()), (-1, 2))


def splink_people(left: pd.DataFrame, right: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Link `link_tables.people` with Splink's own comparisons for names, dates and addresses."""
    import splink.comparison_library as compare

    comparisons = [
        compare.NameComparison("given_name"),
        compare.NameComparison("surname"),
        compare.DateOfBirthComparison("born", input_is_string=True, datetime_format="%Y%m%d"),
        compare.DamerauLevenshteinAtThresholds("address", [1, 2]),
        compare.JaroWinklerAtThresholds("suburb").configure(term_frequency_adjustments=True),
        compare.DamerauLevenshteinAtThresholds("postcode", 1),
    ]
    return _splink(left, right, comparisons, PEOPLE_BLOCKS)


def splink_people_lean(left: pd.DataFrame, right: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Link the same with Splink set up for speed: cheap fuzzy comparisons, and four blocks."""
    import splink.comparison_library as compare

    comparisons = [
        compare.LevenshteinAtThresholds(name, [1, 2])
        if name in ("postcode", "born")
        else compare.JaroWinklerAtThresholds(name, [0.9])
        for name in left
    ]
    return _splink(left, right, comparisons, PEOPLE_BLOCKS[:4])


def splink_any(left: pd.DataFrame, right: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Link any two tables: Jaro-Winkler on every column, blocked on each one's first letters."""
    import splink.comparison_library as compare

    left, right = (
        table.apply(lambda c: c.astype("str").str.lower().str.removesuffix(".0"))
        for table in (left, right)
    )
    comparisons = [compare.JaroWinklerAtThresholds(name, [0.9, 0.8, 0.7]) for name in left]
    varied = [name for name in left if left[name].nunique() > 50]
    return _splink(left, right, comparisons, [(f"substr({name}, 1, 6)",) for name in varied])


def _splink(left, right, comparisons, blocks) -> tuple[np.ndarray, np.ndarray]:
    """Train as Splink's tutorial does, on the first two blocks. Return pairs and their weights."""
    from splink import DuckDBAPI, Linker, SettingsCreator, block_on

    rules = [block_on(*block) for block in blocks]
    settings = SettingsCreator(
        link_type="link_only",
        comparisons=comparisons,
        blocking_rules_to_generate_predictions=rules,
        probability_two_random_records_match=0.5 / max(len(left), len(right)),
        retain_matching_columns=False,
    )
    database = DuckDBAPI()
    tables = [
        database.register(table.assign(unique_id=np.arange(len(table))), table_name=name)
        for name, table in {"a": left, "b": right}.items()
    ]
    linker = Linker(tables, settings, log_level="CRITICAL")
    linker.training.estimate_u_using_random_sampling(max_pairs=1e6, seed=0)
    for rule in rules[:2]:
        linker.training.estimate_parameters_using_expectation_maximisation(
            rule, estimate_without_term_frequencies=True
        )
    found = linker.inference.predict(threshold_match_probability=0.01).as_pandas_dataframe()
    return found[["unique_id_l", "unique_id_r"]].to_numpy(), found["match_weight"].to_numpy()

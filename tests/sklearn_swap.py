"""A pytest plugin under which scikit-learn's own test files exercise nearkin's classes.

``PYTHONPATH=tests pytest -p sklearn_swap --pyargs sklearn.neighbors.tests.test_neighbors``
"""

import pytest

#: The tests that no drop-in can be held to, and why.
LEFT_OUT = {
    "test_auto_algorithm": "reads scikit-learn's own choice of index",
    "test_neighbors_minkowski_semimetric_algo_warn": "reads scikit-learn's own choice of index",
    "test_lof": "calls a private method",
    "test_lof_precomputed": "calls a private method",
    "test_k_and_radius_neighbors_duplicates": "wants equal rows in another order than by row",
}


def pytest_configure(config):
    # These bind scikit-learn's neighbours as they are imported, and must keep the originals.
    from sklearn import cluster, impute, manifold, neighbors  # noqa: F401

    import nearkin

    ours = {name: getattr(nearkin, name) for name in nearkin.__all__}
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    for module in (neighbors, impute):
        for name in ours.keys() & module.__all__:
            patch.setattr(module, name, ours[name])


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if item.originalname not in LEFT_OUT]


def pytest_terminal_summary(terminalreporter):
    from sklearn import neighbors

    terminalreporter.write_line(f"Tested {neighbors.NearestNeighbors.__module__}")

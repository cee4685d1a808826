import importlib
import sys

import pytest

import nearkin.dask


def test_without_a_client_the_error_says_to_make_one():
    with pytest.raises(ValueError, match=r"create a distributed\.Client"):
        nearkin.dask.NearestNeighbors(1).fit([[0.0]])


def test_without_dask_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "nearkin.dask")
    with pytest.raises(ImportError, match=r"dask extra: pip install"):
        importlib.import_module("nearkin.dask")

import pytest

from nearkin._search.plan import forms


@pytest.fixture(autouse=True)
def rows_keep_their_form(request, monkeypatch):
    """A test that sets sparse rows against dense ones must really search each in its own form."""
    if not request.module.__name__.endswith("test_forms"):
        monkeypatch.setattr(forms, "_FULL_GROWTH", -1)
        monkeypatch.setattr(forms, "_SPARSE_SHARE", -1)

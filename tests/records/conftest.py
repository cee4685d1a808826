import warnings

import pytest

import nearkin


@pytest.fixture(autouse=True)
def _without_table_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", nearkin.TableWarning)
        yield

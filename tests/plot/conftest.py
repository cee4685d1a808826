import pytest
from matplotlib.figure import Figure

from nearkin.plot import _maps


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(autouse=True)
def coarse_backgrounds(monkeypatch):
    monkeypatch.setattr(_maps, "REGION_PIXELS", (30, 40))
    monkeypatch.setattr(_maps, "CELL_PIXELS", (60, 80))

import gpu
import pytest


@pytest.fixture
def device(monkeypatch):
    """Skips a test where there is no GPU."""
    return gpu.need_gpu(monkeypatch)


@pytest.fixture
def queries_on_gpu(device, monkeypatch):
    return gpu.count_queries(monkeypatch)


@pytest.fixture
def torch(device):
    return pytest.importorskip("torch")

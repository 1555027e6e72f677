import pytest


@pytest.fixture(autouse=True)
def everything_is_hot(request, monkeypatch):
    """Small inputs take the paths of large ones, unless a test asks for the `true_counts`."""
    if "true_counts" not in request.fixturenames:
        monkeypatch.setattr("tilery.fallback.costs.HOT", 1)


@pytest.fixture
def true_counts():
    pass

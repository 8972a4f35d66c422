import pytest


@pytest.fixture(autouse=True)
def _compile_nothing(monkeypatch):
    monkeypatch.setenv("CVTOOL_BACKEND", "torch")

import os

import pytest


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CVTOOL_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def in_torch(monkeypatch):
    """Converting every family takes a minute, so it is done only with CVTOOL_BACKEND=openvino."""
    monkeypatch.setenv("CVTOOL_BACKEND", os.environ.get("CVTOOL_BACKEND", "torch"))

"""Fixtures for every test: private state, and the real parts that a test may need."""

import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support import need_bubblewrap, need_docker

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """A fresh `AHP_HOME`, and none of the developer's own keys or settings."""
    for name in list(os.environ):
        if (name.startswith(("AHP_", "OPENAI_", "ANTHROPIC_", "OTEL_")) and name != "AHP_CACHE_DIR") or name in (
            "DISABLE_CACHE",
            "FORCE_FAILURE",
        ):
            monkeypatch.delenv(name)
    path = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("AHP_HOME", str(path))
    return path


@pytest.fixture(params=["bubblewrap", "docker"])
def backend(request):
    """Runs a test once on each isolating backend."""
    {"bubblewrap": need_bubblewrap, "docker": need_docker}[request.param]()
    return request.param

import os
from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, settings

_PLUGINS = ("shared", "redis", "provider", "fleet")
pytest_plugins = [f"tests.support.{name}" for name in _PLUGINS if find_spec(f"tests.support.{name}")]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    """No setting, key or proxy of the machine reaches a test."""
    for name in list(os.environ):
        if name.upper().startswith(("FAIRLANE_", "OTEL_", "OPENAI_", "TIKTOKEN_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)

import os

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = [f"tests.support.{name}" for name in ("shared", "redis", "provider", "fleet")]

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


def pytest_make_parametrize_id(val, argname):
    """Workers must agree on every test's name, and bytes may hold a time, as gzip's do. Long values make no name."""
    if isinstance(val, bytes) or (isinstance(val, str) and len(val) > 80):
        return argname
    return None

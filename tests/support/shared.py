"""Other people's data, kept in `shared/` beside the checkout. Tests that need it skip where it is missing."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"


def shared_path(name):
    path = SHARED / name
    if not path.exists():
        pytest.skip(f"needs ../shared/{name}")
    return path


@pytest.fixture
def vocabularies(monkeypatch):
    """The folder of OpenAI's vocabularies, also set as TIKTOKEN_CACHE_DIR."""
    folder = shared_path("tiktoken")
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(folder))
    return folder

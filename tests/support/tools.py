"""Optional tools, such as Node.js and Chromium."""

import os

import pytest


def require(found, name):
    """Skips the test if the tool is missing. CI installs them all, so there it fails instead."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name}")
    return found

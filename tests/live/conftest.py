"""A real llama.cpp server on loopback. `make test-live` runs these tests; `make test` does not."""

import contextlib
import subprocess
import sys

import httpx
import psutil
import pytest

from tests.support.fleet import MODEL
from tests.support.shared import ROOT
from tests.support.waiting import eventually

TOOLS = ROOT / ".tools"
SERVER_SLOTS = 4  # more than any test's pool has, so that a call too many would run and be seen


def pytest_collection_finish(session):
    """Before the first test, whose timeout a first download would outlast."""
    if not session.config.option.collectonly:
        subprocess.run([ROOT / "tests/live/install.sh", sys.executable], check=True)


class Llama:
    def __init__(self, origin, http):
        self.origin, self.http = origin, http

    def pool(self, **settings):
        return {"provider": "llamacpp", "base_url": f"{self.origin}/v1", **settings}

    async def busy(self):
        return sum(slot["is_processing"] for slot in (await self.http.get("/slots")).json())

    async def is_healthy(self):
        with contextlib.suppress(httpx.TransportError):
            return (await self.http.get("/health")).status_code == 200


@pytest.fixture
async def llama(request, tmp_path):
    """Its parameter, if any, replaces the `--metrics` flag."""
    command = [TOOLS / "llama.cpp/bin/llama-server", "--model", TOOLS / "tiny.gguf", "--alias", MODEL]
    command += ["--host", "127.0.0.1", "--port", "0", "--threads", "1", "--chat-template", "chatml"]
    command += ["--parallel", str(SERVER_SLOTS), "--ctx-size", "65536", *getattr(request, "param", ["--metrics"])]
    with (tmp_path / "llama.log").open("wb") as log:
        process = psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        ports = await eventually(lambda: [c.laddr.port for c in process.net_connections() if c.status == "LISTEN"])
        origin = f"http://127.0.0.1:{ports[0]}"
        async with httpx.AsyncClient(base_url=origin, timeout=120, trust_env=False) as http:
            server = Llama(origin, http)
            await eventually(server.is_healthy)
            yield server
    finally:
        process.kill()
        process.wait()

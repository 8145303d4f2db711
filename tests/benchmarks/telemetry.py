"""CPU time that telemetry adds to a call, with its threads: `python -m tests.benchmarks.telemetry 2>/dev/null`.

Finished calls are fed to the real Telemetry, on a private Redis. The collector is another process.
"""

import asyncio
import multiprocessing
import os
import tempfile
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import uvloop

from fairlane.gateway.admission.call import Attempt, Call, new_request_id
from fairlane.gateway.control.identity import Identity
from fairlane.gateway.ledger.private_redis import PrivateRedis
from fairlane.gateway.ledger.store import Store
from fairlane.gateway.server.process import settle_garbage_collector
from fairlane.gateway.server.settings import Settings
from fairlane.gateway.telemetry.telemetry import Telemetry
from fairlane.policies.amounts import Envelope, Usage
from fairlane.policies.endpoints import Endpoint
from fairlane.policies.parsing import parse_policy

CALLS, CALLS_PER_S, CALLS_AT_ONCE = 6000, 1500, 50
POLICY = "{version: 1, pools: {main: {base_url: 'http://127.0.0.1/v1', models: [gpt-4o]}}, tenants: {t0: {}}}"


class Discard(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")


def finished_call(number):
    call = Call(new_request_id(), Identity(f"t{number % 4}", "k_0123456789ab"), Endpoint.CHAT, {}, b"")
    now = call.asked_at = call.ended_at = time.monotonic()
    call.model, call.call_class, call.pool, call.outcome = "gpt-4o", "interactive", "main", "completed"
    call.envelope, call.usage, call.output_cap, call.status = Envelope(120, 256), Usage(118, 40), 256, 200
    call.attempts, call.response_id = [Attempt("main", now, now, now, 200)], f"chatcmpl-{os.urandom(15).hex()}"
    return call


async def cpu_per_call_us(store, call_log):
    calls = [finished_call(number) for number in range(CALLS)]
    control = SimpleNamespace(policy=parse_policy(POLICY))
    async with Telemetry(store, Settings(call_log=call_log, log_format="json"), control) as telemetry:
        settle_garbage_collector()
        began_s = time.process_time()
        for number, call in enumerate(calls):
            telemetry.began(call)
            telemetry.ended(call)
            if number % CALLS_AT_ONCE == 0:
                await asyncio.sleep(CALLS_AT_ONCE / CALLS_PER_S)
    return (time.process_time() - began_s) / CALLS * 1e6


async def main(collector_url):
    with tempfile.TemporaryDirectory() as folder:
        async with PrivateRedis(Path(folder)) as redis, Store(redis.url) as store:
            print(f"records for explain:   {await cpu_per_call_us(store, False):6.1f} us a call")
            print(f"and the call log:      {await cpu_per_call_us(store, True):6.1f}")
            os.environ.update(OTEL_EXPORTER_OTLP_ENDPOINT=collector_url, OTEL_TRACES_SAMPLER="parentbased_traceidratio")
            for ratio in (0.0, 0.1, 1.0):
                os.environ["OTEL_TRACES_SAMPLER_ARG"] = str(ratio)
                print(f"and traces of {ratio:4.0%}:    {await cpu_per_call_us(store, True):6.1f}")


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Discard)
    multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True).start()
    uvloop.run(main(f"http://127.0.0.1:{server.server_port}"))

"""An OTLP/HTTP collector on loopback, which decodes what it gets with the protocol's own definitions."""

import asyncio
import threading
from dataclasses import dataclass

from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.waiting import PATIENCE_S, eventually


@dataclass
class Span:
    name: str
    trace_id: str
    span_id: str
    parent_id: str
    attributes: dict
    resource: dict
    raw: object


def attributes_of(message):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in message.attributes}


class Collector:
    def __init__(self):
        self.spans, self.bodies, self.headers = [], [], []
        self.answering = asyncio.Event()  # clear it, and exports hang
        self.answering.set()

    async def __aenter__(self):
        app = web.Application()
        app.router.add_post("/v1/traces", self._receive)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.variables = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self._runner.addresses[0][1]}",
            "OTEL_EXPORTER_OTLP_TIMEOUT": str(100 * PATIENCE_S),  # the exporter never resends, or gives up
            "OTEL_BSP_SCHEDULE_DELAY": "20",
        }
        return self

    async def __aexit__(self, *_):
        self.answering.set()
        # An exporter that outlived its collector would go on retrying, and warning, into later tests.
        await eventually(lambda: all(thread.name != "fairlane-last-export" for thread in threading.enumerate()))
        await self._runner.cleanup()

    def configure(self, monkeypatch, **more):
        for name, value in (self.variables | more).items():
            monkeypatch.setenv(name, value)

    async def trace_of(self, answer, count):
        """The first `count` spans in the trace of the call that got this answer."""

        def spans():
            wanted = answer.headers["x-request-id"]
            traces = {span.trace_id for span in self.spans if span.attributes.get("fairlane.request_id") == wanted}
            found = [span for span in self.spans if span.trace_id in traces]
            return len(found) >= count and found

        return await eventually(spans)

    async def _receive(self, request):
        self.bodies.append(body := await request.read())
        self.headers.append(request.headers)
        for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
            for span in (span for scope in batch.scope_spans for span in scope.spans):
                ids = (span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex())
                self.spans.append(Span(span.name, *ids, attributes_of(span), attributes_of(batch.resource), span))
        await self.answering.wait()
        return web.Response(content_type="application/x-protobuf")

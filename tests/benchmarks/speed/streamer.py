"""A provider whose streams have `max_tokens` events, `user` seconds apart. It reads large bodies without parsing."""

import asyncio
import json
import sys

import uvloop
from aiohttp import web

from tests.benchmarks.speed.stage import ANSWER

_HEAD = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "gpt-4o"}
_WORD = {**_HEAD, "choices": [{"index": 0, "delta": {"content": " word"}, "finish_reason": None}], "usage": None}
EVENT = f"data: {json.dumps(_WORD)}\n\n".encode()
ENDING = f"data: {json.dumps({**_HEAD, 'choices': [], 'usage': ANSWER['usage']})}\n\ndata: [DONE]\n\n".encode()


async def generate(request):
    if request.content_length > 10_000:
        await request.release()
        return web.json_response(ANSWER)
    body = json.loads(await request.read())
    if not body.get("stream"):
        return web.json_response(ANSWER)
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    for _ in range(body["max_tokens"]):
        await response.write(EVENT)
        await asyncio.sleep(float(body["user"]))
    await response.write(ENDING)
    return response


if __name__ == "__main__":
    app = web.Application()
    app.router.add_post("/v1/chat/completions", generate)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), backlog=8192, print=None, loop=uvloop.new_event_loop())

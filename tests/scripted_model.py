"""A loopback server that speaks the Messages API, so that the real anthropic SDK runs against scripted replies.

with ScriptedModel() as model:
    model.will(status(529), facts(add("Ines lives in Porto")))
    async with AsyncMemory(model.settings(dir=folder)) as memory:  # or over_stdio(**model.env)
        await memory.add("I moved to Porto", user_id="ines", async_mode=False)
    assert model.requests[-1].data["messages"][0]["content"] == "I moved to Porto"

A reply is a dict (the model's JSON answer), a str (its raw text), a `Response`, a `Held` reply, or a function from the
`Request` to one of these. Once the script has run out, `model.otherwise` answers.
"""

import json
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anyio

from mcp_memory import Settings

KEY = "made-up-key"
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


@dataclass
class Request:
    path: str
    headers: dict
    body: dict

    @property
    def system(self):
        return self.body["system"]

    @property
    def data(self):
        """The JSON object of the user turn."""
        return json.loads(self.body["messages"][0]["content"])

    @property
    def said(self):
        return [each["content"] for each in self.data["messages"]]

    def id_of(self, text):
        """The id under which the model was shown this memory."""
        return next(each["id"] for each in self.data["memories"] if each["text"] == text)


@dataclass
class Response:
    body: dict | str
    status: int = 200
    headers: dict = field(default_factory=dict)


class Held:
    """A reply that hangs until `release()`. `await held.reached()` returns once the request has come."""

    def __init__(self, reply=None):
        self.reply = reply
        self.asked, self.released = threading.Event(), threading.Event()

    async def reached(self):
        assert await anyio.to_thread.run_sync(self.asked.wait, 60), "the model was never asked"

    def release(self):
        self.released.set()


def message(*blocks, stop_reason="end_turn"):
    content = [{"type": "text", "text": each} if isinstance(each, str) else each for each in blocks]
    usage = {"input_tokens": 1, "output_tokens": 1}
    fields = {"id": "msg_1", "type": "message", "role": "assistant", "model": "scripted", "stop_sequence": None}
    return Response({**fields, "content": content, "stop_reason": stop_reason, "usage": usage})


def status(code, said="Scripted error", headers=None):
    """An API error. Unless given other headers, it has the SDK retry without a pause."""
    body = {"type": "error", "error": {"type": _ERROR_TYPES.get(code, "api_error"), "message": said}}
    return Response(body, code, headers or {"retry-after-ms": "1"})


def facts(*each):
    return {"facts": list(each)}


def add(text, **fields):
    return {"event": "ADD", "id": None, "text": text, "speaker": None, "categories": [], "relations": [], **fields}


def echo(request):
    """Makes one fact of each message of an add, and finds no preference in an observed exchange."""
    if "messages" not in request.data:
        return {"preferences": [], "stop_remembering_quote": None}
    return facts(*(add(each["content"], speaker=each.get("name")) for each in request.data["messages"]))


async def ended(memory, event_id):
    """The event of a job, once it has succeeded or failed."""
    with anyio.fail_after(60):
        while (event := await memory.get_event(event_id)).status in ("PENDING", "RUNNING"):
            await anyio.sleep(0.02)
    return event


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self, otherwise=echo):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.otherwise = otherwise
        self.requests = []
        self._script = deque()
        self._held = []
        self._turn = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        for held in self._held:
            held.release()
        self.shutdown()
        self.server_close()

    @property
    def env(self):
        """The variables that turn extraction on in a server process."""
        return {"MCP_MEMORY_EXTRACTION": "on", "ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": self.url}

    def settings(self, **others):
        return Settings(**{"extraction": True, "anthropic_api_key": KEY, "anthropic_base_url": self.url, **others})

    def will(self, *replies):
        self._script.extend(replies)

    def hold(self, reply=None):
        """Adds a hanging reply to the script. Once released it is `reply`, or what `otherwise` gives."""
        self.will(held := Held(reply))
        return held

    def answer(self, request):
        with self._turn:
            self.requests.append(request)
            reply = self._script.popleft() if self._script else self.otherwise
        while not isinstance(reply, Response):
            if isinstance(reply, Held):
                self._held.append(reply)
                reply.asked.set()
                reply.released.wait()
                reply = self.otherwise if reply.reply is None else reply.reply
            elif callable(reply):
                reply = reply(request)
            else:
                reply = message(reply if isinstance(reply, str) else json.dumps(reply))
        return reply


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.answer(Request(self.path, headers, body))
        is_json = isinstance(reply.body, dict)
        content = (json.dumps(reply.body) if is_json else reply.body).encode()
        kind = "application/json" if is_json else "text/html"
        with suppress(ConnectionError):  # The client timed out or was killed, as the test meant it to be.
            self.send_response(reply.status)
            for name, value in {"content-type": kind, "content-length": len(content), **reply.headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass

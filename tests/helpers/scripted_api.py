"""An HTTP server on loopback that records requests and plays replies, and tools to call it with."""

import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from toolmint.codegen._rendering.results import request_code
from toolmint.integrations.langchain import structured_tool
from toolmint.runtime import (
    Executor,
    MemoryStore,
    Policy,
    Registry,
    Schema,
    ToolDefinition,
    ToolSpec,
)
from toolmint.runtime import http as runtime_http

from support import request


class Arrival(NamedTuple):
    method: str
    target: str
    headers: object
    body: bytes
    port: int


def answer(status=200, body=b"", kind="application/json", **headers):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()

    def play(handler):
        handler.send_response_only(status)
        given = {name.replace("_", "-"): value for name, value in headers.items()}
        for name, value in ({"Content-Type": kind, "Content-Length": len(data)} | given).items():
            if value is not None:
                handler.send_header(name, str(value))
        handler.end_headers()
        handler.wfile.write(b"" if handler.command == "HEAD" else data)

    return play


def hang_up(handler):
    handler.close_connection = True


def hang(handler):
    handler.server.released.wait()
    hang_up(handler)


def both(first, second):
    return lambda handler: (first(handler), second(handler))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):
            super().handle()

    def play(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        target, api = self.requestline.split(" ")[1], self.server
        api.arrivals.append(
            Arrival(self.command, target, self.headers, body, self.client_address[1])
        )
        (api.script.pop(0) if api.script else api.usual)(self)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = play


class Api(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.arrivals, self.script, self.usual = [], [], answer(200, "ok")
        self.released = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def plays(self, *script):
        self.script = list(script)

    @property
    def only(self):
        (arrival,) = self.arrivals
        return arrival

    def __exit__(self, *raised):
        self.released.set()
        self.shutdown()
        self.server_close()


def deaf_socket():
    """Holds a port, and refuses every connection to it."""
    held = socket.socket()
    held.bind(("127.0.0.1", 0))
    return held


def operation(
    session, method="GET", path="/t", *, policy=None, bound=None, credentials=None, **http
):
    """A tool called `act`, whose schema takes any arguments."""
    hints = {"readOnlyHint": method in ("GET", "HEAD"), "idempotentHint": method == "PUT"}
    definition = ToolDefinition(
        name="act",
        source_name="things/act",
        input_schema=Schema({"type": "object", "properties": {"id": {}}}),
        annotations=hints,
        bound=list(bound or ()),
        credentials=list(credentials or ()),
        http=request_of({"method": method, "path": path, **http}),
    )

    async def handler(arguments, context):
        return await session.execute("things/act", arguments, context)

    return ToolSpec(
        definition,
        handler,
        policy=policy or Policy(),
        bound=bound or {},
        credentials=credentials or {},
    )


def alone(spec):
    return Executor(Registry([spec]), store=MemoryStore())


def message_of(spec, arguments=None):
    """What a model gets."""
    return structured_tool(spec).invoke(request("act", arguments or {}))


def request_of(given):
    """What a generated module makes of an entry's `http`."""
    return eval(request_code(given), {"http": runtime_http})

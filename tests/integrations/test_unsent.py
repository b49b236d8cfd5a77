"""A write that never left is not in doubt, whichever session held it."""

import asyncio
import ssl
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

import pytest
from toolmint.integrations.http import HttpSession
from toolmint.integrations.mcp import McpSession
from toolmint.runtime import Executor, NotDelivered, Policy, ToolTimeout

from certificates import certificate
from raw_server import Handler
from scripted_api import Api, hang
from support import eventually, in_run

POST = {"openapi": "3.1.0", "paths": {"/act": {"post": {"operationId": "act", "responses": {}}}}}
SESSIONS = pytest.mark.parametrize("kind", [HttpSession, McpSession.http])


@pytest.fixture
def executor_for(build, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    package = build(POST).package

    def executor_for(session, **policy):
        package.Toolkit(session, executor=(executor := Executor()), default_policy=Policy(**policy))
        return executor

    return executor_for


@pytest.fixture
def proxy(monkeypatch, tmp_path):
    """It gives its `refusal` to each CONNECT. With none, it plays an MCP server in the tunnel."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(path := certificate(tmp_path / "server.pem"))

    class Tunnel(BaseRequestHandler):
        def handle(self):
            assert self.request.recv(4096).startswith(b"CONNECT")
            if server.refusal is None:
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                with tls.wrap_socket(self.request, server_side=True) as inside:
                    Handler(inside, self.client_address, server)
                return
            server.refused += 1
            (
                server.stopping.wait()
                if server.refusal == "silence"
                else self.request.send(server.refusal)
            )

    with ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.settings, server.stopping = {"log": str(tmp_path / "log")}, threading.Event()
        server.refusal, server.refused, server.daemon_threads = None, 0, True
        server.url = f"https://127.0.0.1:{server.server_address[1]}"
        monkeypatch.setenv("https_proxy", server.url.replace("https", "http"))
        monkeypatch.setenv("no_proxy", "none.invalid")
        monkeypatch.setenv("SSL_CERT_FILE", str(path))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.stopping.set()
        server.shutdown()


def test_of_cancelled_writes_only_those_that_left_are_in_doubt(executor_for):
    async def cancel_all(executor):
        calls = [executor.run("act", {}, context=in_run()) for _ in range(130)]
        together = asyncio.gather(*calls, return_exceptions=True)
        await asyncio.to_thread(eventually, lambda: len(api.arrivals) == 100)
        together.cancel()
        with suppress(asyncio.CancelledError):
            await together

    with Api() as api, HttpSession(api.url, idempotency_header="Key") as session:
        api.usual = hang
        asyncio.run(cancel_all(executor := executor_for(session)))
    in_doubt = {call.id for call in executor.unsettled()}
    assert {each.headers["Key"] for each in api.arrivals} <= in_doubt
    assert len(in_doubt) < 130


@SESSIONS
def test_a_write_that_times_out_before_it_leaves_is_not_delivered(executor_for, run, kind):
    async def headers(context):
        await asyncio.sleep(30)

    class Wrapper:
        async def execute(self, *call):
            return await session.execute(*call)

    with Api() as api, kind(api.url, headers=headers) as session:
        with pytest.raises(NotDelivered, match="not sent within"):
            run(executor := executor_for(session, timeout=0.05), {}, in_run())
        assert executor.unsettled() == []
        # Code of the application's own may have done something else first.
        with pytest.raises(ToolTimeout):
            run(executor := executor_for(Wrapper(), timeout=0.05), {}, in_run())
        assert (len(executor.unsettled()), api.arrivals) == (1, [])


@SESSIONS
@pytest.mark.parametrize("refusal", [b"HTTP/1.1 502 No\r\n\r\n", b"", "silence"])
def test_a_proxy_that_opens_no_tunnel_delivers_nothing(executor_for, proxy, kind, refusal):
    with kind(proxy.url, timeout=2) as session:
        executor = executor_for(session)
        if kind is not HttpSession:  # So that the call is refused, and not the handshake.
            executor.run_sync("act", {})
        proxy.refusal = refusal
        with pytest.raises(NotDelivered):
            executor.run_sync("act", {}, context=in_run())
    assert (proxy.refused > 0, executor.unsettled()) == (True, [])

"""A server built on the official SDK that wants a token, and hands them out by OAuth."""

import json
import socket
import threading
import time
from contextlib import contextmanager
from secrets import token_hex
from typing import Annotated, NamedTuple

import anyio
import httpx2
import uvicorn
from mcp import MCPError
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp.shared.auth import OAuthToken
from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response

from support import eventually

THREAD = "login-server"


class Seen(NamedTuple):
    method: str
    session: str | None
    token: str
    params: dict


class Pin(BaseModel):
    pin: str


def ask_for_pin() -> Elicit[Pin]:
    return Elicit("Your PIN?", Pin)


class Logins:
    """The authorization server. Whoever comes by browser is the visitor."""

    def __init__(self):
        self.clients, self.codes, self.users, self.issued = {}, {}, {}, []
        self.denies = False

    def token_for(self, user):
        self.issued.append(token := token_hex(12))
        self.users[token] = user
        return token

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code = token_hex(12)
        self.codes[code] = AuthorizationCode(
            code=code,
            scopes=[],
            expires_at=time.time() + 600,
            client_id=client.client_id,
            **params.model_dump(exclude={"state", "scopes"}),
        )
        answer = {"error": "access_denied"} if self.denies else {"code": code}
        return construct_redirect_uri(str(params.redirect_uri), state=params.state, **answer)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def load_refresh_token(self, client, refresh_token):
        return RefreshToken(token=refresh_token, client_id=client.client_id, scopes=[])

    async def exchange_authorization_code(self, client, *given):
        return OAuthToken(
            access_token=self.token_for("visitor"), refresh_token=self.token_for(None)
        )

    exchange_refresh_token = exchange_authorization_code

    async def load_access_token(self, token):
        user = self.users.get(token)
        return user and AccessToken(token=token, client_id=user, scopes=[])


class LoginServer(Logins):
    """With `has_sessions` it speaks the older protocols, in which a client has a session id."""

    def __init__(self, port, has_sessions):
        super().__init__()
        self.url, self.has_sessions = f"http://127.0.0.1:{port}/mcp", has_sessions
        self.seen, self.runs, self.gate = [], [], threading.Event()
        settings = AuthSettings(
            issuer_url=f"http://127.0.0.1:{port}",
            resource_server_url=self.url,
            validate_token_resource=False,
            client_registration_options=ClientRegistrationOptions(enabled=True),
        )
        self.mcp = MCPServer("desk", auth=settings, auth_server_provider=self, log_level="CRITICAL")
        self.add_tools(self.mcp.tool())
        self.inner = self.mcp.streamable_http_app()

    def add_tools(self, tool):
        @tool
        async def whoami() -> str:
            self.runs.append(user := get_access_token().client_id)
            return user

        @tool
        async def hold() -> str:
            user = await whoami()
            while not self.gate.is_set():
                await anyio.sleep(0.01)
            return user

        @tool
        async def blab(ctx: Context, how: str = "result") -> str:
            text = f"bad tokens {' '.join(filter(self.users.get, self.issued))}"
            await ctx.report_progress(1, 2, text)
            raise ToolError(text) if how == "result" else MCPError(-32602, text)

        @tool
        async def count(ctx: Context) -> str:
            await ctx.report_progress(1, 2, user := await whoami())
            await ctx.report_progress(2)
            return user

        @tool
        async def unlock(answer: Annotated[Pin, Resolve(ask_for_pin)]) -> str:
            return f"{await whoami()} {answer.pin}"

    def requests(self, method):
        return [each for each in self.seen if each.method == method]

    async def __call__(self, scope, receive, send):
        if scope.get("path") != "/mcp":
            return await self.inner(scope, receive, send)
        request = Request(scope, receive)
        message = json.loads((body := await request.body()) or "{}")
        method, headers = message.get("method", request.method), request.headers
        token = headers.get("authorization", "").removeprefix("Bearer ")
        self.seen.append(Seen(method, headers.get("mcp-session-id"), token, message.get("params")))
        if self.has_sessions and method == "server/discover":
            return await Response(status_code=400)(scope, receive, send)
        unread = [{"type": "http.request", "body": body}]

        async def again():
            return unread.pop() if unread else await receive()

        return await self.inner(scope, again, send)


@contextmanager
def serving_logins(has_sessions=False):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        app = LoginServer(listener.getsockname()[1], has_sessions)
        config = uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=2)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[listener]], name=THREAD, daemon=True)
        thread.start()
        eventually(lambda: server.started)
        try:
            yield app
        finally:
            app.gate.set()
            server.should_exit = True
            thread.join()


def browse(url):
    """What a person's browser does when they agree."""
    return httpx2.get(url, follow_redirects=True, trust_env=False, timeout=30).is_success

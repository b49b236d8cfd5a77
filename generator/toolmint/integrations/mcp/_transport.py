"""What a transport learns that the SDK does not pass on."""

import asyncio
import math
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Protocol
from weakref import WeakValueDictionary

from .._secrets import Secrets
from ._messages import Reply

_TAIL_LINES = 20


@dataclass(eq=False)
class Exchange:
    """The latest request of one task."""

    wire_id: int | str = ""
    method: str = ""
    number: int = 0
    """Its place among the messages that the transport has sent."""
    param_headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    due: float = math.inf
    """When its caller stops waiting, on the loop's clock."""
    reply: Reply | None = None
    was_forgotten: bool = False
    """It was refused unread, and a second request has shown that its session is dead."""
    http_status: int | None = None
    http_error_body: str = ""
    is_left_open: bool = False
    """Its HTTP status does not say whether it had its effect."""
    is_busy: bool = False
    """Its HTTP status says that the server has turned it away for now."""
    wait: float | None = None
    """What a busy server asks for, in seconds."""
    had_session: bool = False
    awaits_login: bool = False
    """An auth flow holds it, and so far the server has not had it or has turned it away."""
    is_over: bool = False
    """Nobody waits for it any more."""

    @property
    def request_id(self) -> str:
        return str(self.wire_id)

    @property
    def result(self) -> dict[str, Any] | None:
        if self.reply is None or not self.reply.has_result or (self.http_status or 200) >= 300:
            return None
        result = self.reply.message["result"]
        return result if isinstance(result, dict) else None

    def reset(self) -> None:
        self.reply, self.http_status, self.http_error_body, self.wait = None, None, "", None
        self.is_left_open = self.is_busy = self.awaits_login = self.is_over = False


@dataclass(eq=False)
class TransportState:
    """One process, or one HTTP client."""

    secrets: Secrets = field(repr=False)
    seconds_for_probe: float = 0
    is_ready: bool = False
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    exit_status: int | None = None
    tail: deque[str] = field(default_factory=lambda: deque(maxlen=_TAIL_LINES))
    waiting: WeakValueDictionary[str, Exchange] = field(default_factory=WeakValueDictionary)
    sent: int = 0
    answered: int = 0
    """The `number` of the latest request that has had its reply."""
    tools_changed: bool = False

    def waiter(self, request_id: str | None) -> Exchange | None:
        exchange = self.waiting.get(request_id or "")
        return exchange if exchange and exchange.request_id == request_id else None


EXCHANGE: ContextVar[Exchange] = ContextVar("toolmint_mcp_exchange")


class Server(Protocol):
    @property
    def label(self) -> str:
        """Names the server without its arguments or its URL's path, which may hold secrets."""

    @property
    def has_login(self) -> bool:
        """Whether it is given anything that could say who is calling."""

    def source(self) -> str:
        """The same for two sessions only if a result of one would do for the other."""

    def named_values(self) -> Iterable[tuple[str, str]]:
        """Everything that the server is given, among which are its secrets."""

    def transport(self, state: TransportState) -> AbstractAsyncContextManager[Any]: ...

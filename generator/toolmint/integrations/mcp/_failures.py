"""Say why a request failed, and whether the tool may have run."""

from enum import Enum, auto

import httpx2
from mcp import ConnectionClosedError, MCPError
from pydantic import ValidationError

from .._web import NO_CONNECTION
from ._health import has_lost_session, says_session_is_gone
from ._transport import Exchange


class LoginFailed(httpx2.RequestError):
    """For an error of this base, the SDK fails one request and keeps the connection."""


class Fate(Enum):
    ANSWERED = auto()
    """The server itself replied with this error."""
    FORGOTTEN = auto()
    """The server no longer knows the session, so it turned the request away."""
    UNDELIVERED = auto()
    UNKNOWN = auto()


def fate_of(error: MCPError, exchange: Exchange) -> Fate:
    status, reply = exchange.http_status or 200, exchange.reply
    if not exchange.request_id or exchange.awaits_login:
        return Fate.UNDELIVERED
    if isinstance(error, ConnectionClosedError):
        is_unsent = isinstance(error.__cause__, NO_CONNECTION) and exchange.http_status is None
        return Fate.UNDELIVERED if is_unsent else Fate.UNKNOWN
    if reply and reply.error is None:
        # With a result, the error is our own answer to a question in it.
        return Fate.ANSWERED if exchange.result is not None else Fate.UNKNOWN
    # A reply that names the request comes from a server that has read it, whatever the status.
    if reply and reply.is_named:
        return Fate.ANSWERED
    if exchange.is_left_open:
        return Fate.UNKNOWN
    if exchange.was_forgotten or has_lost_session(exchange):
        return Fate.FORGOTTEN
    if status < 300:
        return Fate.ANSWERED if reply and not says_session_is_gone(reply) else Fate.UNKNOWN
    is_unread = exchange.is_busy or status in (401, 403, 501)
    return Fate.ANSWERED if reply and not is_unread else Fate.UNDELIVERED


def was_turned_away(exchange: Exchange) -> bool:
    """Whether the server refused it unread, for whatever reason."""
    status, reply = exchange.http_status or 200, exchange.reply
    is_unread = reply is None or (reply.error is not None and not reply.is_named)
    return is_unread and 400 <= status < 500 and not exchange.is_left_open


def seems_refused(exchange: Exchange) -> bool:
    """Whether all that came back says that the session is gone. A tool that ran can say so too."""
    reply = exchange.reply
    if reply is None or reply.is_named or exchange.is_left_open:
        return False
    return reply.is_alone and says_session_is_gone(reply)


def wants_login(exchange: Exchange) -> bool:
    return exchange.http_status in (401, 403) and was_turned_away(exchange)


def cause_of(error: BaseException, exchange: Exchange) -> str:
    """Words that follow the server's name. They may hold secrets."""
    status, reply = exchange.http_status or 200, exchange.reply
    fate = fate_of(error, exchange) if isinstance(error, MCPError) else None
    if isinstance(error.__cause__, LoginFailed):
        return f"needs a login, which failed: {error.__cause__}"
    if status in (401, 403):
        return f"refused the login with HTTP {status}"
    is_telling = fate in (Fate.ANSWERED, Fate.FORGOTTEN) or says_session_is_gone(reply)
    if reply and reply.error is not None and is_telling:
        return f"answered with error {reply.error.get('code')}: {reply.words}"
    if isinstance(error, ConnectionClosedError):
        if not isinstance(cause := error.__cause__, NO_CONNECTION):
            return "closed the connection"
        return f"cannot be reached: {str(cause) or type(cause).__name__}"
    if status >= 300:
        return f"answered HTTP {status} {httpx2.codes.get_reason_phrase(status)}".rstrip()
    if isinstance(error, OSError):
        place = f": {error.filename}" if error.filename else ""
        return f"cannot be started: {error.strerror}{place}"
    if isinstance(error, ValidationError) or (reply and fate is Fate.UNKNOWN):
        return "sent a reply that is not MCP"  # The text may quote the reply, cut mid-secret.
    return f"cannot be used: {error}"


def first_leaf(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error

"""What a failed request says about its session."""

import re

from mcp.types import INVALID_REQUEST

from ._messages import Reply
from ._transport import Exchange

# From the start of the message: a tool's own error may quote such words further on.
_GONE = re.compile(
    r"(?:(?:bad request|invalid request|not found|unauthorized|forbidden|conflict|gone"
    r"|(?:mcp )?error(?: -?\d+)?) ?[:-] )*(?:the )?(?:mcp )?"
    r"(?:(?:server|session) (?:is |has )?not (?:yet |been )*initiali[sz]ed"
    r"|(?:received )?request (?:received )?before initiali[sz]ation"
    r"|method \S+ is invalid during session initiali[sz]ation"
    r"|(?:no valid|invalid|unknown|missing|expired)(?: or \w+)? (?:mcp[ -])?session"
    r"|session(?: id)? (?:is |has |was |been )*(?:not found|expired|terminated))",
    re.IGNORECASE,
)
_HINT = re.compile(r"session|initiali[sz]", re.IGNORECASE)
# Older releases of the Python SDK have only these words for a request before `initialize`.
_VAGUE = "Invalid request parameters"


def says_session_is_gone(reply: Reply | None) -> bool:
    return bool(reply and _GONE.match(reply.words))


def has_lost_session(exchange: Exchange) -> bool:
    """The protocol asks for 404, but servers say so under any 4xx. Words alone only cast doubt."""
    reply, status = exchange.reply, exchange.http_status or 200
    if not 400 <= status < 500:
        return False
    if exchange.had_session and status in (404, 410):
        return True
    if reply and reply.is_named:
        return exchange.had_session and says_session_is_gone(reply)
    is_hinted = status not in (401, 403, 429) and _HINT.search(exchange.http_error_body)
    return says_session_is_gone(reply) or bool(exchange.had_session and is_hinted)


def casts_doubt(exchange: Exchange) -> bool:
    """Whether the session may be the cause. Only another request can tell."""
    reply, status = exchange.reply, exchange.http_status or 200
    if exchange.is_busy or exchange.awaits_login:
        return False
    if reply is None or reply.error is None or not reply.is_named or status >= 400:
        return True
    is_vague = reply.words == _VAGUE or reply.error.get("code") == INVALID_REQUEST
    return is_vague or bool(_HINT.search(reply.words))

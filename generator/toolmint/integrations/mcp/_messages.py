"""Find JSON-RPC messages in what a server wrote, which may be noisy, batched or broken."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

Message: TypeAlias = dict[str, Any]

_DECODER = json.JSONDecoder(strict=False)  # Servers that build JSON by hand leave tabs in it.
_START = re.compile(r'\{\s*"|\[\s*\{\s*"(?:jsonrpc|id|result|error|method)"')
_ID = r"""["']id["']\s*:\s*["']?(\d+)["']?"""
_VERSION = r"""["']jsonrpc["']\s*:\s*["']2\.0["']"""
# Only where the message's own id stands, and not that of a record in its result.
_OWN_ID = [
    re.compile(each)
    for each in (
        rf"{_VERSION}\s*,\s*{_ID}\s*(?:[,}}]|$)",
        rf"{_ID}\s*,\s*{_VERSION}",
        rf"^[^{{]*\{{\s*{_ID}\s*,",
        rf"{_ID}\s*\}}\s*$",
    )
]
_OF_A_REPLY = re.compile(r"""["'](?:jsonrpc|result|error)["']\s*:""")
_ONLY_AN_ID = re.compile(rf"\s*\{{\s*{_ID}\s*\}}\s*")
_OF_A_REQUEST = re.compile(r"""["']method["']\s*:\s*["'](?:\w+/|initialize|ping)""")


class Reply(NamedTuple):
    """As the server sent it. One that could not be read has an empty `message`."""

    message: Message
    is_named: bool = True
    """It has the request's id, so the server has read the request."""
    is_alone: bool = True
    """Nothing else came in answer to the request, which would show that work had begun."""
    text: str = ""
    """The message as JSON, once it is `fitted`."""

    def fitted(self) -> "Reply":
        """Fit to store. Servers do send NaN, and text that is cut within a surrogate pair."""
        try:
            text = encoded(self.message).decode()
            return self._replace(message=decoded(text), text=text)
        except RecursionError:
            return self._replace(message={})

    @property
    def error(self) -> Message | None:
        """Unless there is a result too, which leaves open how the call ended."""
        error = self.message.get("error")
        if error is None or self.message.get("result") is not None:
            return None
        return error if isinstance(error, dict) else {"message": error}

    @property
    def has_result(self) -> bool:
        return "result" in self.message and self.error is None and not self.message.get("error")

    @property
    def words(self) -> str:
        """Those of its error."""
        words = (self.error or {}).get("message")
        return words if isinstance(words, str) else ""


def messages_in(text: str) -> list[Message]:
    return split(text)[0]


def split(text: str) -> tuple[list[Message], str]:
    """The messages, and the text around them."""
    messages, rest, at = list[Message](), "", 0
    for value, start, end in _values_in(text):
        if found := [*filter(_is_message, value if isinstance(value, list) else [value])]:
            messages += found
            rest, at = rest + text[at:start], end
    return messages, rest + text[at:]


def _values_in(text: str) -> Iterator[tuple[Any, int, int]]:
    at = 0
    while start := _START.search(text, at):
        try:
            value, at = _DECODER.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            at = max(error.pos, start.end())  # What is nested in a broken message is no message.
        except (ValueError, RecursionError):
            return
        else:
            yield value, start.start(), at


def _is_message(value: Any) -> bool:
    """A line of a JSON log is none, though it may have an `id` or an `error`."""
    if not isinstance(value, dict):
        return False
    is_bare_reply = "id" in value and len(value) > 1 and value.keys() <= {"id", "result", "error"}
    return "jsonrpc" in value or is_bare_reply


def is_reply(message: Message) -> bool:
    return "method" not in message or "result" in message or "error" in message


def id_of(message: Message) -> str | None:
    given = message.get("id")
    if isinstance(given, float) and given.is_integer():
        given = int(given)
    return None if given is None else str(given)


def id_in_broken(text: str) -> str | None:
    """The request that a reply is for, though it is not JSON."""
    if found := _ONLY_AN_ID.fullmatch(text):
        return found[1]
    if is_broken_request(text) or not _OF_A_REPLY.search(text):
        return None
    return next((found[1] for each in _OWN_ID if (found := each.search(text))), None)


def is_broken_request(text: str) -> bool:
    return bool(_OF_A_REQUEST.search(text))


def reply_in(text: str, request_id: str) -> Reply | None:
    """The reply in a text that answers one request, as the body of a POST does."""
    replies = [*filter(is_reply, messages := messages_in(text))]
    if named := [each for each in replies if id_of(each) == request_id]:
        return Reply(named[0])
    if not replies:
        return Reply({}) if id_in_broken(text) == request_id else None
    is_anothers = id_of(replies[0]) is not None and replies[0].get("result") is not None
    return Reply({} if is_anothers else replies[0], is_named=False, is_alone=len(messages) == 1)


def decoded(text: str) -> Any:
    """NaN becomes text. What is not JSON stays as it is."""
    try:
        return json.loads(text, parse_constant=str)
    except ValueError:
        return text


def encoded(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode(errors="replace")

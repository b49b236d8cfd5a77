"""Read a reply, within its limit, and turn it into a result or an error."""

import codecs
import re
from contextlib import aclosing, suppress
from dataclasses import dataclass
from types import NoneType
from typing import Any

import httpx2
from toolmint._echoes import Echoes
from toolmint._json import compact_json, parsed
from toolmint._media import BYTES, charset_of, essence, is_json, is_text
from toolmint._numbers import Numbers, marked, numbers_in, still_in, unmarked
from toolmint._text import cut, well_formed
from toolmint.runtime import CallError, OutcomeUnknown, RichResult, ToolError, ToolSpec
from toolmint.runtime._internal import (
    HTTP,
    HttpError,
    as_json_or_text,
    busy,
    file_block,
    members_of,
    with_artifact,
)

from .._web import leaves_open, retry_after, says_busy, words_on_wait
from ._options import Mask

_MAX_ERROR_BYTES = 64 * 1024
_BINARY = re.compile(r"^(image|audio|video|font)/|/(octet-stream|pdf|zip)$")
_MAX_MESSAGE = 2000
_MAX_ADDRESS = 300


@dataclass(frozen=True, repr=False)
class HttpReply:
    status: int
    headers: httpx2.Headers
    url: httpx2.URL
    data: bytes
    fault: str | None = None
    """Why `data` is not the whole of it."""

    @property
    def location(self) -> httpx2.URL | None:
        """Where a redirect leads."""
        if self.status not in (301, 302, 303, 307, 308) or "Location" not in self.headers:
            return None
        try:
            url = self.url.join(self.headers["Location"])
            return url if url.scheme in ("http", "https") and url.host else None
        except (httpx2.InvalidURL, ValueError):
            return None

    def as_response(self, request: httpx2.Request) -> httpx2.Response:
        """For an auth flow, which would read the real one without a limit."""
        headers = self.headers.copy()
        headers.pop("Content-Encoding", None)
        return httpx2.Response(self.status, headers=headers, content=self.data, request=request)


async def read(response: httpx2.Response, max_bytes: int) -> HttpReply:
    limit = max_bytes if response.is_success else _MAX_ERROR_BYTES
    data, fault = bytearray(), None
    try:
        async with aclosing(response.aiter_bytes()) as chunks:
            async for chunk in chunks:
                data += chunk
                if len(data) > limit:
                    fault = f"is larger than the limit of {limit:,} bytes"
                    break
    except (httpx2.DecodingError, httpx2.TransportError) as error:
        # The status of a refusal says enough. A success that broke off might have ended badly.
        if response.is_success and isinstance(error, httpx2.TransportError):
            raise
        data, fault = bytearray(), "is damaged"
    finally:
        await response.aclose()
    return HttpReply(response.status_code, response.headers, response.url, bytes(data), fault)


def numbers_of(reply: HttpReply, result: Any) -> Numbers:
    """The digits that the result's floats have lost."""
    if not isinstance(result, dict | list | float):
        return []
    return still_in(result, numbers_in(_decoded(reply, may_be_json=True)[0]))


def result_of(spec: ToolSpec, reply: HttpReply, echoes: Echoes, *, wants_json: bool) -> Any:
    if reply.fault:
        return _unread(spec, reply)
    members = set(members_of(spec.definition.result_type)) - {NoneType}
    if not reply.data:
        return "" if bytes in members and reply.status != 204 else None
    declared = reply.headers.get("Content-Type", "")
    kind = essence(declared)
    may_be_json = (wants_json or is_json(kind)) and members != {bytes}
    text, is_exact = _decoded(reply, may_be_json=may_be_json)
    if may_be_json and is_exact and isinstance(value := echoes.parsed(text), dict | list):
        return value  # Whatever the server calls it.
    # Anything else may be a download, which is given back byte for byte, even if it has a BOM.
    is_download = bytes in members
    is_exact = is_exact and not (is_download and text.encode() != reply.data)
    if is_text(kind):
        if not is_exact:
            # These bytes are text too, and Latin-1 gives each of them back as it was.
            data = echoes.hide(reply.data.decode("latin-1")).encode("latin-1")
            block = {"type": "text", "text": echoes.hide(text)}
            return RichResult(content=[block, file_block(kind, data)])
        if is_json(kind) and not is_download:
            return echoes.parsed(text) if text.strip() else None  # What is not JSON stays text.
        return echoes.hide(text)
    may_be_text = not kind or (charset_of(declared) and not _BINARY.search(kind))
    if may_be_text and is_exact and "\0" not in text:
        return echoes.hide(text)
    return RichResult(content=[file_block(kind or BYTES, reply.data)])


def _decoded(reply: HttpReply, *, may_be_json: bool) -> tuple[str, bool]:
    """The reply as text, and whether every byte could be read."""
    if may_be_json and b"\0" not in reply.data:
        with suppress(UnicodeDecodeError):  # JSON is UTF-8, whatever its label says.
            return reply.data.decode("utf-8-sig"), True
    try:
        text = reply.data.decode(_charset(reply))
    except (LookupError, ValueError):  # Some codecs, such as hex, are not for text.
        return reply.data.decode(errors="replace"), False
    return well_formed(text).removeprefix("\ufeff"), True


def _charset(reply: HttpReply) -> str:
    try:
        return codecs.lookup(charset_of(reply.headers.get("Content-Type", "")) or "utf-8").name
    except (LookupError, ValueError):
        return "utf-8"


def _unread(spec: ToolSpec, reply: HttpReply) -> RichResult:
    """A write has succeeded all the same. An error would invite the model to make it again."""
    if spec.read_only:
        raise ToolError(f"The reply to {spec.name} was not read: it {reply.fault}.")
    note = (
        f"The call succeeded with HTTP {reply.status}, so do not make it again. "
        f"Its reply was not read: it {reply.fault}."
    )
    return RichResult(content=[{"type": "text", "text": note}])


def error_of(
    spec: ToolSpec, reply: HttpReply, mask: Mask, headers: dict[str, str], *, was_in_doubt: bool
) -> CallError:
    status, seconds, said = reply.status, retry_after(reply.headers), _said(reply, mask)
    text = f"got HTTP {status} {httpx2.codes.get_reason_phrase(status)}".rstrip() + "."
    if location := reply.location:
        text += f" The redirect to {cut(mask.address(location), _MAX_ADDRESS)} was not followed."
    text += words_on_wait(seconds) + (f"\n{cut(said, _MAX_MESSAGE)}" if said else "")
    is_open = leaves_open(status, reply.headers)
    # A server says 409 to a second request while it is still at work on the first.
    is_open = is_open or (status == 409 and was_in_doubt)
    if is_open and not spec.read_only:
        return busy(f"{spec.name} may have run: it {text}", seconds, OutcomeUnknown)
    may_pass = says_busy(status, reply.headers) or (is_open and status >= 400)
    message = f"{spec.name} {text}"
    error = busy(message, seconds, HttpError) if may_pass else HttpError(message)
    facts = {"status": status, "body": as_json_or_text(parsed(said)) if said else None}
    return with_artifact(error, {HTTP: facts | {"headers": headers}})


def _said(reply: HttpReply, mask: Mask) -> str:
    text = _decoded(reply, may_be_json=True)[0]
    if "\0" in text:
        return ""
    if (value := parsed(text)) is not text:
        # A server's own escapes could disguise a secret.
        text = well_formed(unmarked(compact_json(marked(value, numbers_in(text)))))
    return mask.hide(text).strip()

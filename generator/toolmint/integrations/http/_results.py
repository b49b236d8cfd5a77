"""The result that a 2xx reply stands for."""

import base64
import re
from contextlib import suppress
from typing import Any

from toolmint._echoes import Echoes
from toolmint._media import BYTES, charset_of, essence, is_json, is_text
from toolmint._text import well_formed
from toolmint.runtime import RichResult, ToolError, ToolSpec

from ._reading import Reply

_BINARY = re.compile(r"^(image|audio|video|font)/|/(octet-stream|pdf|zip)$")


def result_of(spec: ToolSpec, reply: Reply, echoes: Echoes, *, wants_json: bool) -> Any:
    if reply.fault:
        return _unread(spec, reply)
    if not reply.data:
        return None
    declared = reply.headers.get("Content-Type", "")
    kind, (text, is_exact) = essence(declared), decoded(reply)
    if wants_json and is_exact and isinstance(value := echoes.parsed(text), dict | list):
        return value  # Whatever the server calls it.
    if is_text(kind):
        if not is_exact:
            # These bytes are text too, and Latin-1 gives each of them back as it was.
            data = echoes.hide(reply.data.decode("latin-1")).encode("latin-1")
            block = {"type": "text", "text": echoes.hide(text)}
            return RichResult(content=[block, _block(kind, data)])
        if is_json(kind):
            return echoes.parsed(text) if text.strip() else None  # What is not JSON stays text.
        return echoes.hide(text)
    may_be_text = not kind or (charset_of(declared) and not _BINARY.search(kind))
    if may_be_text and is_exact and "\0" not in text:
        return echoes.hide(text)
    return RichResult(content=[_block(kind or BYTES, reply.data)])


def decoded(reply: Reply) -> tuple[str, bool]:
    """The reply as text, and whether every byte could be read."""
    charset = charset_of(reply.headers.get("Content-Type", "")) or "utf-8"
    for each in (charset, "utf-8"):  # The declared one may be unknown, or untrue.
        with suppress(LookupError, ValueError):
            return well_formed(reply.data.decode(each)).removeprefix("\ufeff"), True
    return reply.data.decode(errors="replace"), False


def _unread(spec: ToolSpec, reply: Reply) -> RichResult:
    """A write has succeeded all the same. An error would invite the model to make it again."""
    if spec.read_only:
        raise ToolError(f"The reply to {spec.name} was not read: it {reply.fault}.")
    note = (
        f"The call succeeded with HTTP {reply.status}, so do not make it again. "
        f"Its reply was not read: it {reply.fault}."
    )
    return RichResult(content=[{"type": "text", "text": note}])


def _block(kind: str, data: bytes) -> dict[str, Any]:
    text, family = base64.b64encode(data).decode(), kind.partition("/")[0]
    if family in ("image", "audio"):
        return {"type": family, "mimeType": kind, "data": text}
    resource = {"mimeType": kind, "description": f"{len(data):,} bytes", "blob": text}
    return {"type": "resource", "resource": resource}

"""The error that any other status stands for."""

import httpx2
from toolmint._json import json_text, parsed
from toolmint._text import cut, well_formed
from toolmint.runtime import CallError, OutcomeUnknown, ToolError, ToolSpec
from toolmint.runtime._internal import busy

from .._web import leaves_open, retry_after, says_busy, words_on_wait
from ._masking import Mask
from ._reading import Reply
from ._results import decoded

_MAX_MESSAGE = 2000
_MAX_ADDRESS = 300


def error_of(spec: ToolSpec, reply: Reply, mask: Mask, *, was_in_doubt: bool) -> CallError:
    status, seconds = reply.status, retry_after(reply.headers)
    text = f"got HTTP {status} {httpx2.codes.get_reason_phrase(status)}".rstrip() + "."
    if location := reply.location:
        text += f" The redirect to {cut(mask.address(location), _MAX_ADDRESS)} was not followed."
    text += words_on_wait(seconds) + _message(reply, mask)
    is_open = leaves_open(status, reply.headers)
    # A server says 409 to a second request while it is still at work on the first.
    is_open = is_open or (status == 409 and was_in_doubt)
    if is_open and not spec.read_only:
        return busy(f"{spec.name} may have run: it {text}", seconds, OutcomeUnknown)
    may_pass = says_busy(status, reply.headers) or (is_open and status >= 400)
    return busy(f"{spec.name} {text}", seconds) if may_pass else ToolError(f"{spec.name} {text}")


def _message(reply: Reply, mask: Mask) -> str:
    text = decoded(reply)[0]
    if "\0" in text:
        return ""
    if (value := parsed(text)) is not text:
        text = well_formed(json_text(value))  # A server's own escapes could disguise a secret.
    text = cut(mask.hide(text).strip(), _MAX_MESSAGE)
    return text and f"\n{text}"

"""The error that any other status stands for."""

import httpx2
from toolmint._schema.values import cut, json_text, parsed, well_formed
from toolmint.runtime import CallError, OutcomeUnknown, ToolError, ToolSpec
from toolmint.runtime._internal import busy

from .._web import leaves_open, retry_after, says_busy, words_on_wait
from ._masking import Mask
from ._reading import Reply
from ._results import decoded

_MAX_MESSAGE = 2000
_MAX_ADDRESS = 300


def error_of(spec: ToolSpec, reply: Reply, mask: Mask) -> CallError:
    status, seconds = reply.status, retry_after(reply.headers)
    text = f"got HTTP {status} {httpx2.codes.get_reason_phrase(status)}".rstrip() + "."
    if location := reply.location:
        text += f" The redirect to {cut(mask.address(location), _MAX_ADDRESS)} was not followed."
    text += words_on_wait(seconds) + _message(reply, mask)
    is_open = leaves_open(status, reply.headers)
    if is_open and not spec.read_only:
        text = f"{spec.name} may have run: it {text}"
        if seconds:
            return busy(text, seconds, turned_away=False, kind=OutcomeUnknown)
        return OutcomeUnknown(text)
    text = f"{spec.name} {text}"
    if says_busy(status, reply.headers):
        return busy(text, seconds, turned_away=True)
    if is_open and status >= 400:  # A redirect would only come again.
        return busy(text, seconds, turned_away=False)
    return ToolError(text)


def _message(reply: Reply, mask: Mask) -> str:
    text = decoded(reply)[0]
    if "\0" in text:
        return ""
    if (value := parsed(text)) is not text:
        text = well_formed(json_text(value))  # A server's own escapes could disguise a secret.
    text = cut(mask.hide(text).strip(), _MAX_MESSAGE)
    return text and f"\n{text}"

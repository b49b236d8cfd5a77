"""The headers of a reply: those that are kept, and those that a model is told of."""

import re
from collections.abc import Collection, Mapping

import httpx2
from toolmint._credentials import names_a_credential
from toolmint._text import cut

from ._options import Mask
from ._replies import HttpReply

# They describe the transfer, and would make each recording differ from the last.
_OF_THE_TRANSFER = {"connection", "content-encoding", "date", "keep-alive", "transfer-encoding"}
_LINK = re.compile(r"<[^<>]*>[^<]*")
_IS_NEXT = re.compile(r';\s*rel\s*=\s*(next\b|"[^"]*\bnext\b)', re.IGNORECASE)
_MAX_TOLD = 2000


def kept_headers(reply: HttpReply, mask: Mask) -> dict[str, str]:
    """They are stored, so none is a credential or holds one."""
    hide = mask.echoes().hide if httpx2.codes.is_success(reply.status) else mask.hide
    return {
        name: hide(mask.without_own_query(value))
        for name, value in reply.headers.items()
        if name not in _OF_THE_TRANSFER and not _is_secret(name)
    }


def told_of(headers: Mapping[str, str], declared: Collection[str]) -> str:
    """A line for each header that is part of the answer."""
    links = [each.rstrip(", ") for each in _LINK.findall(headers.get("link", ""))]
    values = {**headers, "link": next(filter(_IS_NEXT.search, links), "")}
    names = {name.lower(): name for name in (*declared, "Location", "Link")}
    lines = (f"{name}: {values[key]}" for key, name in names.items() if values.get(key))
    return "\n".join(cut(line, _MAX_TOLD) for line in lines)


def _is_secret(name: str) -> bool:
    """A token for the next page is no credential."""
    return names_a_credential(name) and not re.search("page|continuation|next|cursor", name)

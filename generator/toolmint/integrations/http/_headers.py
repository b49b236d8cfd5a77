"""The headers of a reply that are kept. They are stored, so none is a credential or holds one."""

import re
from collections.abc import Sequence

import httpx2
from toolmint._credentials import names_a_credential
from toolmint._echoes import MASK
from toolmint._words import words

from ._options import Mask
from ._replies import HttpReply

# They describe the transfer, and would make each recording differ from the last.
_OF_THE_TRANSFER = {"connection", "content-encoding", "date", "keep-alive", "transfer-encoding"}
_OF_PAGING = re.compile("(continuation|cursor|delta|next|page|pagination|skip|sync)token$")
_OF_A_LOGIN = {"authentication", "session"}
_LOGIN = re.compile(r"(?<=://)[^/?#@\s]*@")
_PAIR = re.compile(r"(?<=[?&])([^=&#>\s]+)=[^&#>\s]*")


def kept_headers(reply: HttpReply, mask: Mask, declared: Sequence[str]) -> dict[str, str]:
    answers = {name.lower() for name in declared}
    is_success, echoes = httpx2.codes.is_success(reply.status), mask.echoes()

    def masked(name: str, value: str) -> str:
        value = _LOGIN.sub("", mask.without_own_query(value))
        if is_success:  # A link is then the answer, with its signature or its token for a page.
            return echoes.hide(mask.hide_whole_values(value))
        value = _PAIR.sub(lambda it: f"{it[1]}={MASK}" if _is_secret(it[1]) else it[0], value)
        # Where a redirect leads is no answer, and its query may be a signature.
        return mask.hide(value.partition("?")[0] if name == "location" else value)

    return {
        name: masked(name, value)
        for name, value in reply.headers.items()
        if name not in _OF_THE_TRANSFER and not _is_secret(name, is_answer=name in answers)
    }


def _is_secret(name: str, *, is_answer: bool = False) -> bool:
    """A token for the next page is no credential, nor is the id of an upload's session."""
    parts = [word.lower() for word in words(name)]
    if names_a_credential(name):
        return not _OF_PAGING.search("".join(parts))
    return not is_answer and not _OF_A_LOGIN.isdisjoint(parts)

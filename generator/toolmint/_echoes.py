"""Mask credentials where a server repeats them, however it spells them."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from toolmint._json import parsed

MASK = "***"

_NEVER_ESCAPED = re.compile(r"[A-Za-z0-9]+")
# No encoder writes a letter or a digit this way, but JSON allows it.
_ESCAPED_LETTER = re.compile(r"\\u00(?:3\d|[46][1-9a-fA-F]|[57][\daA])")
_OTHER_SPELLINGS = {
    " ": r"\+",
    "\n": r"\\{1,4}n",
    "&": "&amp;",
    "<": "&lt;",
    ">": "&gt;",
    '"': "&quot;",
}


class Echoes:
    """Each call makes one, so nothing is compiled until a text seems to hold a credential."""

    def __init__(self, credentials: Iterable[str]) -> None:
        self._credentials = sorted(set(credentials), key=len, reverse=True)

    def hide(self, text: str) -> str:
        for credential in self._credentials:
            plain = _plain_part(credential)
            if plain == credential and not credential.isdecimal():
                text = text.replace(credential, MASK)
            elif plain in text:
                text = _spellings(credential).sub(MASK, text)
        return text

    def may_be_in(self, text: str) -> bool:
        return any(_plain_part(credential) in text for credential in self._credentials)

    def hide_in(self, value: Any) -> Any:
        """A copy of a JSON value, with its keys masked too."""
        if isinstance(value, str):
            return self.hide(value)
        if isinstance(value, dict):
            return {self.hide(key): self.hide_in(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.hide_in(item) for item in value]
        return MASK if type(value) is int and str(value) in self._credentials else value

    def parsed(self, text: str, parse: Callable[[str], Any] = parsed) -> Any:
        """The masked value that a text spells in JSON, or else the masked text."""
        hidden = self.hide(text)  # Far quicker than a walk through the value.
        value = parse(hidden)
        is_spoilt = value is hidden and hidden != text  # As when it stood in a number.
        if is_spoilt or (self._credentials and "\\" in text and _ESCAPED_LETTER.search(text)):
            return self.hide_in(parse(text))
        return value


@lru_cache(maxsize=1024)
def _plain_part(credential: str) -> str:
    """What every spelling of it holds."""
    return max(_NEVER_ESCAPED.findall(credential), key=len, default="")


@lru_cache(maxsize=1024)
def _spellings(credential: str) -> re.Pattern[str]:
    if credential.isascii() and credential.isdecimal():  # Part of a longer number is no echo.
        return re.compile(rf"(?:(?<!\d)|(?<=%\d\d)){credential}(?!\d)")
    return re.compile("".join(map(_spellings_of_one, credential)))


def _spellings_of_one(character: str) -> str:
    """As it is, or as a URL, JSON or HTML has it. URLs and JSON may be nested in their own kind."""
    if _NEVER_ESCAPED.fullmatch(character):
        return character
    code = ord(character)
    spellings = [
        "".join(f"%(?:25)?{byte:02x}" for byte in character.encode(errors="replace")),
        rf"\\{{1,4}}u{code:04x}",
        rf"&#(?:0*{code}|x0*{code:x});",
        _OTHER_SPELLINGS.get(character),
        rf"\\{{0,3}}{re.escape(character)}",
    ]
    return f"(?i:{'|'.join(filter(None, spellings))})"

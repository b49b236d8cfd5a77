"""Keep the credentials that a server is given out of messages, results and snapshots."""

import base64
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, unquote

from toolmint._credentials import names_a_credential
from toolmint._echoes import MASK, Echoes
from toolmint._json import Path, parsed, pointer

from ._schema_texts import map_texts

ARGUMENT = "<argument>"
"""The name for a value that is no secret in itself, but may hold one of the shell's."""

SECRET_NAME = re.compile(
    r"token|secret|passw|key|auth(?!or(_|$))|credential|cookie|(\b|_)pat$", re.I
)
_URL_SECRETS = re.compile(r"://[^/@\s]*?([^/@:\s]+)@|[?&]([^=&#]*)=([^&#]+)")
_JSON_MEMBER = re.compile(r'"([^"]+)"\s*:\s*"([^"]+)"')
_KEY_LIKE = re.compile(r"^sk-|token|secret|(?=[A-Za-z]*\d)[A-Za-z\d]{16}", re.I)
_RANDOM = re.compile(r"^sk-|(?=[A-Za-z]*\d)[A-Za-z\d]{16}")
_WORDS = re.compile(r"(?:[A-Za-z][a-z]++|[A-Z]{2,}+|[_.-]|\d{1,4}+(?!\d))++")
# API_KEY names a credential. PARTITION_KEY and AUTH_MODE only sound as if they did.
_SETTING_NAME = re.compile(
    r"(partition|sort|primary|foreign|hash|range|row|shard|cache|routing|group|project)[_-]?keys?$"
    r"|[_-](mode|method|type|scheme|name|field|column|header|param|prefix|scopes?)$"
    r"|[_-](host|domain|realm|region|user|username|provider|version)$"
    r"|keyspace|keyword|tokenizer|max[_-]?tokens",
    re.I,
)
# People do choose words for these.
_PASSWORD_NAME = re.compile(r"(passw(or)?d|secret|authorization|credential)s?$", re.I)
_COOKIE_NAME = re.compile(r"(?<![^\s;])[A-Za-z_.-]+=(?=[^=\s;])")
# These may look random, but say whose data it is, which request or which file. Results quote them.
_DATA_NAME = re.compile(
    r"(tenant|account|org|organi[sz]ation|project|workspace|team|user|customer)s?(id)?$"
    r"|(commit|sha|revision|version|file|path|dir)$|idempoten|traceparent"
    r"|^(?!.*(app|api|auth|client|session|access|key|token|secret)).*([_.-]id|(?-i:[a-z]I[dD]))s?$",
    re.I,
)
_LOGIN_NAME = re.compile(r"^(key|session)$|(\b|_)(sid|sig|signature)$|sess(ion)?[_-]?id$", re.I)
_URL = re.compile(r"://(?:([^/@:\s]*)(?::([^/\s]*))?@)?[^/?#\s]*([^?#\s]*)\??([^#\s]*)")
_ASSIGNMENT = re.compile(r'(?<![\w.-])([\w.-]++)="?([^\s;,"=][^\s;,"]*)')
_SHORTEST, _SHORTEST_TOKEN, _LONG = 4, 8, 16
# Every result is searched for the latest credentials, so fewer of those are kept.
_MAX_LEARNT, _MAX_LATEST = 256, 32

_Named = tuple[tuple[str, str], ...]


class Masked(NamedTuple):
    value: Any
    is_changed: bool
    broken: list[str]
    """The places of the keys, names and rules that held a credential. If any did, do not save."""


class _Patterns(NamedTuple):
    learnt: _Named
    all: re.Pattern[str]
    credentials: set[str]
    suspects: set[str]
    """Each is a credential, unless a schema has it as a name or in a rule."""


class Secrets:
    """Found among named values, by the name or by the look of the value."""

    def __init__(self, named: Iterable[tuple[str, str]]) -> None:
        named = tuple(named)
        self._given = tuple((name, value) for name, value in named if name != ARGUMENT)
        self._learnt: _Named = ()
        shell = ((name, value.strip()) for name, value in os.environ.items())
        self._ambient = [
            (name, value)
            for name, value in shell
            if SECRET_NAME.search(name) and _is_token(value) and not os.path.isabs(value)
        ]
        # A shell may have put one of these into an argument, a header or the URL.
        self._passed_on = [
            (name, value)
            for name, value in self._ambient
            if any(value in text for _, text in named)
        ]
        self._compiled: _Patterns | None = None
        options = _under_options(value for name, value in named if name == ARGUMENT)
        self._own = credentials_among([*self._given, *self._passed_on, *options])
        self._latest: list[str] = []
        self.echoes = Echoes(self._own)
        """For results, which are data: it masks only what is surely a credential."""

    def learn(self, named: Iterable[tuple[str, str]], *, is_login: bool = False) -> None:
        """Add values that come and go, such as renewed tokens. The latest are kept.

        All that a login adds stays out of messages, whatever its name.
        """
        new = tuple(named)
        if found := credentials_among(new):
            self._latest = [*(c for c in self._latest if c not in found), *found][-_MAX_LATEST:]
            self.echoes = Echoes([*self._own, *self._latest])
        if is_login:
            new = tuple(("credential", value) for _, value in new)
        if new != self._learnt[len(self._learnt) - len(new) :]:
            older = (each for each in self._learnt if each not in new)
            self._learnt = (*older, *new)[-_MAX_LEARNT:]

    def hide(self, text: str) -> str:
        """For messages: it masks all that may be a credential."""
        return self.echoes.hide(self._patterns().all.sub(MASK, text))

    def hide_tokens(self, value: Any) -> Any:
        return self.masked(value).value

    def masked(self, value: Any) -> Masked:
        """Take the credentials out of a list of tools, or out of an OpenAPI description."""
        patterns = self._patterns()
        tokens = _any_of(patterns.credentials | _not_fixed_in(value, patterns.suspects))
        broken: list[str] = []

        def mask(text: Any, path: Path, is_fixed: bool) -> Any:
            if isinstance(text, str):
                new = tokens.sub(MASK, text)
            else:
                new = MASK if str(text) in patterns.credentials else text
            if is_fixed and new != text:
                broken.append(pointer(tokens.sub(MASK, str(step)) for step in path))
            return new

        copy = map_texts(value, mask)
        return Masked(copy, is_changed=copy != value, broken=list(dict.fromkeys(broken)))

    def _patterns(self) -> _Patterns:
        learnt, compiled = self._learnt, self._compiled  # Another thread may be learning.
        if compiled is None or compiled.learnt is not learnt:
            self._compiled = compiled = self._compile(learnt)
        return compiled

    def _compile(self, learnt: _Named) -> _Patterns:
        values = [(name, value.strip()) for name, value in (*self._given, *learnt)]
        found = [(name, each) for name, value in values for each in _secrets_in(name, value)]
        ambient = [value for _, value in self._ambient]
        # Masking too much costs little in a message, but would spoil a schema.
        doubtful = (value for _, value in values if _is_token(value) and "/" not in value)
        everything = _any_of([*(each for _, each in found), *ambient, *doubtful])
        # A password such as "postgres" is also a word, which a schema must keep.
        tokens = [(name, each) for name, each in (*found, *self._passed_on) if _is_token(each)]
        in_urls = {each for n, v in values if "://" in v for each in _secrets_in(n, v)}
        credentials = {v for name, v in tokens if v in in_urls or not _is_setting(name, v)}
        # A server may read a key for itself, from the file that the shell has it from.
        suspects = {*(value for _, value in tokens), *filter(_RANDOM.search, ambient)}
        return _Patterns(learnt, everything, credentials, suspects - credentials)


def named_steps(path: str) -> Iterator[tuple[str, str]]:
    """The steps of a URL's path. One is named only where the step before says that it is data."""
    for before, step in pairwise(["", *path.split("/")]):
        yield before if _DATA_NAME.search(before) else "", step


def named_arguments(args: Iterable[str]) -> Iterator[tuple[str, str]]:
    """A command's arguments, each under the name of the option that it is for."""
    for before, argument in pairwise(["", *args]):
        yield ARGUMENT, argument
        yield from (each for each in _JSON_MEMBER.findall(argument) if SECRET_NAME.search(each[0]))
        name, _, value = argument.replace(": ", "=", 1).partition("=")
        if "://" in argument:
            yield "", argument
        elif value and SECRET_NAME.search(name):
            yield name, value
        elif before.startswith("-") and "=" not in before and SECRET_NAME.search(before):
            yield before, argument


def _under_options(args: Iterable[str]) -> Iterator[tuple[str, str]]:
    for before, argument in pairwise(["", *args]):
        is_value = before.startswith("-") and "=" not in before and not argument.startswith("--")
        yield before if is_value else "", argument


def credentials_among(named: Iterable[tuple[str, str]]) -> list[str]:
    """The values, and the parts of values, that are surely credentials."""
    return [each for name, value in named for each in _credentials_in(name, value.strip())]


@lru_cache(maxsize=1024)  # Most values are the same in every call.
def _credentials_in(name: str, value: str) -> tuple[str, ...]:
    is_file = os.path.isabs(value) and (os.path.exists(value) or not SECRET_NAME.search(name))
    if is_file or not _is_token(value):
        return ()
    parts = [*_parts_of(name, value)]
    # A URL or a list of cookies is judged by its parts, but a password may only look like one.
    is_judged_whole = not parts or (_says_credential(name) and name.lower() != "cookie")
    whole = [value] if is_judged_whole and _is_credential(name, value) else []
    return (*whole, *credentials_among(parts))


def _parts_of(name: str, value: str) -> Iterator[tuple[str, str]]:
    words = value.split()
    if value.startswith("{"):
        yield from ((key, parsed(f'"{text}"')) for key, text in _JSON_MEMBER.findall(value))
    elif url := _URL.search(value):
        user, password, path, query = url.groups("")
        yield from (("", unquote(user)), ("password", unquote(password)))
        yield from named_steps(path)
        yield from parse_qsl(query)
    elif len(words) == 2 and "=" not in words[0]:  # "Bearer TOKEN", or "Name: value".
        yield words[0][:-1] if words[0].endswith(":") else name, words[1]
        if words[0].lower() == "basic":
            yield from _basic_login(words[1])
    elif assigned := _ASSIGNMENT.findall(value):
        yield from ((key, unquote(text)) for key, text in assigned)
    elif len(words) > 1:  # Such as the lines of a key file.
        yield from (("", word) for word in words)


def _basic_login(encoded: str) -> Iterator[tuple[str, str]]:
    with suppress(ValueError):
        user, _, password = base64.b64decode(encoded).decode().partition(":")
        yield "" if password else "password", user  # Some APIs take their key as the user.
        yield "password", password


def _says_credential(name: str) -> bool:
    return names_a_credential(name) or bool(_LOGIN_NAME.search(name))


def _is_credential(name: str, value: str) -> bool:
    if _DATA_NAME.search(name):
        return False
    if _says_credential(name):
        return True
    if SECRET_NAME.search(name) and not _SETTING_NAME.search(name):
        return not _is_setting(name, value)
    return bool(_RANDOM.search(value))


def _is_setting(name: str, value: str) -> bool:
    """Whether it may be one. That counts only where a schema has it in a key or rule."""
    is_plain_name = not SECRET_NAME.search(name) or bool(_SETTING_NAME.search(name))
    if _RANDOM.search(value) or (_PASSWORD_NAME.search(name) and not is_plain_name):
        return False
    if value.isdecimal():
        return is_plain_name or _is_round(value)
    return bool(_WORDS.fullmatch(value))


def _is_round(digits: str) -> bool:
    """Such as 25000000, 99999999, or a size in whole mebibytes."""
    if len(digits) > _LONG:
        return False
    return any(n % unit == 0 for n in (int(digits), int(digits) + 1) for unit in (10**4, 2**20))


def _not_fixed_in(value: Any, suspects: set[str]) -> set[str]:
    if not suspects:
        return suspects
    fixed: list[str] = []
    map_texts(value, lambda text, _, is_fixed: fixed.append(str(text)) if is_fixed else None)
    whole = "\0".join(fixed)
    return {each for each in suspects if not _any_of([each]).search(whole)}


def _secrets_in(name: str, value: str) -> Iterator[str]:
    if "://" in value:
        for password, parameter, given in _URL_SECRETS.findall(value):
            yield from _secrets_in(parameter or "password", unquote(password or given))
    elif os.path.isabs(value) and (os.path.exists(value) or not SECRET_NAME.search(name)):
        return
    elif SECRET_NAME.search(name):
        if len(value) >= _SHORTEST:
            yield value
        # The token in "Bearer TOKEN" or "id=TOKEN", and each line of a key file.
        yield from filter(_is_token, re.split(r"[\s;=]+", _COOKIE_NAME.sub("", value)))
    elif _is_token(value) and _KEY_LIKE.search(value) and " " not in value:
        yield value


def _is_token(value: str) -> bool:
    is_word = value.isalpha() and (value.islower() or value.istitle())
    return len(value) >= (_LONG if is_word else _SHORTEST_TOKEN)


def _any_of(secrets: Iterable[str]) -> re.Pattern[str]:
    spellings = {
        each for s in secrets for each in (s, quote(s, safe=""), json.dumps(s)[1:-1], re.escape(s))
    }
    longest_first = sorted(spellings, key=len, reverse=True)
    return re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

"""Give each argument its place in a request, where it can replace nothing else."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, unquote

import httpx2

from .._web import HEADER_NAME
from ._bodies import content_of
from ._operation import HttpOperation, Parameter
from ._options import Additions
from ._styles import Pair, in_header, in_path, in_query, is_left_out
from ._values import Names, Unsendable, at, escaped, escaped_but, stems

# They say where a request goes, or where it ends.
_FRAMING = frozenset(
    "connection content-length expect host keep-alive proxy-authorization proxy-connection te "
    "trailer transfer-encoding upgrade".split()
)
_IN_A_COOKIE_NAME = "!#$&'*+^`|"
_IS_SET = "the application sets this itself; leave it out"
_TEMPLATE = re.compile(r"\{([^{}]*)\}")
_SLASH = re.compile(r"/(?![^{}]*\})")  # The name of a parameter may hold one.
_IN_A_PATH = "!$&'()*+,;=:@"
_MAX_TARGET = 65_000  # Just below what httpx2 takes for a whole URL.


class _Placed(NamedTuple):
    argument: str
    place: str
    name: str


class PreparedRequest:
    """The request of one call, before any login has touched it."""

    def __init__(
        self,
        operation: HttpOperation,
        arguments: Mapping[str, Any],
        base: httpx2.URL,
        additions: Additions,
        required: Collection[str],
    ) -> None:
        self._operation, self._arguments = operation, arguments
        self._placed: list[_Placed] = []
        body = operation.body
        for name in (each for each in arguments if each not in operation.parameters):
            if not (body and (name == "body" or body.takes_undeclared)):
                raise Unsendable("the request has no place for it", name)
        for name, parameter in operation.parameters.items():
            is_needed = name in required and parameter.place not in ("path", "body")
            if is_needed and is_left_out(parameter, arguments.get(name)):
                raise Unsendable("it is required, and null or empty would leave it out", name)
        self.method = operation.method
        self.url = url_of(base, path_of(operation, arguments), self._query(additions.query))
        self.plain_headers = {
            "Accept": operation.accept or "*/*",
            "Accept-Encoding": "gzip, deflate",
            "User-Agent": "toolmint",
        }
        """All that another origin may see."""
        self.headers = httpx2.Headers(additions.headers)
        self.headers.update(additions.keys)
        self._add_headers(additions.keys)
        self._add_cookies()
        self.content = self._body()
        for name, value in self.plain_headers.items():
            self.headers.setdefault(name, value)

    def request(self) -> httpx2.Request:
        return httpx2.Request(self.method, self.url, headers=self.headers, content=self.content)

    def require_intact(self, sent: httpx2.Request) -> None:
        """Only now is it known what a login sets."""
        before, after = _values(self.url, self.headers), _values(sent.url, sent.headers)
        for argument, place, name in self._placed:
            if set(before.get((place, name), ())) != set(after.get((place, name), ())):
                raise Unsendable(_IS_SET, argument)

    def _given(self, place: str) -> Iterator[tuple[str, Parameter, Any]]:
        for argument, parameter in self._operation.parameters.items():
            if parameter.place == place and argument in self._arguments:
                value = self._arguments[argument]
                if not is_left_out(parameter, value):
                    yield argument, parameter, value

    def _pairs(self, place: str, taken: Sequence[tuple[str, str]]) -> Iterator[Pair]:
        """`taken` is what the request has there already."""
        names = Names(self._operation.names_in(place))
        taken_names = {name.casefold() for name, _ in taken}
        for argument, parameter, value in self._given(place):
            with at(argument):
                for pair in in_query(parameter, value):
                    names.claim(parameter.name, pair.name)
                    self._placed.append(_Placed(argument, place, pair.name))
                    if (pair.name, unquote(pair.text)) in taken:
                        continue
                    if not taken_names.isdisjoint(stems(pair.name)):
                        is_own = pair.name == parameter.name
                        raise Unsendable(_IS_SET, *([] if is_own else [pair.name]))
                    yield pair

    def _query(self, session: Mapping[str, str]) -> str:
        pairs = self._pairs("query", [*fixed_pairs(self._operation), *session.items()])
        written = (f"{escaped(name)}={text}" for name, text in pairs)
        return query_of(self._operation, written, session)

    def _add_headers(self, keys: Collection[str]) -> None:
        for argument, parameter, value in self._given("header"):
            if parameter.name.lower() in keys:  # One that a model makes up would protect nothing.
                continue
            with at(argument):
                name, text = parameter.name, in_header(parameter, value)
                if name.lower() in _FRAMING or not HEADER_NAME.fullmatch(name):
                    raise Unsendable("no argument may set this header; leave it out")
                if self.headers.setdefault(name, text) != text:
                    raise Unsendable(_IS_SET)
                self._placed.append(_Placed(argument, "header", name.lower()))

    def _add_cookies(self) -> None:
        pairs = self._pairs("cookie", _cookies(self.headers))
        if added := [f"{quote(name, _IN_A_COOKIE_NAME)}={text}" for name, text in pairs]:
            self.headers["Cookie"] = "; ".join([*self.headers.get_list("Cookie"), *added])

    def _body(self) -> bytes | None:
        parameters, body = self._operation.parameters, self._operation.body
        fields = {key: each.name for key, each in parameters.items() if each.place == "body"}
        has_whole = "body" in self._arguments and "body" not in parameters
        rest = {k: v for k, v in self._arguments.items() if k not in parameters and k != "body"}
        keys = {
            fields.get(key, key): key for key in self._arguments if key in fields or key in rest
        }
        if body is None or not (keys or has_whole or body.is_required):
            return None
        try:
            value = self._arguments["body"] if has_whole else rest
            if fields:
                # The executor has refused a flat key that differs from a bound one only in case.
                _refuse_lookalikes(
                    [*fields.values()], value if has_whole else {k: None for k in rest if "[" in k}
                )
                given = {name: self._arguments[key] for name, key in keys.items()}
                value = value | given if has_whole else given
            kind, data = content_of(body, value)
        except Unsendable as error:
            first, *inner = error.path or ("",)
            is_flat = first in keys and not (has_whole and str(error) == _IS_SET)
            error.path = (keys[str(first)], *inner) if is_flat else ("body", *error.path)
            raise
        for argument, place, name in self._placed:
            if (place, name) == ("header", "content-type") and self.headers[name] != kind:
                if body.kind != "binary":  # Only bytes are the same whatever they are called.
                    raise Unsendable(f"the body is sent as {body.type}; leave this out", argument)
                return data
        self.headers["Content-Type"] = kind
        return data


def _refuse_lookalikes(lifted: list[str], form: Any) -> None:
    """No other key may stand for a field that is an argument, which may be a bound one."""
    if not isinstance(form, dict):
        raise Unsendable("the application adds fields to it, so it must be an object")
    for key in form:
        if not {name.casefold() for name in lifted}.isdisjoint(stems(key)):
            raise Unsendable(_IS_SET, key)


def _cookies(headers: httpx2.Headers) -> list[tuple[str, str]]:
    pieces = (each.partition("=") for each in ";".join(headers.get_list("Cookie")).split(";"))
    return [(unquote(name.strip()), unquote(text.strip())) for name, _, text in pieces if name]


def _values(url: httpx2.URL, headers: httpx2.Headers) -> dict[tuple[str, str], list[str]]:
    places = {
        "query": url.params.multi_items(),
        "header": headers.multi_items(),
        "cookie": _cookies(headers),
    }
    values: dict[tuple[str, str], list[str]] = {}
    for place, pairs in places.items():
        for name, text in pairs:
            values.setdefault((place, name), []).append(text)
    return values


def path_of(operation: HttpOperation, arguments: Mapping[str, Any]) -> str:
    by_name = {p.name: key for key, p in operation.parameters.items() if p.place == "path"}
    templated, names = _TEMPLATE.findall(operation.path), Names(by_name)
    for name, argument in by_name.items():
        if argument in arguments and name not in templated:
            raise Unsendable("the request has no place for it", argument)

    def expanded(name: str) -> str:
        with at(argument := by_name.get(name, name)):
            if name not in by_name or argument not in arguments:
                raise Unsendable("it is part of the path, so it must be given")
            return in_path(operation.parameters[argument], arguments[argument], names)

    def segment(template: str) -> str:
        pieces = _TEMPLATE.split(template)
        text = "".join(
            expanded(each) if n % 2 else escaped_but(_IN_A_PATH, each)
            for n, each in enumerate(pieces)
        )
        # Some servers drop what follows a semicolon before they look for dots.
        steps = (unquote(step).partition(";")[0] if step else "." for step in text.split("/"))
        if pieces[1:] and any(step in (".", "..") for step in steps):
            reason = 'it would make a step of the path empty, "." or "..", which leads elsewhere'
            raise Unsendable(reason, by_name[pieces[1]])
        return text

    return "/".join(map(segment, _SLASH.split(operation.path)))


def fixed_pairs(operation: HttpOperation) -> list[tuple[str, str]]:
    return parse_qsl(operation.fixed_query, keep_blank_values=True)


def query_of(operation: HttpOperation, written: Iterable[str], session: Mapping[str, str]) -> str:
    fixed = escaped_but(_IN_A_PATH + "/?", operation.fixed_query)
    added = (pair for pair in session.items() if pair not in fixed_pairs(operation))
    return "&".join(filter(None, [fixed, *written, *map(_written, added)]))


def url_of(base: httpx2.URL, path: str, query: str) -> httpx2.URL:
    prefix = escaped_but(_IN_A_PATH + "/", base.raw_path.decode().rstrip("/"))
    target = prefix + path + (f"?{query}" if query else "")
    if len(target) > _MAX_TARGET:
        raise Unsendable(f"they make a URL of more than {_MAX_TARGET:,} characters")
    url = base.copy_with(raw_path=target.encode())
    if url.raw_path != target.encode():
        raise Unsendable("the HTTP client would change the path of this operation")
    return url


def with_query(url: httpx2.URL, session: Mapping[str, str]) -> httpx2.URL:
    """Add what is missing of the session's query, and leave the rest as it is written."""
    added = [_written(pair) for pair in session.items() if pair[0] not in url.params]
    return _with_pieces(url, [url.query.decode(), *added]) if added else url


def without_query(url: httpx2.URL, session: Mapping[str, str]) -> httpx2.URL:
    """A server that redirects often repeats the query that it got."""
    pieces = url.query.decode().split("&")
    kept = [each for each in pieces if session.items().isdisjoint(parse_qsl(each))]
    return url if kept == pieces else _with_pieces(url, kept)


def _with_pieces(url: httpx2.URL, pieces: list[str]) -> httpx2.URL:
    return url.copy_with(query="&".join(filter(None, pieces)).encode() or None)


def _written(pair: tuple[str, str]) -> str:
    return "=".join(map(escaped, pair))

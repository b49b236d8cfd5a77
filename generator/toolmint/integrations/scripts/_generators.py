"""Find a generator expression that would make writes which Python would not.

Monty runs each to its end, even in `any()`. Its syntax may be newer than this Python's, so only
tokens are read.
"""

import builtins
import keyword
import re
from collections.abc import Collection, Iterator

_STRING = r"""("{3}|'{3}|"|')(?:\\[\s\S]|[^\\])*?\1"""
_TOKEN = re.compile(rf"#.*|{_STRING}|\w+|[][(){{}}]|\n[ \t]*(?=[^\s#])")
_FIELD = re.compile(r"\{(?:[^{}]|\{[^{}]*\})*\}")
_CALL = re.compile(r"[ \t]*\(")
_OPENING, _CLOSING = ("(", "[", "{"), (")", "]", "}")
_READ_TO_THE_END = "Counter dict extend frozenset join list max min set sorted sum tuple".split()


def write_in_generator(code: str, reads: Collection[str], writes: Collection[str]) -> int | None:
    """Its line."""
    tokens = [*_tokens(code, 0, len(code))]
    has_own_ways = _has_indirect_write(tokens, writes)
    harmless = {*dir(builtins), *keyword.kwlist, *reads, *_OPENING}
    own = {*re.findall(r"\bdef +(\w+)", code), *re.findall(r"(?m)^[ \t]*(\w+) *[:=]", code)}

    def may_write(token: re.Match[str]) -> bool:
        text, is_method = token[0], code[token.start() - 1] == "."
        is_unknown = text in own or not (text in harmless or is_method)
        return _is_called(token) and (text in writes or (has_own_ways and is_unknown))

    groups, previous = [(False, set[str]())], ""
    for token in tokens:
        if (text := token[0])[0] in "#\n":
            continue
        if text in _OPENING:
            may_stop_early = groups[-1][0] if previous == "(" else previous not in _READ_TO_THE_END
            groups.append((text == "(" and may_stop_early, set()))
        elif text in _CLOSING and len(groups) > 1:
            may_stop_early, inside = groups.pop()
            if may_stop_early and inside == {"for", "write"}:
                return code.count("\n", 0, token.start()) + 1
            groups[-1][1].update(inside - {"for"})
        if text == "for" or may_write(token):
            groups[-1][1].add("for" if text == "for" else "write")
        previous = text
    return None


def _has_indirect_write(tokens: list[re.Match[str]], writes: Collection[str]) -> bool:
    """Whether one is in a function of the script's own, or is named without being called."""
    depth = indent = 0
    function_indent: int | None = None
    for token in tokens:
        depth += ((text := token[0]) in _OPENING) - (text in _CLOSING)
        if text[0] == "\n" and depth == 0:
            indent = len(text) - 1
            if function_indent is not None and indent <= function_indent:
                function_indent = None
        elif text in ("def", "lambda") and function_indent is None:
            function_indent = indent
        elif text in writes and (function_indent is not None or not _is_called(token)):
            return True
    return False


def _is_called(token: re.Match[str]) -> bool:
    return _CALL.match(token.string, token.end()) is not None


def _tokens(code: str, start: int, end: int) -> Iterator[re.Match[str]]:
    """Those in the fields of an f-string too. A line's break and indent are one."""
    for token in _TOKEN.finditer(code, start, end):
        yield token
        if token[1] and "f" in code[max(token.start() - 2, 0) : token.start()].lower():
            for field in _FIELD.finditer(code, *token.span()):
                yield from _tokens(code, *field.span())

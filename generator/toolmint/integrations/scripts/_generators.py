"""Find a generator expression that could lead to writes which Python would not make.

Monty runs each at once and to its end, even in `any()`. Only tokens are read, since a script's
syntax may be newer than this Python's, and its depth could crash this Python's parser.
"""

import keyword
import re
from collections.abc import Collection, Iterator

_STRING = r"""("{3}|'{3}|"|')(?:\\[\s\S]|[^\\])*?\1"""
_TOKEN = re.compile(rf"#.*|{_STRING}|\w+|[][(){{}}=]|\n[ \t]*(?=[^\s#])")
_FIELD = re.compile(r"\{(?:[^{}]|\{[^{}]*\})*\}")
_CALL = re.compile(r"[ \t]*\(")
_OPENING, _CLOSING = ("(", "[", "{"), (")", "]", "}")
_READ_TO_THE_END = """Counter deque dict extend fmean frozenset fsum join list max mean median min
prod set sorted sum tuple update""".split()
_READ_AT_ONCE = ["all", "any", "next iter"]
_HARMLESS = "= Decimal abs all any bool float int isinstance len range round str zip".split()


def lazy_generator(code: str, reads: Collection[str], writes: Collection[str]) -> int | None:
    """The line of one that is kept for later, or that may write and be left early."""
    tokens = [*_tokens(code, 0, len(code))]
    has_own_ways = _has_indirect_write(tokens, writes)
    has_methods = any(token[0] == "class" for token in tokens)
    harmless = {*_HARMLESS, *_OPENING, *_READ_TO_THE_END, *keyword.kwlist, *reads}

    def may_write(token: re.Match[str]) -> bool:
        text, is_method = token[0], code[token.start() - 1] == "."
        is_unknown = has_methods if is_method else text not in harmless
        return _is_called(token) and (text in writes or (has_own_ways and is_unknown))

    # For each open bracket, what reads it and what has been seen in it.
    groups, previous = [("", set[str]())], ""
    for token in tokens:
        if (text := token[0])[0] in "#\n":
            continue
        if text in _OPENING:
            outer = groups[-1][0]
            reader = "list" if text != "(" else outer if previous == "(" else previous
            groups.append(("next iter" if (outer, reader) == ("next", "iter") else reader, set()))
        elif text in _CLOSING and len(groups) > 1:
            reader, inside = groups.pop()
            is_same = reader in _READ_AT_ONCE and "write" not in inside
            if "for" in inside and not (is_same or reader in _READ_TO_THE_END):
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

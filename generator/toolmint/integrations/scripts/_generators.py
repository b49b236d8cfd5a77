"""Find a generator expression that could lead to writes which Python would not make.

Monty runs each at once and to its end, even in `any()`. Only tokens are read, since a script's
syntax may be newer than this Python's, and its depth could crash this Python's parser.
"""

import keyword
import re
from collections.abc import Collection, Iterator
from itertools import pairwise

_STRING = r"""("{3}|'{3}|"|')(?:\\[\s\S]|[^\\])*?\1"""
_TOKEN = re.compile(rf"#.*|{_STRING}|\w+|[][(){{}}=]")
_FIELD = re.compile(r"\{(?:[^{}]|\{[^{}]*\})*\}")
_CALL = re.compile(r"[ \t]*\(")
_OPENING, _CLOSING = ("(", "[", "{"), (")", "]", "}")
_READ_TO_THE_END = """[] Counter deque dict fmean frozenset fsum join list max mean median min prod
set sorted sum tuple""".split()
_MAY_STOP = ["all", "any", "next iter"]
_HARMLESS = """= Decimal abs all any bool float int isinstance len list max min range round set
sorted str sum tuple zip""".split()


def lazy_generator(code: str, reads: Collection[str]) -> int | None:
    """The line of one that is kept for later, or that may have an effect and be left early."""
    tokens = [each for each in _tokens(code, 0, len(code)) if each[0][0] != "#"]
    own = {name[0] for word, name in pairwise(tokens) if word[0] == "def"}
    has_methods = any(token[0] == "class" for token in tokens)
    harmless = {*_HARMLESS, *_OPENING, *keyword.kwlist, *reads} - own

    def may_have_effect(callee: re.Match[str]) -> bool:
        is_method = code[callee.start() - 1] == "."
        is_called = _CALL.match(code, callee.end()) is not None
        return is_called and (has_methods if is_method else callee[0] not in harmless)

    # For each open bracket, what reads it ([] for a comprehension) and what has been seen in it.
    groups, previous = [("", set[str]())], ""
    for token in tokens:
        text, (outer, _) = token[0], groups[-1]
        if text in _OPENING:
            reader = "[]" if text != "(" else outer if previous == "(" else previous
            groups.append(("next iter" if (outer, reader) == ("next", "iter") else reader, set()))
        elif text in _CLOSING and len(groups) > 1:
            reader, seen = groups.pop()
            is_same = reader in _READ_TO_THE_END or (reader in _MAY_STOP and "effect" not in seen)
            if "for" in seen and (reader in own or not is_same):
                return code.count("\n", 0, token.start()) + 1
            groups[-1][1].update(seen - {"for"})
        if text == "for" or may_have_effect(token):
            groups[-1][1].add("for" if text == "for" else "effect")
        previous = text
    return None


def _tokens(code: str, start: int, end: int) -> Iterator[re.Match[str]]:
    """Those in the fields of an f-string too."""
    for token in _TOKEN.finditer(code, start, end):
        yield token
        if token[1] and "f" in code[max(token.start() - 2, 0) : token.start()].lower():
            for field in _FIELD.finditer(code, *token.span()):
                yield from _tokens(code, *field.span())

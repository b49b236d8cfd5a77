"""Respell regular expressions that JavaScript accepts and the validator does not."""

import re
from functools import cache

import jsonschema_rs
from toolmint._schema.validators import compile_schema

_TOKEN = re.compile(
    r"""(?P<set>\[(?:\\.|[^\]\\])*\])
      | \\[pPu]\{[^}]*\} | \\.
      | \{[0-9]*,?[0-9]*\}
      | .""",
    re.DOTALL | re.VERBOSE,
)
_SET_MEMBER = re.compile(r"\\.|.", re.DOTALL)
_CLASS_ESCAPES = {rf"\{letter}" for letter in "dDsSwW"}
_RESPELLED = {"[^]": r"[\s\S]", "[]": r"[^\s\S]", r"\Z": "$", "{": r"\{", "}": r"\}", "{}": r"\{\}"}
_RESPELLED |= {r"\<": "<", r"\>": ">"}
# The validator would take these for word boundaries, and for a count with spaces in it.
_MISREAD = re.compile(r"\\[<>]|\{[0-9,]* [0-9, ]*\}")


@cache
def enforceable(pattern: str) -> str | None:
    """Return the pattern, or one that means the same, if the validator can compile it."""
    if not _MISREAD.search(pattern) and _compiles(pattern):
        return pattern
    respelled = _TOKEN.sub(_respell, pattern)
    return respelled if _compiles(respelled) else None


def _compiles(pattern: str) -> bool:
    try:
        compile_schema({"pattern": pattern})
    except jsonschema_rs.ValidationError:
        return False
    return True


def _respell(token: re.Match[str]) -> str:
    if token[0] in _RESPELLED:
        return _RESPELLED[token[0]]
    if not token["set"]:
        return token[0]
    # In `[\w-.]` the dash is a dash: a class cannot start or end a range.
    members = [m[1] if m in (r"\<", r"\>") else m for m in _SET_MEMBER.findall(token[0])]
    return "".join(
        r"\-" if member == "-" and _CLASS_ESCAPES & {*members[index - 1 : index + 2]} else member
        for index, member in enumerate(members)
    )

"""Make Python identifiers out of any text, the same way on every Python version."""

import hashlib
import keyword
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from toolmint._words import UNICODE_3_2, words

_PLURALS = (
    (r"((?:[Cc]ook|[Mm]ov|[Cc]alor|[Ss]elf)ie|[Cc]ache|[Nn]iche)s$", r"\1"),
    (r"([Aa]lias|[Bb]us|[Bb]onus|[Cc]ampus|[Cc]anvas|[Qq]uiz(?=z))z?es$", r"\1"),
    (r"([Ii]nd|[Vv]ert)ices$", r"\1ex"),
    (r"([Aa]naly|[Dd]iagno|[Hh]ypothe)ses$", r"\1sis"),
    (r"(?<=.[^aeiou])ies$", "y"),
    (r"(ss|x|ch|sh|tus)es$", r"\1"),
    (r"(?<=.[^sui])s$", ""),
)

BUILTIN_TYPES = frozenset({"bool", "dict", "float", "int", "list", "str", "tuple"})
_MODEL_MEMBERS = frozenset("""
    construct copy dict from_orm from_wire json mro parse_file parse_obj parse_raw register schema
    schema_json to_wire update_forward_refs validate model_computed_fields model_config
    model_construct model_copy model_dump model_dump_json model_extra model_fields
    model_fields_set model_json_schema model_parametrized_name model_post_init model_rebuild
    model_validate model_validate_json model_validate_strings
""".split())


def snake_case(text: str) -> str:
    return unicodedata.normalize("NFKC", "_".join(words(text)).lower())


def pascal_case(text: str) -> str:
    return unicodedata.normalize("NFKC", "".join(word.capitalize() for word in words(text)))


def singular(name: str) -> str:
    """Name one item of a list that is called `name`."""
    if not name.lower().endswith(("series", "news", "ics", "alias")):
        for plural, ending in _PLURALS:
            if re.search(plural, name):
                return re.sub(plural, ending, name)
    return f"{name}Item"


def fingerprint(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:6]


def field_names(wire_names: Iterable[str]) -> dict[str, str]:
    """Give each key a Python name that is no other key's wire name, so neither is ambiguous."""
    names = {key: _field_name(key) for key in wire_names}
    taken = set(names)
    for key in sorted(names):
        if names[key] != key:
            while names[key] in taken:
                names[key] += "_"
            taken.add(names[key])
    return names


@lru_cache(10_000)
def _field_name(key: str) -> str:
    name = snake_case(key) or snake_case(" ".join(UNICODE_3_2.name(c, "symbol") for c in key[:4]))
    if re.fullmatch(r"[a-z][a-z0-9_]*", key):
        name = key
    if not name.isidentifier():
        name = f"field_{name}"
    is_reserved = keyword.iskeyword(name) or name in BUILTIN_TYPES or name in _MODEL_MEMBERS
    return f"{name}_" if is_reserved else name

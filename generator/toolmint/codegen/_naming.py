"""Make Python identifiers out of any text, and name tools for providers and for Python.

Names are the same on every Python version, and depend on other tools only in a collision.
"""

import hashlib
import keyword
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

from toolmint._catalog.selection import SAFE_NAME
from toolmint._problems import Report
from toolmint._text import brief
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

MODELS = "models"
"""The module that has the named schemas of a package's descriptions."""

_MAX_LENGTH = 64
# What the generated classes hold, or may come to, and what Windows keeps for devices.
_RESERVED = {
    *"abstractmethod aexecute ahandle_tool_call annotations definitions execute executor".split(),
    *"get_tools handle_tool_call mro registry aux con nul prn".split(),
    *(f"{device}{number}" for device in ("com", "lpt") for number in range(10)),
}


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


@dataclass(frozen=True)
class ToolNames:
    source: str
    shown: str
    """Safe for every provider."""
    python: str
    """The module, the handler method and the toolkit attribute."""
    class_stem: str
    contested: tuple[str, ...] = ()
    """The names for a model that it would have had, but for another tool."""


def name_tools(
    reports: Mapping[str, Report], prefix: str, renames: Mapping[str, str], *, has_models: bool
) -> dict[str, ToolNames]:
    """`reports` has one entry for each source name."""
    wanted = {source: renames.get(source, source) for source in reports}
    shown = {source: _provider_name(prefix + name) for source, name in wanted.items()}
    python = {source: _python_name(name) for source, name in wanted.items()}
    if has_models:
        python |= {source: f"{MODELS}_" for source, name in python.items() if name == MODELS}

    def claim(source: str) -> tuple[bool, bool, str]:
        """The tool that is called exactly so keeps a contested name."""
        name = wanted[source]
        return name != python[source], not SAFE_NAME.fullmatch(name), source

    order = sorted(reports, key=claim)
    displaced, lost = _separate(shown, order, str)
    displaced |= _separate(python, order, pascal_case)[0]
    chosen = {shown[source] for source in renames.keys() & reports.keys()}
    for source in sorted(displaced):
        message = (
            f"its name collides with that of {brief(displaced[source])}, so it is "
            f"{python[source]} in Python and {shown[source]} to a model"
        )
        reports[source].add("name-collision", message, "Choose a name under renames.")
    # A name that was given under renames cannot have been another tool's.
    contested = {s: tuple(name for name in lost.get(s, ()) if name not in chosen) for s in reports}
    return {
        s: ToolNames(s, shown[s], python[s], pascal_case(python[s]), contested[s]) for s in reports
    }


def _separate(
    names: dict[str, str], order: list[str], identity: Callable[[str], str]
) -> tuple[dict[str, str], dict[str, list[str]]]:
    """Change all but the first of each group of equal names. Say whom each lost which names to."""
    groups = defaultdict(list)
    for source in order:
        groups[identity(names[source])].append(source)
    displaced = {other: first for first, *others in groups.values() for other in others}
    lost = {source: [names[source]] for source in displaced}
    for source in displaced:
        names[source] = _suffixed(names[source], source)
        while identity(names[source]) in groups:
            lost[source].append(names[source])
            names[source] = _suffixed(names[source], names[source])
        groups[identity(names[source])].append(source)
    return displaced, lost


def _provider_name(name: str) -> str:
    if SAFE_NAME.fullmatch(name):
        return name
    safe = re.sub(r"[^A-Za-z0-9_-]+", "_", _unaccented(name)).strip("_")
    return _bounded(safe, name)


def _python_name(name: str) -> str:
    python = _bounded(snake_case(re.sub(r"[^\x00-\x7f]", " ", _unaccented(name))), name)
    return f"{python}_" if keyword.iskeyword(python) or python in _RESERVED else python


def _bounded(name: str, original: str) -> str:
    name = name if name[:1].isalpha() else f"tool_{name}"
    loses_text = len(name) > _MAX_LENGTH or name == "tool_" or not _unaccented(original).isascii()
    return _suffixed(name, original) if loses_text else name


def _suffixed(name: str, original: str) -> str:
    suffix = f"_{fingerprint(original)}"
    return name[: _MAX_LENGTH - len(suffix)].rstrip("_") + suffix


def _unaccented(text: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.ucd_3_2_0.normalize("NFKD", text))

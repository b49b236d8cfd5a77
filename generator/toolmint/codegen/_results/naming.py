"""Name the classes of `models`. A name follows from where its schema is, and from nothing else."""

import re
from collections import Counter
from collections.abc import Iterable

from toolmint._tools.normalising.normalise import UNNAMED

from .._naming import pascal_case
from .._typed.symbols import ClassSymbol, Symbol, distinctions

# What the module imports, and Python's constants. Shadowing any other builtin is harmless there.
_RESERVED = (
    "Annotated Any False Field Literal None ResultModel True TypeAlias TypeAliasType".split()
)


def class_name(name: str) -> str:
    """`issuing.card` is `IssuingCard`, and `APIError` stays as it is."""
    pieces = re.split(r"[\W_]+", name.removeprefix(UNNAMED))
    is_shouted = len(pieces) > 1 and name.isupper()
    spelt = (
        piece[:1].upper() + piece[1:] if piece.isascii() and not is_shouted else pascal_case(piece)
        for piece in pieces
    )
    return _as_name("".join(spelt))


def _as_name(text: str) -> str:
    """Starting with a capital keeps it apart from the name of every field."""
    return text if text[:1].isupper() and text.isidentifier() else f"Type{text}"


def shared_names(symbols: Iterable[Symbol]) -> dict[str, str]:
    """By key. No named schema's name has an underscore inside, so none can take a nested one's."""
    symbols = sorted(symbols, key=lambda each: (len(each.path), not _is_exact(each), each.key))
    labels, names, taken = _labels(symbols), dict[str, str](), set(_RESERVED)
    for symbol in symbols:  # An owner comes first, since its path is shorter.
        *above, own = symbol.hint.path
        above = [names[symbol.hint.owner]] if symbol.hint.owner in names else above
        name = _as_name("_".join(filter(None, [*above, own, labels.get(symbol.key)])))
        while name in taken:
            name += "_"
        taken.add(names.setdefault(symbol.key, name))
    return names


def _is_exact(symbol: Symbol) -> bool:
    return symbol.path[-1] == symbol.hint.path[-1]


def _labels(symbols: list[Symbol]) -> dict[str, str]:
    """The members of a union have one path, and add what tells them apart."""
    namesakes: dict[tuple[object, ...], list[ClassSymbol]] = {}
    for each in symbols:
        if isinstance(each, ClassSymbol) and each.hint.is_member:
            namesakes.setdefault((each.path[:3], each.hint.path), []).append(each)
    labels: dict[str, str] = {}
    for members in namesakes.values():
        told_apart = distinctions(members)
        own = {each.key: _label(each) or told_apart[each.key] for each in members}
        repeats = Counter(own.values())
        for number, (key, label) in enumerate(own.items(), 1):
            labels[key] = label if label and repeats[label] == 1 else f"{label or 'Object'}{number}"
        if len(members) == 1:  # Only a named union has that name already.
            labels[members[0].key] = "Object" if len(members[0].hint.path) == 1 else ""
    return labels


def _label(member: ClassSymbol) -> str:
    tags = (values[0] for values in member.tags.values())
    return pascal_case(next(tags, "") or member.title)

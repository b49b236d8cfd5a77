"""Recognise tagged unions, and name their members after their tags."""

from ..naming.identifiers import pascal_case
from .symbols import ClassSymbol


def name_variants(classes: list[ClassSymbol], *, is_whole_union: bool) -> str | None:
    """Return the field by which Pydantic can pick the member, if there is one."""
    if len(classes) < 2:
        return None
    tag = next((key for key in classes[0].tags if _tells_apart(key, classes)), None)
    for member in classes:
        member.needs_telling_apart |= tag is None
        # Without a tag that all share, a member's own constant still describes it best.
        constants = (key for key, values in member.tags.items() if len(values) == 1)
        key = tag or next(constants, None)
        if key and not member.hint.is_given:
            name = member.hint.path[-1]
            prefix = "Or".join(map(pascal_case, member.tags[key][:2]))
            name = name + prefix if prefix[:1].isdigit() else prefix.removesuffix(name) + name
            member.hint = member.hint.ending_in(name, is_given=True)
    if tag is None or not is_whole_union:
        return None
    names = {member.keys[tag] for member in classes}
    # Pydantic also looks for the tag under its Python name, which an open object might hold.
    is_safe = names == {tag} or (len(names) == 1 and all(member.closed for member in classes))
    return names.pop() if is_safe else None


def _tells_apart(key: str, classes: list[ClassSymbol]) -> bool:
    values = [value for member in classes for value in member.tags.get(key, ())]
    return all(key in member.tags for member in classes) and len(values) == len(set(values))

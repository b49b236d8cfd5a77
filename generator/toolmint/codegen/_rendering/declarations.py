"""Write the classes and aliases of a module."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from .._ir import Alias, Class, ClassField, Declaration
from .._typed.symbols import keys_used
from .annotations import Annotations
from .literals import literal
from .results import annotation_of, field_code
from .writer import Writer, names_in

# Pydantic goes through a plain alias again inside each of its members, and so a level deeper.
_MAX_RECURSIVE_MEMBERS = 20


@dataclass(frozen=True)
class _Line:
    code: str
    doc: str


class DeclarationWriter:
    def __init__(self, writer: Writer, annotations: Annotations) -> None:
        self._writer, self._annotations = writer, annotations

    def of_schemas(self, declarations: Sequence[Declaration]) -> tuple[list[str], set[str]]:
        """The code of each, and the names that it needs imported."""
        names = {each.key: each.name for each in declarations}
        written: set[str] = set()
        blocks: list[str] = []
        used: set[str] = set()
        deferred = _too_recursive(declarations)
        for each in declarations:
            if isinstance(each, Alias):
                is_deferred = each.key in deferred or _looks_ahead(each, written)
                blocks.append(self._alias(each, names, is_deferred, used))
            else:
                blocks.append(self._class(each, names, used))
            written.add(each.key)
        return blocks, used - set(names.values())

    def of_results(
        self, declarations: Sequence[Declaration], imported: Mapping[str, str]
    ) -> tuple[list[str], set[str]]:
        """The same for the types of a description's results."""
        names = {**imported, **{each.key: each.name for each in declarations}}
        written, blocks, used = set(imported), [], set[str]()
        for each in declarations:
            if isinstance(each, Alias):
                value = annotation_of(each.type, names)
                blocks.append(self._alias_of(each, value, _looks_ahead(each, written), used))
            else:
                model = replace(each, base=names.get(each.base, "ResultModel"))
                blocks.append(
                    self._class_of(model, [field_code(f, names) for f in each.fields], used)
                )
            written.add(each.key)
        return blocks, used - set(names.values())

    def _alias(self, alias: Alias, names: dict[str, str], is_deferred: bool, used: set[str]) -> str:
        annotation = self._annotations[alias.type]
        tag = [f"discriminator={literal(alias.discriminator)}"] if alias.discriminator else []
        value = _annotated(annotation.named(names), [*tag, *annotation.constraints])
        return self._alias_of(alias, value, is_deferred, used)

    def _alias_of(self, alias: Alias, value: str, is_deferred: bool, used: set[str]) -> str:
        used |= {"TypeAliasType" if is_deferred else "TypeAlias", *names_in(value)}
        doc = self._writer.doc(alias.doc, 0)
        return self._writer.render(
            "alias", name=alias.name, value=value, looks_ahead=is_deferred, doc=doc
        )

    def _class(self, model: Class, names: dict[str, str], used: set[str]) -> str:
        return self._class_of(model, [self._field(each, names) for each in model.fields], used)

    def _class_of(self, model: Class, codes: list[str], used: set[str]) -> str:
        pairs = zip(codes, model.fields, strict=True)
        fields = [_Line(code, self._writer.doc(each.doc, 1)) for code, each in pairs]
        used.update([model.base], ["ConfigDict"] * model.closed, *map(names_in, codes))
        return self._writer.render(
            "class", model=model, doc=self._writer.doc(model.doc, 1), fields=fields
        )

    def _field(self, field: ClassField, names: dict[str, str]) -> str:
        annotation = self._annotations[field.type]
        hint = annotation.named(names)
        if field.nullable and not field.required:
            hint = f"Nullable[{hint}]"
        elif (field.nullable or not (field.required or field.default)) and hint not in (
            "Any",
            "None",
        ):
            hint = f"{hint} | None"
        alias = [f"alias={literal(field.wire_name)}"] if field.wire_name != field.name else []
        hint = f"Sent[{hint}]" if field.is_tag else hint
        rules = [f"AfterValidator(Schema({literal(field.rules)}).check)"] if field.rules else []
        code = f"{field.name}: {_annotated(hint, [*alias, *annotation.constraints], rules)}"
        if field.default is None:
            return code if field.required else f"{code} = None"
        value = literal(field.default.value)
        if field.default.needs_parsing:
            value = f"Field(default={value}, validate_default=True)"
        elif isinstance(field.default.value, dict | list):
            value = f"Field(default={value})"
        return f"{code} = {value}"


def _looks_ahead(alias: Alias, written: set[str]) -> bool:
    return not written.issuperset(keys_used(alias.type))


def _too_recursive(declarations: Sequence[Declaration]) -> set[str]:
    """The aliases that their own members use, if they have too many members in all."""
    named: set[str] = set()
    sizes = {}
    for each in declarations:
        if isinstance(each, Class):
            named.update(*(keys_used(field.type) for field in each.fields))
            continue
        if each.key in named:  # Only in a cycle does a use come first.
            sizes[each.key] = len(keys_used(each.type))
        named.update(keys_used(each.type))
    return set(sizes) if sum(sizes.values()) > _MAX_RECURSIVE_MEMBERS else set()


def _annotated(hint: str, arguments: list[str], rules: Sequence[str] = ()) -> str:
    notes = [*([f"Field({', '.join(arguments)})"] if arguments else []), *rules]
    return f"Annotated[{hint}, {', '.join(notes)}]" if notes else hint

"""Tools as plain functions with `TypedDict` types, for the type checker and for a model."""

import builtins
import keyword
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from threading import RLock
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from toolmint._text import cut
from toolmint.integrations.langchain import BaseToolkit
from toolmint.runtime import Executor, Nullable, ToolSpec
from toolmint.runtime._internal import fields_of, index_of, is_model, members_of
from typing_extensions import TypeAliasType

_TYPING = [
    *"Any Literal NotRequired Required TypedDict Unpack".split(),
    *"Callable Dict Iterable List Optional Set Tuple Union".split(),  # For a script's annotations.
]
_IMPORTS = ", ".join(f"{name} as {name}" for name in _TYPING)
_PRELUDE = f"from typing import {_IMPORTS}\n_Null = Any\nclass ToolError(Exception): ...\n"
_OR_NULL = " | _Null"
"""After a result's optional field. With `None`, the checker would ask for a test at every use. With
nothing, it would take the code under such a test for dead, and pass over it."""
_TAKEN = {*dir(builtins), *_TYPING, "ToolError", "_Null"}
_KEEPS_NULL = get_args(Nullable)[1]
_NOTE_CHARS, _DESCRIPTION_CHARS = 160, 600


class Function(NamedTuple):
    toolkit: BaseToolkit[Any]
    tool: str

    @property
    def spec(self) -> ToolSpec:
        return self.toolkit.registry[self.tool]

    @property
    def executor(self) -> Executor:
        return self.toolkit.executor


class Stub(NamedTuple):
    code: str
    uses: list[str]


class Stubs:
    """Each is written on first use, since a large API has megabytes of them."""

    def __init__(self, toolkits: Sequence[BaseToolkit[Any]]) -> None:
        self.functions: dict[str, Function] = {}
        for toolkit in toolkits:
            if isinstance(toolkit, type) or (index := index_of(toolkit)) is None:
                raise TypeError("Pass each toolkit itself, as in script_tools(Toolkit(session)).")
            for tool, module in index.modules.items():
                if (name := f"{module}_" if module in _TAKEN else module) in self.functions:
                    raise ValueError(f"Two toolkits have a tool {name}. Give a package a prefix.")
                self.functions[name] = Function(toolkit, tool)
        self.samples = [*{id(it.toolkit): it for it in self.functions.values()}.values()]
        """One of each toolkit."""
        self.types: dict[str, Any] = {}
        self._names: dict[Any, str] = {}
        self._written: dict[str, Stub] = {}
        self._of_arguments, self._is_argument = set[str](), False
        self._lock = RLock()

    def __deepcopy__(self, memo: object) -> "Stubs":
        return self

    def for_checker(self, names: Iterable[str]) -> str:
        return _PRELUDE + "\n".join(self._stub(name).code for name in self.reached_from(names))

    def for_model(self, name: str) -> str:
        """With what the tool's schema says in words, as comments."""
        if name not in self.functions:
            return self._stub(name).code.replace(_OR_NULL, "")
        spec = self.functions[name].spec
        notes = [cut(spec.definition.description, _DESCRIPTION_CHARS), *_notes(spec.json_schema())]
        comments = [f"# {' '.join(note.split())}\n" for note in dict.fromkeys(notes) if note]
        return "".join(comments) + self._stub(name).code

    def reached_from(self, names: Iterable[str]) -> Iterator[str]:
        """These, and then the types that they use, nearest first."""
        seen = set(queue := [*dict.fromkeys(names)])
        for name in queue:
            yield name
            queue += (new := [each for each in self.uses(name) if each not in seen])
            seen.update(new)

    def uses(self, name: str) -> list[str]:
        return [*dict.fromkeys(self._stub(name).uses)]

    def _stub(self, name: str) -> Stub:
        with self._lock:
            if name not in self._written:
                write, uses = self._function if name in self.functions else self._type, list[str]()
                self._written[name] = Stub(write(name, uses), uses)
            return self._written[name]

    def _function(self, name: str, uses: list[str]) -> str:
        spec, lines = self.functions[name].spec, []
        self._is_argument = True
        fields = self._fields(spec.definition.args_model, uses)
        self._is_argument = False
        parameters = [
            f"{key}: {kind}{'' if is_required else ' = ...'}"
            for key, (kind, is_required) in fields.items()
            if _is_plain(key)
        ]
        parameters = ["*", *parameters] if parameters else []
        rest = next(it for n in count() if (it := "kwargs" + "_" * n) not in fields)
        is_open = _asks_for_other_keys(spec.json_schema())
        if odd := {key: field for key, field in fields.items() if not _is_plain(key)}:
            others = "extra_items=Any" if is_open else "closed=True"
            lines.append(_typed_dict(f"{name}_Keys", odd, others))
            parameters.append(f"**{rest}: Unpack[{name}_Keys]")
        elif is_open:
            parameters.append(f"**{rest}: Any")
        result = self._annotation(spec.definition.result_type, uses)
        return "\n".join([*lines, f"def {name}({', '.join(parameters)}) -> {result}: ..."])

    def _type(self, name: str, uses: list[str]) -> str:
        self._is_argument = name in self._of_arguments
        if is_model(kind := self.types[name]):
            return _typed_dict(name, self._fields(kind, uses))
        return f"type {name} = {self._union(members_of(kind), uses)}"

    def _fields(self, model: Any, uses: list[str]) -> dict[str, tuple[str, bool]]:
        """In a model, an optional field's `None` stands for a key that is not there."""
        fields = {}
        for field in fields_of(model):
            declared = model.model_fields[field.name]
            is_nullable = field.is_required or _KEEPS_NULL in declared.metadata
            members = [
                it for it in _members(declared.annotation) if is_nullable or it is not NoneType
            ]
            members = [it for it in members if it is not bytes]  # JSON has a file as base64 text.
            may_be_null = "" if is_nullable or self._is_argument else _OR_NULL
            kind = self._union(members or [NoneType], uses) + may_be_null
            fields[field.key] = kind, field.is_required
        return fields

    def _union(self, members: Iterable[Any], uses: list[str]) -> str:
        return " | ".join(dict.fromkeys(self._annotation(each, uses) for each in members))

    def _annotation(self, kind: Any, uses: list[str]) -> str:
        if len(members := _members(kind)) > 1:
            return self._union(members, uses)
        origin, parts = get_origin(kind := members[0]), get_args(kind)
        if is_model(kind) or isinstance(kind, TypeAliasType):
            uses.append(self._name_of(kind))
            return uses[-1]
        if origin is Literal:
            return f"Literal[{', '.join(map(repr, parts))}]"
        if origin in (list, tuple):  # JSON has only lists.
            items = [each for it in parts if it is not ... for each in _members(it)] or [Any]
            # To a checker, a `list[str]` in a variable is no `list[str | int]`.
            plain = [it for it in (str, int) if it in items or (it is int and float in items)]
            kinds = [items, *([it] for it in plain if self._is_argument)]
            return " | ".join(dict.fromkeys(f"list[{self._union(it, uses)}]" for it in kinds))
        if origin is dict:
            return f"dict[str, {self._annotation(parts[1], uses)}]"
        if kind in (str, int, float, bool, bytes):
            return str(kind.__name__)
        return "None" if kind is NoneType else "Any"

    def _name_of(self, kind: Any) -> str:
        """Two modules may each have a class of one name."""
        if kind not in self._names:
            own, module = kind.__name__, kind.__module__.rpartition(".")[2]
            prefix = module.title().replace("_", "")
            name = own if module == "models" or own.startswith(prefix) else f"{prefix}_{own}"
            while name in self.types or name in self.functions or name in _TAKEN:
                name += "_"
            self._names[kind], self.types[name] = name, kind
            if self._is_argument:
                self._of_arguments.add(name)
        return self._names[kind]


def _is_plain(key: str) -> bool:
    """Python would change a name that is not ASCII, and a checker one with two underscores."""
    return key.isascii() and key.isidentifier() and not keyword.iskeyword(key) and key[:2] != "__"


def _members(kind: Any) -> list[Any]:
    if get_origin(kind) is Annotated:
        return _members(get_args(kind)[0])
    if get_origin(kind) in (Union, UnionType):
        return [member for each in get_args(kind) for member in _members(each)]
    return [NoneType if kind is None else kind]


def _typed_dict(name: str, fields: dict[str, tuple[str, bool]], *options: str) -> str:
    """It marks whichever are fewer: the required keys, or the others."""
    is_total = 2 * sum(is_required for _, is_required in fields.values()) >= len(fields)
    mark = "NotRequired[{}]" if is_total else "Required[{}]"
    items = [
        f"{key!r}: {kind if is_required == is_total else mark.format(kind)}"
        for key, (kind, is_required) in fields.items()
    ]
    options = options if is_total else ("total=False", *options)
    given = [repr(name), f"{{{', '.join(items)}}}", *options]
    return f"{name} = TypedDict({', '.join(given)})"


def _asks_for_other_keys(schema: dict[str, Any]) -> bool:
    """Most schemas take other keys only by saying nothing. There, one is a slip."""
    return schema.get("additionalProperties", False) is not False or "patternProperties" in schema


def _notes(schema: Any, path: tuple[str, ...] = ()) -> Iterator[str]:
    if not isinstance(schema, dict) or len(path) > 2:
        return
    if path and isinstance(text := schema.get("description"), str):
        yield f"{'.'.join(path)}: {cut(text, _NOTE_CHARS)}"
    for key, each in schema.get("properties", {}).items():
        yield from _notes(each, (*path, key))
    for each in (schema.get("items"), *schema.get("anyOf", ()), *schema.get("oneOf", ())):
        yield from _notes(each, path)

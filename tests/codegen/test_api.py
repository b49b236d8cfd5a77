"""The generator as a library."""

import importlib

import pytest
from pydantic import TypeAdapter, ValidationError
from toolmint.codegen import GenerationError, generate_package, generate_tool, generate_type

from support import INTEGER, STRING, obj, tool


@pytest.fixture
def load(write, project, monkeypatch, mypy):
    def load(name, generated):
        write(f"{name}.py", generated.code)
        assert mypy(f"{name}.py", cwd=project).returncode == 0
        monkeypatch.syspath_prepend(project)
        return importlib.import_module(name)

    return load


def test_one_tool_is_a_module_that_stands_alone(load):
    module = load("lone_tool", generate_tool(tool("double", obj(["n"], n=INTEGER))))
    assert module.bind(lambda args, context: args.n * 2).invoke({"n": 4}) == "8"
    with pytest.raises(GenerationError, match="it takes 2 modules"):
        generate_tool({"tools": [tool("a"), tool("b")]})


def test_an_object_fragment_is_an_exact_model(load):
    module = load("lone_model", generate_type(obj(zipCode=STRING | {"pattern": "^1"}), "Address"))
    assert module.Address.from_wire({"zipCode": "1"}).zip_code == "1"
    with pytest.raises(ValidationError):
        module.Address(zip_code="2")


def test_any_other_fragment_is_an_alias(load):
    module = load("lone_alias", generate_type({"type": "array", "items": obj(a=STRING)}, "Rows"))
    assert TypeAdapter(module.Rows).validate_python([{"a": "x"}]) == [module.Row(a="x")]
    assert generate_type(True, "Value").code.endswith("Value: TypeAlias = Any\n")
    with pytest.raises(GenerationError, match="cannot name a type"):
        generate_type({}, "not a name")


def test_sources_may_be_lists_of_tools(project):
    assert generate_package([[tool("a")], tool("b")]).files.keys() >= {"a.py", "b.py"}
    with pytest.raises(GenerationError, match="lists of operations"):
        generate_package(tool("a"), patches={"a": {"op": "add"}})


def test_problems_are_values(project):
    with pytest.raises(GenerationError) as caught:
        generate_package([tool("a", {"type": "dict"}), tool("b", obj(v={"type": "thing"}))])
    assert [(p.severity, p.code, p.tool, p.pointer) for p in caught.value.problems] == [
        ("warning", "repaired-type", "a", "/inputSchema/type"),
        ("error", "bad-schema", "b", "/inputSchema/properties/v/type"),
    ]

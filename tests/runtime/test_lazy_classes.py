"""A model costs nothing until it is used, and is then like any other."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import TypeAdapter, field_validator
from toolmint.runtime import Model

from openapi_parts import component, parameter, returning
from support import INTEGER, STRING, obj, request, tool

NESTED = obj(["n"], n=INTEGER, inner=obj(deepKey=STRING | {"default": "a"}))


def set_up(*modules):
    classes = (each for module in modules for each in vars(module).values())
    models = (each for each in classes if isinstance(each, type) and issubclass(each, Model))
    own = (each for each in models if not each.__module__.startswith("toolmint"))
    return {each.__name__ for each in own if "__pydantic_fields__" in vars(each)}


def test_an_agents_calls_set_up_no_model(build):
    source = returning({"act": component("A")}, A=obj(b=component("B")), B=obj(n=INTEGER))
    source["paths"]["/act"]["get"]["parameters"] = [parameter("q")]
    built = build(source)
    built.session.result = {}
    for provider in (None, "anthropic"):
        assert built.toolkit.get_tools(provider)[0].invoke(request("act", {"q": "a"})).text == "{}"
    modules = built.module(), built.module("models")
    assert set_up(*modules) == set()
    built.tool.call(built.tool.args_model())
    assert set_up(*modules) == {"ActArgs", "A"}


@pytest.mark.parametrize(
    "first_use",
    [
        lambda model: "n" in model.model_fields,
        lambda model: model.model_json_schema()["required"] == ["n"],
        lambda model: TypeAdapter(list[model]).validate_python([{"n": 1}])[0].n == 1,
        lambda model: model.model_construct(n=1).inner is None,
        lambda model: model(n=1, inner={}).inner.deep_key == "a",
        lambda model: type("Child", (model,), {"__module__": __name__})(n=1).n == 1,
    ],
)
def test_any_first_use_finds_a_whole_model(build, first_use):
    assert first_use(build(tool("act", NESTED)).module().ActArgs)


def test_a_subclass_keeps_its_validators(build):
    class Strict(build(tool("act", NESTED)).module().ActArgs):
        @field_validator("n")
        @classmethod
        def doubled(cls, value):
            return value * 2

    assert Strict(n=2).n == 4


def test_threads_may_all_be_first(build):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        for _ in range(5):
            model = build(tool("act", NESTED)).module().ActArgs
            with ThreadPoolExecutor(8) as pool:
                names = pool.map(lambda _, model=model: list(model.model_fields), range(8))
                assert list(names) == [["n", "inner"]] * 8
    finally:
        sys.setswitchinterval(interval)


def test_unpickling_may_be_the_first_use(build, packages):
    value = build(tool("act", NESTED)).module().ActArgs(n=1, inner={"deep_key": "b"})
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).model_dump_json())"
    done = subprocess.run(
        [sys.executable, "-c", code],
        input=pickle.dumps(value),
        capture_output=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(packages), *sys.path])},
    )
    assert done.stdout.strip() == b'{"n":1,"inner":{"deep_key":"b"}}', done.stderr

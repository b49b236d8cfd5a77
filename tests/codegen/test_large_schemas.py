"""Large schemas give a package that runs, in memory that grows only as they do."""

import jsonschema_rs
import pytest
from toolmint._schema.validators import Validators
from toolmint.codegen._typed import objects, scalars

from support import INTEGER, STRING, obj, ref, tool


def replying(schema, **named):
    reply = {"description": "Done.", "content": {"application/json": {"schema": schema}}}
    paths = {"/act": {"get": {"operationId": "act", "responses": {"200": reply}}}}
    return {"openapi": "3.1.0", "paths": paths, "components": {"schemas": named}}


def component(number):
    return {"$ref": f"#/components/schemas/Step{number}"}


def result_of(built, reply):
    built.session.result = reply
    return built.tool.call(built.tool.args_model())


def keyed(count):
    return {"anyOf": [obj([f"key{n}"], **{f"key{n}": INTEGER}) for n in range(count)]}


def ring(size):
    def node(n):
        return obj(left=ref(f"N{(n + 1) % size}"), right=ref(f"N{n * 3 % size}"), n={"const": n})

    return obj(top=ref("N0")) | {"$defs": {f"N{n}": node(n) for n in range(size)}}


def test_a_union_wider_than_the_stack_is_deep(one):
    built = one(obj(["choice"], choice=keyed(1200)))
    assert built.runs({"choice": {"key1199": 1}}) and not built.runs({"choice": {"key3": "a"}})
    args = built.tool.args_model.from_wire({"choice": {"key1199": 1}})
    assert type(args.choice).__name__ == "ChoiceWithKey1199"


@pytest.mark.parametrize("required", [["op"], []], ids=["tagged", "untagged"])
def test_a_wide_union_whose_members_hold_it(one, mypy, required):
    members = [obj(required, op={"const": f"op{n}"}, of=ref("Term")) for n in range(150)]
    built = one(obj(term=ref("Term")) | {"$defs": {"Term": {"anyOf": members}}})
    wire = {"term": {"op": "op149", "of": {"op": "op3"}}}
    args = built.tool.args_model.from_wire(wire)
    assert "Op3" in type(args.term.of).__name__ and args.to_wire() == wire
    assert type(args.term.of)(op="op3", of=args.term).of == args.term
    assert mypy(built.name, cwd=built.folder.parent).returncode == 0


def test_past_the_limit_a_union_is_any(one, build):
    wide = keyed(scalars.MAX_MEMBERS + 1)
    built = one(obj(["choice"], choice=wide))
    assert "choice: Any" in built.code
    assert built.runs({"choice": {"key7": 1}}) and not built.runs({"choice": {}})
    assert result_of(build(replying(wide)), {"key7": 1}) == {"key7": 1}


def test_past_the_limit_an_enum_is_its_plain_type(one, monkeypatch):
    for module in (scalars, objects):
        monkeypatch.setattr(module, "MAX_VALUES", 3)
    members = [obj(["kind"], kind={"enum": [*letters]}) for letters in ("abcd", "x")]
    built = one(obj(["code"], code={"enum": ["a", "b", 1, 2]}, item={"oneOf": members}))
    assert "code: str | int" in built.code and not built.runs({"code": "z"})
    assert built.tool.args_model.from_wire({"code": 2, "item": {"kind": "d"}}).item.kind == "d"


@pytest.mark.parametrize(
    "link",
    [
        lambda n: {"allOf": [component(n + 1), obj(**{f"key{n}": INTEGER})]},
        lambda n: {"oneOf": [component(n + 1), obj([f"key{n}"], **{f"key{n}": INTEGER})]},
    ],
)
@pytest.mark.parametrize(("length", "codes"), [(127, []), (200, ["untyped-result"])])
def test_a_long_chain_in_a_reply_is_cut(build, link, length, codes):
    named = {f"Step{n}": link(n) for n in range(length)} | {f"Step{length}": obj(end=STRING)}
    built = build(replying(component(0), **named))
    assert built.codes == codes
    assert result_of(built, {"key0": 5}).key0 == 5


def test_a_chain_of_fields_is_not_cut(build):
    named = {f"Step{n}": obj(then=component((n + 1) % 300)) for n in range(300)}
    assert build(replying(component(0), **named)).codes == []


def test_more_linked_definitions_need_no_more_validators(build, monkeypatch):
    """Each would hold a copy of all the definitions."""
    real, compiled = jsonschema_rs.validator_for, []

    def counting(schema, **options):
        compiled.extend([schema] if "registry" in options else [])
        return real(schema, **options)

    monkeypatch.setattr(jsonschema_rs, "validator_for", counting)
    counts = []
    for size in (50, 200):
        compiled.clear()
        build(tool("act", ring(size)))
        counts.append(len(compiled))
    assert counts[0] == counts[1]


def test_every_part_of_a_linked_schema_is_judged_rightly():
    schema = ring(50)
    validators = Validators(schema)
    for n, node in enumerate(schema["$defs"].values()):
        assert validators.accepts(node, {"n": n, "left": {"n": (n + 1) % 50}})
        assert not validators.accepts(node, {"left": {"n": n}})
        assert not validators.accepts(node["properties"]["left"], None)

"""The classes that a description's results get: which there are, their names and their fields."""

import ast
import difflib
import random

import pytest
from toolmint.codegen import GenerationError, generate_package
from toolmint.testing import FakeSession

from openapi_parts import as_json, component, returning
from random_schemas import SEED
from support import INTEGER, STRING, obj, run_module

NULL = {"type": "null"}


def many(schema):
    return {"type": "array", "items": schema}


def models(results, version="3.0.4", /, patches=None, **schemas):
    source = returning(results, version, **schemas)
    return generate_package(source, patches=patches).files["models.py"]


def outline(code):
    """Each declaration by name: an alias's value, or a class's base and fields."""
    found = {}
    for node in ast.parse(code).body:
        if isinstance(node, ast.ClassDef):
            fields = [ast.unparse(each) for each in node.body if isinstance(each, ast.AnnAssign)]
            found[node.name] = [ast.unparse(node.bases[0]), *fields]
        elif isinstance(node, ast.AnnAssign):
            found[node.target.id] = ast.unparse(node.value)
    return found


def field(schema, required=(), version="3.0.4", **schemas):
    code = models({"act": component("Holder")}, version, Holder=obj(required, x=schema), **schemas)
    return outline(code)["Holder"][1]


def test_every_tool_returns_the_one_class(build):
    results = {"one": component("customer"), "all": obj(["data"], data=many(component("customer")))}
    customer = obj(["id"], id=STRING, parent=component("customer"))
    built = build(returning(results, customer=customer, unused=obj(a=STRING)))
    built.session.result = {"id": "c", "parent": {"id": "p"}, "data": [{"id": "d"}]}
    one, every = (built.tools[name].call(built.tools[name].args_model()) for name in results)
    assert {*map(type, (one, one.parent, *every.data))} == {built.module("models").Customer}
    assert built.module("one").OneResult is type(one)
    assert list(outline(built.generated.files["models.py"])) == ["Customer"]
    assert not any("OUTPUT_SCHEMA" in code for code in built.generated.files.values())


def test_only_what_the_chosen_tools_reach_is_written():
    source = returning(
        {"a": component("A"), "b": component("B"), "c": STRING}, A=obj(x=STRING), B=obj(x=STRING)
    )
    assert list(outline(generate_package(source, include=["b"]).files["models.py"])) == ["B"]
    assert "models.py" not in generate_package(source, include=["c"]).files


@pytest.mark.parametrize(
    ("schema", "required", "expected"),
    [
        (STRING, ["x"], "x: str"),
        (STRING, [], "x: str | None = None"),
        (STRING | {"nullable": True}, ["x"], "x: str | None"),
        (STRING | {"readOnly": True, "maxLength": 3}, ["x"], "x: str"),
        (STRING | {"writeOnly": True}, ["x"], "x: str | None = None"),
        (INTEGER | {"default": 3}, [], "x: int | None = None"),
        ({"enum": ["a", "b"]}, ["x"], "x: Literal['a', 'b'] | str"),
        ({"enum": ["a", None]}, ["x"], "x: Literal['a'] | str | None"),
        ({"enum": [1.5]}, ["x"], "x: float"),
        ({"enum": [True]}, ["x"], "x: Literal[True]"),
        ({"enum": [True]}, [], "x: bool | None = None"),
        ({"oneOf": [{"const": 1}, {"const": 2}]}, ["x"], "x: Literal[1, 2] | int"),
        (component("Book") | {"nullable": True}, ["x"], "x: Book | None"),
        ({"anyOf": [component("Book"), {"nullable": True}]}, ["x"], "x: Book | None"),
        ({"allOf": [component("Book"), {"minProperties": 1}]}, ["x"], "x: Book"),
        ({"allOf": [component("Maybe"), obj(n=INTEGER)]}, ["x"], "x: Holder_X | None"),
        ({"anyOf": [STRING, component("Book")]}, ["x"], "x: str | Book"),
        (component("Maybe"), ["x"], "x: Maybe | None"),
        ({"additionalProperties": component("Book")}, ["x"], "x: dict[str, Book]"),
        ({"additionalProperties": {"type": "object"}}, ["x"], "x: dict[str, Any]"),
        (many(STRING | {"nullable": True}), ["x"], "x: list[str | None]"),
        ({"type": "thing"}, ["x"], "x: Any"),
    ],
)
def test_a_field_has_the_type_that_is_described(schema, required, expected):
    named = {"Book": obj(id=INTEGER), "Maybe": {"anyOf": [obj(id=INTEGER), NULL]}}
    assert field(schema, required, **named) == expected


def test_only_the_tag_of_a_union_is_closed():
    def member(kind, **more):
        return obj(["kind", "state"], kind={"enum": kind}, state={"enum": ["on"]}, **more)

    union = {"oneOf": [component("Cat"), component("Dog")]}
    found = outline(models({"act": union}, Cat=member(["cat"]), Dog=member(["dog", "pup"])))
    assert found["Cat"][1:] == ["kind: Literal['cat']", "state: Literal['on'] | str"]
    assert found["Dog"][1] == "kind: Literal['dog', 'pup'] | str"


def test_all_of_inherits_unless_a_field_would_widen():
    def child(**fields):
        return {"allOf": [component("Pet"), obj(list(fields), **fields)]}

    schemas = {"Cat": child(name=STRING, lives=INTEGER), "Robot": child(id=STRING)}
    results = {name: component(name) for name in schemas}
    found = outline(models(results, Pet=obj(["id"], id=INTEGER, name=STRING), **schemas))
    assert found["Cat"] == ["Pet", "name: str", "lives: int"]
    assert found["Robot"] == ["ResultModel", "id: str", "name: str | None = None"]


def test_all_of_keeps_what_each_part_says():
    base = obj(id=INTEGER, data=obj(["n"], n=INTEGER))
    schemas = {
        "Sure": {"allOf": [component("Base"), {"required": ["id"]}]},
        "More": {"allOf": [component("Base"), obj(data=obj(extra=STRING))]},
        "Nested": {"allOf": [obj(id=INTEGER), {"oneOf": [component("Either"), obj(z=STRING)]}]},
    }
    either = {"oneOf": [obj(x=STRING), obj(y=STRING)]}
    found = outline(models({k: component(k) for k in schemas}, Base=base, Either=either, **schemas))
    assert found["Sure"] == ["Base", "id: int"]
    assert found["More_Data"][1:] == ["n: int", "extra: str | None = None"]
    assert found["Nested"] == "Nested_WithX | Nested_WithY | Nested_WithZ"


def test_a_schema_in_a_file_has_the_name_that_the_description_gives_it(write):
    write("parts/item.json", obj(id=INTEGER))
    results = {"one": component("Pet"), "two": {"$ref": "parts/item.json"}}
    file = write("api.json", returning(results, Pet={"$ref": "parts/item.json"}))
    assert list(outline(generate_package(file).files["models.py"])) == ["Pet"]


def test_a_named_reply_has_one_class():
    source = returning({"one": {}, "two": {}})
    source["components"]["responses"] = {"page": as_json(obj(next=STRING))}
    for item in source["paths"].values():
        item["get"]["responses"]["200"] = {"$ref": "#/components/responses/page"}
    assert list(outline(generate_package(source).files["models.py"])) == ["PageResponse"]


def test_a_patch_may_name_any_schema_of_the_description():
    patch = [{"op": "replace", "path": "/outputSchema/$ref", "value": "#/$defs/Right"}]
    schemas = {"Wrong": obj(a=STRING), "Right": obj(b=STRING)}
    code = models({"act": component("Wrong")}, patches={"act": patch}, **schemas)
    assert list(outline(code)) == ["Right"]


def test_fields_beside_a_union_are_in_each_member():
    pet = obj(["id"], id=INTEGER) | {"oneOf": [component("Cat"), obj(["bark"], bark=STRING)]}
    cat = {"allOf": [component("Pet"), obj(lives=INTEGER)]}
    found = outline(models({"act": component("Pet")}, Pet=pet, Cat=cat))
    assert found["Pet"] == "Cat | Pet_Object"
    assert found["Cat"][1:] == ["id: int", "lives: int | None = None"]
    assert found["Pet_Object"][1:] == ["id: int", "bark: str"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("issuing.card", "IssuingCard"),
        ("pull-request_review", "PullRequestReview"),
        ("APIError", "APIError"),
        ("SHIP_TO", "ShipTo"),
        ("Model", "Model"),
        ("Warning", "Warning"),
        ("Field", "Field_"),
        ("3ds", "Type3ds"),
        ("größe", "Größe"),
    ],
)
def test_a_class_is_named_after_its_schema(build, name, expected):
    built = build(returning({"act": component(name)}, **{name: obj(camelCase=INTEGER)}))
    built.session.result = {"camelCase": 1}
    result = built.tool.call(built.tool.args_model())
    assert (type(result), result.camel_case) == (getattr(built.module("models"), expected), 1)


def test_a_schema_added_elsewhere_moves_no_name():
    def names(**more):
        def place():
            return obj(address=obj(city=STRING) | {"title": "Address"}, lines=many(obj(n=INTEGER)))

        schemas = {"customer": place(), "shop.order": place(), **more}
        return set(
            outline(models({f"t{n}": component(k) for n, k in enumerate(schemas)}, **schemas))
        )

    before = names()
    assert before >= {"Customer", "Customer_Address", "ShopOrder", "ShopOrder_Line"}
    others = {
        name: obj(address=obj(a=STRING))
        for name in ("address", "a", "customer_address", "ShopOrderLine")
    }
    assert before < names(**others)


def test_names_that_clash_stay_apart_with_no_hash():
    schemas = {name: obj(item=obj(a=STRING)) for name in ("line_item", "LineItem", "line")}
    found = outline(
        models(
            {name: component(name) for name in ("line_item", "line")}
            | {"x": component("LineItem")},
            **schemas,
        )
    )
    assert {"Line", "Line_Item", "LineItem", "LineItem_"} < found.keys()


def test_a_tool_called_models_gives_way(build):
    built = build(returning({"models": component("A")}, A=obj(models=STRING)))
    built.session.result = {"models": "m"}
    assert built.toolkit.models_.call(built.tool.args_model()).models == "m"


def test_two_descriptions_keep_their_schemas_apart(build, write):
    files = [
        write(f"{name}.json", returning({name: component("Error")}, Error=obj(**{name: STRING})))
        for name in ("billing", "shop")
    ]
    found = outline(build(files).generated.files["models.py"])
    assert (found["Error"][1][:7], found["ShopError"][1][:4]) == ("billing", "shop")


def test_a_new_field_is_a_diff_of_its_own_lines():
    def files(**more):
        customer = obj(id=STRING, **more, **{f"f{n}": component("tax") for n in range(200)})
        results = {"a": component("customer"), "b": obj(data=many(component("customer")))}
        return generate_package(returning(results, customer=customer, tax=obj(id=STRING))).files

    old, new = files(), files(nickname=STRING)
    lines = (difflib.ndiff(old[name].splitlines(), new[name].splitlines()) for name in new)
    changed = [line for each in lines for line in each if line[0] != " "]
    assert changed == ["+     nickname: str | None = None"]


def test_a_patch_of_a_named_schema_holds_for_every_tool():
    def retyped(kind):
        return [{"op": "add", "path": "/outputSchema/$defs/A/properties/x/type", "value": kind}]

    results, schema = {"one": component("A"), "two": many(component("A"))}, obj(["x"], x=STRING)
    for patches in ({"two": retyped("integer")}, dict.fromkeys(results, retyped("integer"))):
        assert outline(models(results, patches=patches, A=schema))["A"][1] == "x: int"
    with pytest.raises(GenerationError, match="Patch it under one tool"):
        models(results, patches={"one": retyped("integer"), "two": retyped("null")}, A=schema)


def test_a_long_chain_of_references_needs_no_deep_stack(build):
    schemas = {f"S{n}": obj(next=component(f"S{n + 1}")) for n in range(1500)} | {"S1500": STRING}
    built = build(returning({"act": component("S0")}, **schemas))
    first = built.module("models").S0(next={"next": {}})
    assert first.model_dump(exclude_none=True) == first.to_wire() == {"next": {"next": {}}}


def random_schema(rng, names, depth=0):
    def inner():
        return random_schema(rng, names, depth + 1)

    keys = rng.sample(
        ["id", "kind", "list", "camelCase", "Any", "type", "to_wire"], rng.randint(1, 3)
    )
    makers = [
        lambda: component(rng.choice(names)),
        lambda: rng.choice(
            [STRING, INTEGER, NULL, {}, {"enum": [rng.choice(["a", "b", 1, True])]}]
        ),
        lambda: obj(keys[:1], **{key: inner() for key in keys}),
        lambda: obj(keys[:1], **{key: inner() for key in keys}) | {"oneOf": [inner(), inner()]},
        lambda: many(inner()),
        lambda: {"additionalProperties": inner()},
        lambda: {rng.choice(["allOf", "anyOf"]): [inner() for _ in range(rng.randint(1, 3))]},
        lambda: {"allOf": [component(rng.choice(names)), obj(keys[:1], **{keys[0]: inner()})]},
    ]
    schema = rng.choice(makers[: 2 if depth > 2 else None])()
    return schema | {"nullable": True} if rng.random() < 0.1 else schema


def test_any_tangle_of_schemas_gives_code_that_runs_and_is_clean(build, mypy, packages):
    rng, names, made = random.Random(SEED), ["a", "A", "a.id", "b", "Result", "Policy"], []
    for _ in range(40):
        schemas = {name: random_schema(rng, names) for name in names}
        results = {f"t{n}": random_schema(rng, names) for n in range(3)}
        made.append(built := build(returning(results, "3.1.0", **schemas)))
        for each in built.tools.values():
            built.session.result = FakeSession(built.package.Toolkit).execute(each.name, {}, None)
            each.call(each.args_model())
    folders = [each.name for each in made]
    assert (checked := mypy(*folders, cwd=packages)).returncode == 0, checked.stdout
    assert run_module("black", "--check", "-q", *folders, cwd=packages).returncode == 0

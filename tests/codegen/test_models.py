"""The typed form: how the models read, and how they behave."""

import copy
import pickle
import re
import sys

import pytest
from pydantic import ValidationError

from random_schemas import HOSTILE
from support import INTEGER, STRING, exact, obj, ref, tool

NUMBER, NULL = {"type": "number"}, {"type": "null"}
CARD = obj(["kind"], kind={"const": "card"}, last4=STRING)
BANK = obj(["kind"], kind={"const": "bank"}, iban=STRING)


def classes(built):
    return re.findall(r"^class (\w+)", built.code, re.MULTILINE)


@pytest.mark.parametrize(
    ("schema", "line"),
    [
        ({"enum": ["a", 1, None]}, 'Literal["a", 1] | None'),
        ({"type": "string", "enum": ["a", 1]}, 'Literal["a"]'),
        ({"oneOf": [{"const": "a"}, {"const": "b"}]}, 'Literal["a", "b"]'),
        ({"enum": [1.5, 2.5]}, "float"),
        (INTEGER | {"minimum": 0.5, "exclusiveMaximum": 10}, "Annotated[int, Field(ge=1, lt=10)]"),
        (
            {"allOf": [STRING, {"maxLength": 5}, {"maxLength": 3}]},
            "Annotated[str, Field(max_length=3)]",
        ),
        (
            {"type": "array", "items": NUMBER | {"minimum": 0}},
            "list[Annotated[float, Field(ge=0)]]",
        ),
        ({"type": "object", "additionalProperties": INTEGER}, "dict[str, int]"),
        (
            {"type": "object", "patternProperties": {"^a": STRING}, "additionalProperties": False},
            "dict[str, str]",
        ),
        (
            {"type": "array", "prefixItems": [STRING, NUMBER], "minItems": 2, "maxItems": 2},
            "tuple[str, float]",
        ),
        ({"type": "array", "prefixItems": [STRING], "items": INTEGER}, "list[str | int]"),
        ({"type": ["string", "integer", "null"]}, "str | int | None"),
        ({"anyOf": [{"anyOf": [{"not": {}}, STRING]}, NULL]}, "str | None"),
        ({}, "Any"),
    ],
)
def test_annotation(one, schema, line):
    assert f"    v: {line}\n" in one(obj(["v"], v=schema)).code


def test_fields_are_snake_case_with_wire_aliases(one):
    names = {
        "orderID": "order_id",
        "HTTPStatus": "http_status",
        "userIDs": "user_ids",
        "from": "from_",
        "list": "list_",
        "json": "json_",
        "_id": "id_",
        "id": "id",
        "@odata.type": "odata_type",
        "3day": "field_3day",
        "$": "dollar_sign",
        "año": "año",
        "\N{LATIN SMALL LIGATURE FI}le": "file",
        "": "field_",
    }
    model = one(obj(**{key: {"type": "array", "items": STRING} for key in names})).tool.args_model
    assert list(model.model_fields) == list(names.values())
    assert model(**{name: [key] for key, name in names.items()}).to_wire() == {
        k: [k] for k in names
    }


def test_class_names_come_from_titles_definitions_tags_and_paths(one):
    schema = obj(
        lineItems={"type": "array", "items": obj(sku=STRING)},
        buyer=obj(address=obj(street=STRING)),
        seller=obj(address=obj(zip=STRING)),
        coupon=obj(code=STRING) | {"title": "Gift voucher"},
        tax=ref("tax_rule"),
        payment={"oneOf": [CARD, BANK]},
        target={"anyOf": [obj(["id"], id=STRING), obj(["url"], url=STRING)]},
        model=obj(name=STRING),
    )
    assert classes(one(schema | {"$defs": {"tax_rule": obj(rate=NUMBER)}})) == [
        "LineItem",
        "BuyerAddress",
        "Buyer",
        "SellerAddress",
        "Seller",
        "GiftVoucher",
        "TaxRule",
        "CardPayment",
        "BankPayment",
        "TargetWithId",
        "TargetWithUrl",
        "ActModel",
        "ActArgs",
    ]


def test_a_tagged_union_is_a_union_of_models(one):
    built = one(obj(["payment"], payment={"oneOf": [CARD, BANK]}))
    payment = built.tool.args_model.from_wire({"payment": {"kind": "bank", "last4": 1}}).payment
    assert type(payment) is built.module().BankPayment
    assert 'Field(discriminator="kind")' in built.code


def test_an_untagged_union_picks_the_model_that_fits(one):
    options = [{"type": "object"}, obj(a=STRING), obj(b=INTEGER), obj(b=STRING)]
    model = one(obj(v={"anyOf": options})).tool.args_model
    assert type(model.from_wire({"v": {"b": "1"}}).v).__name__ == "VWithStringB"
    assert model.from_wire({"v": {"a": 1, "b": None}}).v == {"a": 1, "b": None}


@pytest.mark.parametrize("keyword", ["anyOf", "oneOf"])
def test_a_tag_with_a_default_is_sent_from_python_and_never_added_on_the_wire(one, mypy, keyword):
    def member(name, **fields):
        return obj(theKind={"const": name, "default": name}, **fields) | {"title": name.title()}

    built = one(obj(v={keyword: [member("start", at=INTEGER), member("stop")]}))
    model, stop = built.tool.args_model, built.module().Stop
    sent = model(v=stop()).to_wire()
    assert sent == {"v": {"theKind": "stop"}} and type(model.from_wire(sent).v) is stop
    assert model.from_wire({"v": {"at": "x"}}).to_wire() == {"v": {"at": "x"}}
    assert mypy(built.name, cwd=built.folder.parent).returncode == 0


def test_patterns_tell_the_members_of_an_untagged_union_apart(one):
    members = [
        obj(["id"], id=STRING | {"pattern": f"^{name}"}) | {"title": name}
        for name in ("Card", "Bank")
    ]
    model = one(obj(v={"oneOf": members})).tool.args_model
    for name in ("Card", "Bank"):
        assert type(model.from_wire({"v": {"id": f"{name} 1"}}).v).__name__ == name


def test_a_default_that_would_be_wrong_is_only_described(one):
    branches = [obj(["a"], a={"const": n}, limit=INTEGER | {"default": n}) for n in (10, 100)]
    page = obj(pageSize=INTEGER) | {"default": {"page_size": "x"}}
    built = one(obj(page=page) | {"oneOf": branches})
    args = built.tool.args_model(a=100)
    assert (args.limit, args.to_wire()) == (None, {"a": 100})
    assert built.code.count("The schema suggests the default") == 3


def test_each_option_of_an_enum_keeps_its_description(one):
    options = [{"const": "keep", "description": "Safe."}, {"const": "wipe", "description": "Not."}]
    assert '"""- "keep": Safe.\n    - "wipe": Not.' in one(obj(v={"oneOf": options})).code


def test_class_names_are_spelt_well_and_hide_no_builtin(one):
    lists = {key: {"items": obj(a=STRING)} for key in ("cookies", "aliases", "indices", "entries")}
    built = one(
        obj(**{key: each | {"type": "array"} for key, each in lists.items()}, warning=obj(a=STRING))
    )
    assert classes(built) == ["Cookie", "Alias", "Index", "Entry", "ActWarning", "ActArgs"]


def test_all_of_is_merged(one):
    merged = {"allOf": [ref("base"), obj(["b"], b=INTEGER)]}
    built = one(obj(item=merged) | {"$defs": {"base": obj(["a"], a=STRING)}})
    assert "class Item(Model):\n    a: str\n    b: int\n" in built.code


def test_recursive_types(one):
    value = {"anyOf": [STRING, {"type": "array", "items": ref("value")}, NUMBER]}
    node = obj(next={"anyOf": [ref("node"), NULL]})
    built = one(
        obj(v=ref("value"), n=ref("node"), again={"$ref": "#"})
        | {"$defs": {"value": value, "node": node}}
    )
    assert classes(built) == ["Node", "ActArgs"]
    assert "    next: Nullable[Node] = None" in built.code
    args = {"v": ["a", [2**53 + 1]], "n": {"next": {"next": None}}, "again": {"again": {}}}
    assert exact(built.tool.args_model.from_wire(args).to_wire()) == exact(args)


def test_left_out_null_and_default(one):
    schema = obj(
        plain=STRING,
        limit=INTEGER | {"default": 10},
        note={"type": ["string", "null"], "default": "none"},
        wrong=INTEGER | {"default": "ten"},
    )
    built = one(schema)
    model = built.tool.args_model
    empty = model()
    assert (empty.plain, empty.limit, empty.note, empty.wrong) == (None, 10, "none", None)
    assert empty.to_wire() == {}
    nones = model(plain=None, limit=None, note=None)
    assert (nones.limit, nones.to_wire()) == (10, {"note": None})
    assert model(limit=10).to_wire() == {"limit": 10}
    assert 'The schema suggests the default "ten".' in built.code
    with pytest.raises(ValidationError):
        model.from_wire({"plain": None})


def test_defaults_read_as_their_python_type(one):
    pair = {
        "type": "array",
        "prefixItems": [INTEGER],
        "items": False,
        "minItems": 1,
        "default": [1],
    }
    tags = {"type": "array", "items": STRING, "default": []}
    model = one(
        obj(page=obj(pageSize=INTEGER) | {"default": {"pageSize": 5}}, pair=pair, tags=tags)
    ).tool.args_model
    for args in (model(), model.from_wire({})):
        assert (args.page.page_size, args.pair, args.to_wire()) == (5, (1,), {})
    args.tags.append("added")
    args.page.page_size = 6
    assert args.to_wire() == {"page": {"pageSize": 6}, "tags": ["added"]}
    assert model().to_wire() == {}


def test_building_a_model_checks_the_whole_schema(one):
    schema = obj(a=STRING, b=obj(code={"type": "string", "pattern": "^x"}))
    built = one(schema | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]})
    model, inner = built.tool.args_model, built.module().TypeB
    assert model(b=inner(code="x1")).to_wire() == {"b": {"code": "x1"}}
    for fields in ({}, {"a": "", "b": inner()}, {"a": 1}):
        with pytest.raises(ValidationError):
            model(**fields)
    with pytest.raises(ValidationError) as caught:
        model(b=inner(code="y"))
    assert caught.value.errors()[0]["loc"] == ("b", "code")


def test_numbers_keep_their_value(one):
    model = one(
        obj(n=NUMBER | {"minimum": 0}, i=INTEGER, k={"anyOf": [{"const": 1}, {"type": "boolean"}]})
    ).tool.args_model
    for args in ({"n": 5}, {"n": 2**53 + 1}, {"n": 10**400}, {"n": 5.0}, {"k": True}, {"k": 1}):
        assert (
            exact(model.from_wire(args).to_wire()) == exact(model(**args).to_wire()) == exact(args)
        )
    assert exact(model.from_wire({"i": 2.0}).i) == "2"
    assert one(obj(v={"anyOf": [NUMBER, STRING]})).tool.args_model(v=1).model_dump() == {"v": 1}
    assert model.from_wire({"i": sys.float_info.max}).i == sys.float_info.max


def test_a_python_spelling_on_the_wire_is_an_undeclared_key(one):
    args = one(obj(pageSize=INTEGER | {"default": 3})).tool.args_model.from_wire({"page_size": "x"})
    assert (args.page_size, args.to_wire()) == (3, {"page_size": "x"})


def test_a_value_that_belongs_to_another_branch_is_kept_aside(one):
    model = one({"oneOf": [CARD, BANK]}).tool.args_model
    for stray in (5, None):
        args = model.from_wire({"kind": "card", "iban": stray})
        assert (args.iban, args.model_extra) == (None, {"iban": stray})
        assert args.to_wire() == {"kind": "card", "iban": stray}


def test_models_work_as_pydantic_models(one):
    model = one(obj(["pageSize"], pageSize=INTEGER, at=obj(x=NUMBER))).tool.args_model
    args = model.model_validate_json('{"pageSize": 1, "at": {"x": 2}}')
    assert args == pickle.loads(pickle.dumps(args)) == copy.deepcopy(args)
    assert args.model_dump() == {"page_size": 1, "at": {"x": 2}}
    assert args.model_copy(update={"page_size": 3}).to_wire()["pageSize"] == 3
    assert model.model_json_schema()["properties"]["pageSize"]["type"] == "integer"


def test_schema_text_is_only_ever_data(build, mypy):
    imports = {
        "x-python-type": "os.system",
        "x-python-import": {"module": "os"},
        "customTypePath": "os.X",
    }
    tools = []
    for text in HOSTILE:
        inner = obj([text], **{text: {"enum": [text]}}) | {"title": text, "description": text}
        plain = STRING | imports | {"default": text, "description": text, "format": text}
        schema = obj(**{text: inner, "plain": plain})
        tools.append(
            tool(text, schema, description=text, annotations={text: text}, outputSchema=inner)
        )
    built = build(tools)
    for text in HOSTILE:
        made = built.tools[text]
        assert (
            made.description == made.args["plain"]["description"] == made.args_model().plain == text
        )
        assert built.runs({text: {text: text}}, text)
        assert made.args_model.from_wire({text: {text: text}}).to_wire() == {text: {text: text}}
    for code in built.generated.files.values():
        assert code.replace("\n", "").isprintable()
        assert not re.search(r"^(import |from os|raise|# mypy|# fmt)", code, re.MULTILINE)
    assert mypy(built.name, cwd=built.folder.parent).returncode == 0


def holding(**defaults):
    return obj(label=STRING, **{key: ref(name) | {"default": {}} for key, name in defaults.items()})


@pytest.mark.parametrize(
    "definitions",
    [
        {"a": holding(child="a")},
        {"a": holding(child="b"), "b": holding(parent="a")},
        {"a": obj(label=STRING, child={"type": "array", "items": ref("a"), "default": [{}]})},
        {"a": obj(label=STRING, child={"anyOf": [ref("a"), STRING], "default": {"label": "b"}})},
        {"a": holding(child="0"), "40": obj(label=STRING)}
        | {str(n): holding(left=str(n + 1), right=str(n + 1)) for n in range(40)},
    ],
)
def test_a_default_that_would_never_be_finished_is_only_described(one, mypy, definitions):
    built, sent = one(obj(root=ref("a")) | {"$defs": definitions}), {"root": {"label": "a"}}
    args = built.tool.args_model.from_wire(sent)
    assert (args.to_wire(), args.root.child) == (sent, None)
    assert "The schema suggests the default" in built.code
    assert mypy(built.name, cwd=built.folder.parent).returncode == 0


def test_a_default_in_a_recursive_type_stays_if_it_ends(one):
    definitions = {"a": holding(child="b"), "b": obj(label=STRING, parent=ref("a"))}
    built = one(obj(root=ref("a")) | {"$defs": definitions})
    assert built.tool.args_model.from_wire({"root": {}}).root.child.to_wire() == {}

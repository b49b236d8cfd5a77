"""Unions, discriminators and read-only fields in a description's requests."""

import json

import pytest

from openapi_parts import component, ok, post, posting
from support import INTEGER, STRING, obj, shown

AT = "#/components/schemas/"


@pytest.fixture
def taking(build):
    def taking(body, version="3.0.4", **schemas):
        source = post(version, responses=ok(body), **posting(body))
        return build(source | {"components": {"schemas": schemas}})

    return taking


def verdicts(built, *bodies):
    return [built.runs({"body": each}) for each in bodies]


def union(*names, **discriminator):
    return {
        "oneOf": [*map(component, names)],
        "discriminator": {"propertyName": "kind", **discriminator},
    }


def test_one_of_is_exclusive_only_about_required_keys(taking):
    types = {"oneOf": [obj(["a"], a=INTEGER), obj(b=INTEGER)]}
    assert verdicts(taking(types), {"a": 1}, 3) == [True, False]
    keys = obj(a=INTEGER, b=INTEGER) | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}
    assert verdicts(taking(keys), {"a": 1}, {"a": 1, "b": 1}) == [True, False]


@pytest.mark.parametrize(
    ("mapping", "book", "film"),
    [
        ({}, "Book", "Film"),
        ({"b": "Book", "f": AT + "Film"}, "b", "f"),
        ({"f": "Film"}, "Book", "f"),
    ],
)
@pytest.mark.parametrize("kind", [STRING, {"enum": ["Book", "Film", "b", "f"]}])
def test_a_discriminator_picks_the_member(taking, mapping, book, film, kind):
    schemas = {"Book": obj(kind=kind, size=INTEGER), "Film": obj(kind=kind, size=STRING)}
    built = taking(union("Book", "Film", mapping=mapping), **schemas)
    good = [{"kind": book, "size": 1}, {"kind": film, "size": "long"}]
    bad = [{"kind": book, "size": "long"}, {"kind": "map"}, {"size": 1}]
    assert verdicts(built, *good, *bad) == [True] * 2 + [False] * 3
    args = built.tool.args_model.from_wire({"body": {"kind": film}})
    assert type(args.body) is built.module().Film


def test_typed_code_need_not_write_a_tag_with_a_default(taking):
    schemas = {k: obj(kind={"const": k, "default": k}, n=INTEGER) for k in ("Book", "Film")}
    built = taking(union(*schemas), "3.1.0", **schemas)
    assert built.tool.args_model(body=built.module().Film()).to_wire() == {"body": {"kind": "Film"}}
    assert verdicts(built, {"n": 1}) == [False]


def test_a_discriminator_that_tells_nothing_apart_is_passed_over(taking):
    schemas = {k: obj([k], kind={"enum": ["message"]}, **{k: STRING}) for k in ("Easy", "Full")}
    assert verdicts(taking(union(*schemas), **schemas), {"Easy": "hi"}) == [True]


@pytest.mark.parametrize(
    ("book", "mapping", "tag"),
    [
        (obj(kind=STRING) | {"x-ms-discriminator-value": "b"}, {}, "b"),
        (obj(kind=STRING | {"default": "b"}), {}, "b"),
        (obj(kind=INTEGER), {"1": "Book"}, 1),
    ],
)
def test_a_name_is_the_tag_only_where_nothing_else_is(taking, book, mapping, tag):
    built = taking(union("Book", "Film", mapping=mapping), Book=book, Film=obj(kind=STRING))
    assert verdicts(built, {"kind": tag}, {"kind": "Book"}) == [True, False]


def test_a_base_keeps_null_and_the_tags_that_no_subtype_has(taking):
    base = obj(["kind"], kind={"enum": ["c", "cash"]}) | {"nullable": True}
    base["discriminator"] = {"propertyName": "kind", "mapping": {"c": "Card"}}
    built = taking(
        component("Pay"), Pay=base, Card=subtype("Pay", "last4"), Kept=subtype("Pay", "id")
    )
    calls = (None, {"kind": "cash"}, {"kind": "c", "last4": "1"}, {"kind": "c", "id": "1"})
    assert verdicts(built, *calls) == [True, True, True, False]


def test_the_only_tag_of_a_base_may_name_a_subtype(taking):
    base = obj(["kind"], kind={"enum": ["c"]})
    base["discriminator"] = {"propertyName": "kind", "mapping": {"c": "Card"}}
    built = taking(component("Pay"), Pay=base, Card=subtype("Pay", "last4"))
    assert verdicts(built, {"kind": "c", "last4": "1"}, {"kind": "c"}) == [True, False]


def subtype(base, key):
    return {"allOf": [component(base), obj([key], **{key: STRING})]}


@pytest.mark.parametrize("discriminator", ["kind", {"propertyName": "kind"}])
@pytest.mark.parametrize("wrapped", [lambda it: it, lambda it: {"allOf": [it], "nullable": True}])
def test_subtypes_are_shown_enforced_and_returned(taking, discriminator, wrapped):
    base = obj(["kind"], kind=STRING) | {"discriminator": discriminator}
    family = {
        "Card": subtype("Pay", "last4"),
        "Bank": subtype("Pay", "iban"),
        "Sepa": subtype("Bank", "bic"),
    }
    built = taking(wrapped(component("Pay")), Pay=base, **family)
    assert all(word in json.dumps(shown(built.tool)) for word in ("last4", "iban", "bic", "Sepa"))
    sepa = {"kind": "Sepa", "iban": "a", "bic": "b"}
    assert verdicts(built, sepa, sepa | {"kind": "Card"}, {"kind": "Sepa", "bic": "b"}) == [
        True,
        False,
        False,
    ]
    for reply, expected in ((sepa, "Sepa"), ({"kind": "Card"}, "Card"), ({"kind": "Pay"}, "Pay")):
        built.session.result = reply
        assert type(built.tool.call(built.tool.args_model())).__name__ == expected


def test_a_base_may_list_the_subtypes_that_include_it(taking):
    base = obj(["kind"], kind=STRING) | union("Card", "Bank")
    built = taking(
        component("Pay"), Pay=base, Card=subtype("Pay", "last4"), Bank=subtype("Pay", "iban")
    )
    assert verdicts(built, {"kind": "Card", "last4": "1"}, {"kind": "Card", "iban": "a"}) == [
        True,
        False,
    ]


def test_read_only_fields_are_in_the_result_alone(taking):
    line = obj(["id", "sku"], id=component("Id"), sku=STRING)
    order = obj(["made"], made=STRING | {"readOnly": True}, lines={"type": "array", "items": line})
    built = taking(component("Order"), Order=order, Id=INTEGER | {"readOnly": True})
    assert not {"made", "id"} & set(json.dumps(shown(built.tool)).split('"'))
    assert list(built.module().Order.model_fields) == ["lines"]
    assert verdicts(built, {"lines": [{"sku": "a"}]}, {"lines": [{}]}) == [True, False]
    assert "made: str\n" in built.generated.files["models.py"]


def test_a_base_that_is_reached_in_many_ways_is_written_once(taking):
    schemas = {f"S{n}": {"allOf": [component(f"S{n + 1}")] * 2} for n in range(14)}
    body = {"allOf": [component("S0"), obj(id=STRING | {"readOnly": True})]}
    built = taking(body, S14=obj(["id", "n"], id=STRING, n=INTEGER), **schemas)
    assert len(built.code) < 20_000 and verdicts(built, {"n": 1}, {}) == [True, False]

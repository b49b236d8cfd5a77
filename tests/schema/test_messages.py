"""What a model is told about an invalid call."""

import pytest

from support import INTEGER, STRING, obj, ref

CARD = obj(["kind", "last4"], kind={"const": "card"}, last4=STRING)
BANK = obj(["kind", "iban"], kind={"const": "bank"}, iban=STRING)
DEFINITIONS = {"$defs": {"card": CARD, "bank": BANK}}
PAYMENT = {"oneOf": [ref("card"), ref("bank")]}


@pytest.mark.parametrize(
    ("schema", "value", "lines"),
    [
        (
            obj(["id"], id=INTEGER, rows={"items": obj(n={"minimum": 1})}),
            {"rows": [{"n": 1}, {"n": 0}]},
            ["v.id: is required (integer)", "v.rows[1].n: expected a number >= 1, got 0"],
        ),
        (
            {"enum": list("abcdef")},
            "z",
            ['v: expected one of "a", "b", "c", "d", "e", "f", got "z"'],
        ),
        (
            obj(a=STRING) | {"additionalProperties": False},
            {"b c": 1},
            ['v["b c"]: is not an allowed key (allowed: "a")'],
        ),
        (PAYMENT, {"kind": "bank"}, ['v.iban: is required (string) (when kind is "bank")']),
        (PAYMENT, {"kind": "cash"}, ['v.kind: expected one of "card", "bank", got "cash"']),
        (PAYMENT, {}, ['v.kind: is required (one of "card", "bank")']),
        ({"anyOf": [STRING, {"type": "null"}]}, 1, ["v: expected string or null, got 1"]),
        ({"anyOf": [obj(a=STRING), {"type": "null"}]}, {"a": 1}, ["v.a: expected string, got 1"]),
        (
            {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
            {},
            ["v: matches no allowed form; fix one of these: v.a: is required; or v.b: is required"],
        ),
        (
            {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
            {"a": 1, "b": 1},
            [
                "v: must match exactly one form, but matches "
                '{"required": ["a"]} and {"required": ["b"]}'
            ],
        ),
        (
            {"anyOf": [obj(["all"]), obj(["eq"], eq=STRING)]},
            {"eq": 1},
            ["v.eq: expected string, got 1"],
        ),
        ({"dependentRequired": {"a": ["b"]}}, {"a": 1}, ['v.b: is required when "a" is given']),
        (
            {"if": {"required": ["a"]}, "then": {"required": ["b"]}},
            {"a": 1},
            ['v.b: is required (since it matches {"required": ["a"]})'],
        ),
        ({"not": {"const": 1}}, 1, ['v: must not match {"const": 1}']),
        ({"prefixItems": [{}], "items": False}, [1, 2], ["v: expected at most 1 item(s), got 2"]),
        (
            {"contains": STRING},
            [1],
            ['v: expected at least 1 item(s) that match {"type": "string"}, got 0'],
        ),
        (
            {"propertyNames": {"maxLength": 1}},
            {"ab": 1},
            ['v.ab: is not an allowed key: expected a length of at most 1, got "ab"'],
        ),
        (
            {"allOf": [obj(a={})], "unevaluatedProperties": False},
            {"a": 1, "b": 1},
            ["v: Unevaluated properties are not allowed ('b' was unexpected)"],
        ),
    ],
)
def test_each_path_and_what_was_expected(one, schema, value, lines):
    heading, *said = one(obj(v=schema) | DEFINITIONS).reply({"v": value}).content.splitlines()
    assert (
        heading == "Invalid arguments for act. The tool did not run. Fix these and call it again:"
    )
    assert said == [f"- {line}" for line in lines]


def test_long_values_and_long_lists_of_faults_are_cut(one):
    built = one(obj(v={"items": INTEGER}) | {"additionalProperties": False})
    said = built.reply({"k" * 100_000: 1, "v": ["x" * 100_000] + ["x"] * 5000}).content
    assert len(said) < 2000
    assert said.endswith("There may be more.")


def test_a_fault_deep_in_a_recursive_union_is_found(one):
    branches = [obj([op], **{op: {"items": ref("rule")}}) for op in ("all", "any")]
    built = one(
        obj(v=ref("rule"))
        | {"$defs": {"rule": {"anyOf": [*branches, obj(["column"], column=STRING)]}}}
    )
    rule = {"column": 1}
    for _ in range(30):
        rule = {"any": [rule]}
    assert "column: expected string, got 1" in built.reply({"v": rule}).content

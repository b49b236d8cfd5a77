"""`diff` on a description's results: each change once, however many tools and paths reach it."""

import json

import pytest

from openapi_parts import component, returning
from support import INTEGER, STRING, obj

CUSTOMER = "/outputSchema/$defs/customer/properties"


def description(required=("id",), own=None, **fields):
    fields = {"id": STRING, "last": component("charge"), "state": {"enum": ["on"]}} | fields
    customer = obj(required, **{key: each for key, each in fields.items() if each})
    charge = obj(customer=component("customer"), other=component("customer"))
    listed = obj(data={"type": "array", "items": component("customer")}, **own or {})
    results = {"one": component("customer"), "charge": component("charge"), "all": listed}
    both = {"allOf": [obj(a=STRING), component("tax"), component("customer")]}
    named = {"customer": customer, "charge": charge, "tax": obj(rate=INTEGER), "both": both}
    return returning(results | {"both": component("both")}, **named, card=obj(id=STRING))


@pytest.fixture
def findings(cli, write):
    def findings(old, new):
        files = write("old.json", old), write("new.json", new)
        said = json.loads(cli("diff", *map(str, files), "--format", "json").stdout)
        return [(each["code"], each["tool"], each["pointer"]) for each in said["findings"]]

    return findings


EITHER = {"anyOf": [STRING, component("card")]}


@pytest.mark.parametrize(
    ("old", "new", "code", "key"),
    [
        ({}, {"nickname": STRING}, "field-added", "nickname"),
        ({}, {"card": component("card")}, "field-added", "card"),
        ({"card": component("card")}, {}, "field-removed", "card"),
        ({}, {"id": INTEGER}, "result-changed", "id"),
        ({}, {"required": ()}, "result-changed", "id"),
        ({}, {"id": EITHER}, "result-changed", "id"),
        ({"required": ()}, {}, "result-narrowed", "id"),
        ({"id": EITHER}, {}, "python-name-changed", "id"),
        ({}, {"state": {"enum": ["on", "off"]}}, "hint-changed", "state"),
        ({}, {"id": STRING | {"description": "Its id."}}, "description-changed", "id/description"),
    ],
)
def test_a_change_to_a_named_schema(findings, old, new, code, key):
    assert findings(description(**old), description(**new)) == [(code, None, f"{CUSTOMER}/{key}")]


def test_a_change_to_a_tools_own_result(findings):
    old, new = description(own={"more": obj(a=STRING)}), description(own={"more": obj(b=STRING)})
    place = "/outputSchema/properties/more/properties"
    expected = [("field-added", "all", f"{place}/b"), ("field-removed", "all", f"{place}/a")]
    assert sorted(findings(old, new)) == expected


def test_a_rule_on_a_reply_is_no_change(findings):
    assert findings(description(), description(id=STRING | {"maxLength": 3})) == []


def test_a_result_that_comes_goes_or_is_another_class(findings):
    def of(schema):
        return returning({"act": schema}, a=obj(id=STRING), b=obj(id=STRING))

    untyped, one, other = of({}), of(component("a")), of(component("b"))
    pairs = [(untyped, one), (one, untyped), (one, other)]
    codes = [[code for code, _, _ in findings(*pair)] for pair in pairs]
    assert codes == [["result-added"], ["result-removed"], ["result-changed"]]


def test_a_shared_change_can_be_accepted(cli, write):
    files = [str(write("old.json", description())), str(write("new.json", description(state=None)))]
    refused = cli("diff", *files)
    name = f"models:field-removed:{CUSTOMER}/state"
    assert refused.exit_code == 1 and name in refused.output and "Customer.state" in refused.output
    write("pyproject.toml", f'[tool.toolmint]\naccepted-changes = ["{name}"]\n')
    assert cli("diff", *files).exit_code == 0


def test_a_class_that_loses_its_base(findings):
    def of(dog):
        return returning({"act": component("dog")}, dog=dog, pet=obj(id=STRING))

    old, new = of({"allOf": [component("pet"), obj(a=STRING)]}), of(obj(id=STRING, a=STRING))
    assert findings(old, new) == [("python-name-changed", None, "/outputSchema/$defs/dog")]

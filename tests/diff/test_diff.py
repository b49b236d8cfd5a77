"""`toolmint diff`: what breaks whom, and how it is printed."""

import json

import jsonschema
import pytest

from support import DRAFTS, INTEGER, STRING, obj, ref, tool

CLOSED = {"additionalProperties": False}
NUMBER, NULL = {"type": "number"}, {"type": "null"}


def array(items, **more):
    return {"type": "array", "items": items, **more}


def tagged(kind, **fields):
    return obj(["kind", *fields], kind={"const": kind}, **fields)


def tree(leaf):
    return obj(root=ref("n")) | {"$defs": {"n": obj(["v"], v=leaf, kids=array(ref("n")))}}


CARD, BANK = tagged("card", number=STRING), tagged("bank", iban=STRING)


@pytest.fixture
def run_diff(write, cli):
    def run(old, new, *options):
        write("old.json", {"tools": old})
        write("new.json", {"tools": new})
        return cli("diff", "old.json", "new.json", *options)

    return run


@pytest.fixture
def findings(run_diff):
    """What the schemas accept. Generated names have their own tests."""

    def findings(old, new):
        result = run_diff([old], [new], "--format", "json")
        found = json.loads(result.stdout)["findings"]
        assert result.exit_code == any(each["severity"] == "error" for each in found)
        return [each for each in found if each["code"] != "python-name-changed"]

    return findings


def places(found):
    return [(each["code"], each["pointer"]) for each in found]


NARROWINGS = [
    (NUMBER, INTEGER, "was number, is now integer"),
    (STRING, INTEGER, "was string, is now integer"),
    ({}, STRING, "was any value, is now string"),
    ({"anyOf": [STRING, NULL]}, STRING, "was string or null, is now string"),
    ({"enum": ["a", "b"]}, {"enum": ["a"]}, 'was one of "a", "b", is now "a"'),
    ({"enum": [1]}, {"enum": [True]}, "was 1, is now true"),
    (STRING, {"enum": ["a", "b"]}, 'was string, is now one of "a", "b"'),
    (INTEGER | {"maximum": 100}, INTEGER | {"maximum": 50}, "was at most 100, is now at most 50"),
    (NUMBER | {"minimum": 0}, NUMBER | {"exclusiveMinimum": 0}, "was at least 0, is now above 0"),
    (NUMBER | {"maximum": 0.3}, NUMBER | {"maximum": 0.29}, "at most 0.29"),
    (INTEGER | {"multipleOf": 5}, INTEGER | {"multipleOf": 10}, "a multiple of 10"),
    (STRING, STRING | {"maxLength": 5000}, "length 5000 or less"),
    (STRING, STRING | {"minLength": 1}, "length 1 or more"),
    (STRING | {"pattern": r"^[A-Z]-\d+$"}, STRING | {"pattern": r"^A-\d+$"}, "pattern"),
    (STRING | {"pattern": r"^\d+$"}, STRING | {"pattern": r"^\d{1,8}$"}, "pattern"),
    (STRING | {"pattern": "^x+$"}, STRING | {"pattern": "^x+$", "maxLength": 40}, "length 40"),
    (array(STRING), array(STRING, uniqueItems=True), "all differ"),
    (array(STRING, uniqueItems=True), array(STRING, uniqueItems=True, maxItems=20), "20 or fewer"),
    (array(NUMBER, minItems=2), array(INTEGER, minItems=2), "is now integer"),
    (array(STRING), array(STRING, contains={"const": "z"}), "contains"),
    (obj(a=STRING), obj(["a"], a=STRING), "was optional, is now required"),
    (obj(a=STRING), obj(["b"], a=STRING, b=STRING), "was not declared, is now required"),
    (obj(a=STRING), obj(a=STRING) | CLOSED, "was open to other keys, is now closed"),
    (obj(a=STRING), obj(a=STRING) | {"unevaluatedProperties": False}, "is now closed"),
    ({"type": "object"}, obj(a=STRING), "was any value, is now string"),
    ({"type": "object"}, {"type": "object", "propertyNames": {"maxLength": 9}}, "length 9"),
    (obj(a={}, b={}), obj(a={}, b={}) | {"dependentRequired": {"a": ["b"]}}, 'required with "a"'),
    ({"oneOf": [CARD, BANK]}, {"oneOf": [CARD]}, '"bank"'),
    ({"oneOf": [CARD, BANK]}, {"oneOf": [CARD, tagged("bank", iban=INTEGER)]}, "is now integer"),
    ({"anyOf": [INTEGER, NUMBER]}, {"oneOf": [INTEGER, NUMBER]}, "oneOf"),
    (STRING, STRING | {"not": {"const": "root"}}, "not"),
    (
        obj(a=STRING, b=STRING),
        obj(a=STRING, b=STRING) | {"if": obj(["a"], a={"const": "x"}), "then": {"required": ["b"]}},
        "if",
    ),
]


@pytest.mark.parametrize(("was", "now", "words"), NARROWINGS)
def test_a_narrowing_comes_with_a_call_that_proves_it(findings, was, now, words):
    order = STRING | {"pattern": "^ord_[a-f0-9]{12}$"}
    old, new = (obj(["order"], order=order, v=each) for each in (was, now))
    (found,) = [f for f in findings(tool("a", old), tool("a", new)) if f["category"] == "calls"]
    assert (found["code"], found["severity"]) == ("input-narrowed", "error")
    assert words in found["message"]
    assert jsonschema.Draft202012Validator(old).is_valid(found["example"])
    assert not jsonschema.Draft202012Validator(new).is_valid(found["example"])


WIDENINGS = [
    (INTEGER, NUMBER),
    (STRING, {"anyOf": [STRING, NULL]}),
    ({"enum": ["a"]}, {"enum": ["b", "a"]}),
    ({"enum": ["a", "b"]}, STRING | {"maxLength": 1}),
    (INTEGER | {"maximum": 50}, INTEGER | {"maximum": 100}),
    (STRING | {"pattern": "^a"}, STRING),
    (obj(["a"], a=STRING), obj(a=STRING)),
    (obj(a=STRING) | CLOSED, obj(a=STRING)),
    ({"oneOf": [CARD]}, {"oneOf": [BANK, CARD]}),
]


@pytest.mark.parametrize(("was", "now"), WIDENINGS)
def test_a_widening_is_safe_for_arguments_and_breaking_for_results(findings, was, now):
    old, new = obj(v=was), obj(v=now)
    codes = {each["code"] for each in findings(tool("a", old), tool("a", new))}
    assert codes - {"field-added"} == {"input-widened"}
    found = findings(tool(outputSchema=old), tool(outputSchema=new))
    (broken,) = [each for each in found if each["severity"] == "error"]
    assert (broken["code"], broken["category"]) == ("result-changed", "python")
    assert not jsonschema.Draft202012Validator(old).is_valid(broken["example"])


ADDRESS = obj(["city"], city=STRING | {"description": "Where."})


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (obj(a=ADDRESS, b=ADDRESS), obj(a=ref("A"), b=ref("A")) | {"$defs": {"A": ADDRESS}}),
        (obj(a=ADDRESS), obj(a={"allOf": [ref("A")]}) | {"$defs": {"A": ADDRESS | {"title": "A"}}}),
        (obj(a=STRING, b=STRING), {"allOf": [obj(b=STRING), obj(a=STRING)]}),
        (obj(a={"type": ["string", "null"]}), obj(a={"anyOf": [NULL, STRING]})),
        (obj(a={"oneOf": [CARD, BANK]}), obj(a={"oneOf": [BANK, CARD]})),
        (
            obj(a={"oneOf": [STRING, {"maxLength": 1}]}),
            obj(a={"oneOf": [{"maxLength": 1}, STRING]}),
        ),
        (obj(a=INTEGER | {"exclusiveMinimum": 0}), obj(a=INTEGER | {"minimum": 1})),
        (obj(a={"const": "x"}), obj(a=STRING | {"enum": ["x"]})),
        (tree(STRING), json.loads(json.dumps(tree(STRING)).replace("$defs", "definitions"))),
        (obj(a=STRING) | {"$schema": DRAFTS[7]}, obj(a=STRING) | {"$schema": DRAFTS[2020]}),
    ],
)
def test_a_refactoring_is_no_change(findings, old, new):
    old, new = (tool("a", each | {"type": "object"}) for each in (old, new))
    old, new = (each | {"outputSchema": each["inputSchema"]} for each in (old, new))
    assert findings(old, new) == findings(new, old) == []


def test_a_change_in_a_recursive_definition_is_found(findings):
    (found,) = findings(tool("a", tree(NUMBER)), tool("a", tree(INTEGER)))
    assert found["pointer"] == "/inputSchema/properties/root/properties/v"
    assert found["example"] == {"root": {"v": 0.5}}


def test_shared_definitions_are_not_expanded(findings):
    def levels(leaf):
        inner = {f"d{n}": obj(a=ref(f"d{n + 1}"), b=ref(f"d{n + 1}")) for n in range(30)}
        return obj(v=ref("d0")) | {"$defs": inner | {"d30": leaf}}

    found = findings(tool("a", levels(NUMBER)), tool("a", levels(INTEGER)))
    assert {each["code"] for each in found} == {"input-narrowed"}


@pytest.mark.parametrize(
    "now",
    [
        STRING | {"pattern": "^[a-z]{1,}$"},
        {"$ref": "https://example.com/name.json"},
        {"type": "thing"},
    ],
)
def test_what_cannot_be_proved_counts_as_breaking(findings, now):
    was = STRING | {"pattern": "^[a-z]+$"}
    found = findings(tool("a", obj(v=was)), tool("a", obj(v=now)))[0]
    assert (found["code"], found["example"]) == ("input-unproven", None)
    assert "neither safe nor breaking" in found["message"]


def test_a_confirmed_gap_does_not_vouch_for_another(findings):
    old = obj(v=STRING | {"pattern": "^a+$"}, w=STRING)
    new = obj(["w"], v=STRING | {"pattern": "^aa*$"}, w=STRING)
    assert places(findings(tool("a", old), tool("a", new))) == [
        ("input-narrowed", "/inputSchema/properties/w"),
        ("input-unproven", "/inputSchema/properties/v"),
    ]


@pytest.mark.parametrize("rest", [{}, CLOSED])
def test_a_new_optional_argument_is_safe(findings, rest):
    found = findings(tool("a", obj() | rest), tool("a", obj(b=INTEGER) | rest))
    assert places(found) == [("field-added", "/inputSchema/properties/b")]


def test_what_breaks_only_python(findings):
    old = tool("a", obj(a=STRING, b=STRING), outputSchema=obj(["n"], n=INTEGER, m=STRING, k=STRING))
    new = tool("a", obj(a=STRING), outputSchema=obj(n=INTEGER, k=INTEGER))
    found = findings(old, new)
    assert {each["category"] for each in found if each["severity"] == "error"} == {"python"}
    assert places(found) == [
        ("field-removed", "/inputSchema/properties/b"),
        ("result-changed", "/outputSchema/properties/n"),
        ("result-changed", "/outputSchema/properties/k"),
        ("field-removed", "/outputSchema/properties/m"),
    ]
    assert places(findings(old, tool("a", old["inputSchema"]))) == [
        ("result-removed", "/outputSchema")
    ]


def test_a_field_that_one_member_of_a_union_loses(findings):
    def union(bank):
        return tool("a", obj(v={"oneOf": [tagged("card", note=STRING), bank]}))

    found = findings(union(tagged("bank", note=STRING)), union(tagged("bank")))
    assert places(found) == [("field-removed", "/inputSchema/properties/v/properties/note")]


def test_a_retyped_field_beside_a_catch_all(findings):
    old, new = (obj(v={"anyOf": [obj(n=n), {"type": "object"}]}) for n in (STRING, INTEGER))
    found = findings(tool("a", old), tool("a", new))
    assert places(found) == [("field-retyped", "/inputSchema/properties/v/properties/n")]


def test_descriptions_and_hints_are_shown_whole_and_cannot_be_accepted(run_diff, write):
    write("pyproject.toml", '[tool.toolmint]\naccepted-changes = ["*"]')
    text = "Read. " * 200
    old = tool("a", obj(v={"description": "Cents."}), description=text)
    new = tool("a", obj(v={"description": "Euros."}), description=text + "Then wire it all.")
    old["annotations"], new["annotations"] = {"readOnlyHint": True}, {"destructiveHint": True}
    result = run_diff([old], [new])
    assert result.exit_code == 0
    assert result.stdout.count("warning[") == 4
    for words in ("Then wire it all.", 'was "Cents.", is now "Euros."', "was true, is now not set"):
        assert words in result.stdout


def test_of_a_long_default_only_what_differs_is_quoted(findings):
    texts = ["a" * 2500 + middle + "z" * 2500 for middle in ("red", "blue")]
    old, new = (tool("a", obj(v=STRING | {"default": text})) for text in texts)
    for before in (old, tool("a", obj(v=STRING))):
        (found,) = findings(before, new)
        assert len(found["message"]) < 300 and "(5,006 characters)" in found["message"]
    assert all(word in findings(old, new)[0]["message"] for word in ("aredz", "abluez"))


@pytest.mark.parametrize("note", ["default", "description"])
def test_notes_on_a_result_steer_no_model(findings, note):
    (found,) = findings(*(tool(outputSchema=obj(v=STRING | {note: text})) for text in "ab"))
    assert (found["category"], found["severity"]) == ("safe", "notice")


def test_the_text_report_and_accepting_a_change(run_diff, write):
    old, new = [tool("gone"), tool("pay", obj(n=INTEGER))], [tool("pay", obj(["n"], n=INTEGER))]
    result = run_diff(old, [*new, tool("fresh")])
    assert (result.exit_code, result.stdout.splitlines()) == (
        1,
        [
            "Breaks a model's calls:",
            "error[tool-removed] new.json: tool gone: the tool is gone",
            '  To accept it, add "gone:tool-removed" to the accepted changes.',
            "error[input-narrowed] new.json: tool pay: /inputSchema/properties/n: "
            "was optional, is now required; this call is now refused: {}",
            '  To accept it, add "pay:input-narrowed:/inputSchema/properties/n" '
            "to the accepted changes.",
            "Safe:",
            "notice[tool-added] new.json: tool fresh: the tool is new",
            "3 changes, 2 breaking",
        ],
    )
    for accepted, status in [
        (["gone"], 1),
        (["gone", "pay:input-narrowed:/inputSchema/properties/m"], 1),
        (["g*", "pay:input-narrowed:/inputSchema/properties/n"], 0),
    ]:
        write("pyproject.toml", f"[tool.toolmint]\naccepted-changes = {json.dumps(accepted)}")
        result = run_diff(old, new)
        assert (result.exit_code, "Breaking, but accepted:" in result.stdout) == (status, True)


def test_annotations_point_at_the_tool(run_diff):
    result = run_diff([tool("a")], [tool("a", description="100%\nsure")], "--format", "github")
    assert result.stdout.splitlines()[0] == (
        "::warning file=new.json,line=4,title=description-changed::"
        'tool a: /description: was "Act.", is now "100%25\\nsure"'
    )


@pytest.mark.parametrize("output_format", ["text", "json", "github"])
def test_a_servers_text_stays_text(run_diff, output_format):
    name = "a\n::stop-commands::x \x1b[2J ##[error] \u202e"
    printed = run_diff([tool(name)], [], "--format", output_format).stdout
    assert not any(each in printed for each in ("\n::stop", "\x1b", "##[", "\u202e"))
    if output_format == "json":
        assert json.loads(printed)["findings"][0]["tool"] == name


@pytest.mark.parametrize("contents", ["", "{", '{"tools": [3]}', None])
def test_a_bad_file_is_bad_input(write, cli, contents):
    write("old.json", [tool()])
    if contents is not None:
        write("new.json", contents)
    result = cli("diff", "old.json", "new.json")
    assert (result.exit_code, result.stdout, "new.json" in result.stderr) == (2, "", True)


def test_a_broken_tool_that_has_not_changed_hides_nothing(run_diff):
    broken = tool("broken", obj(v={"type": "thing"}))
    assert run_diff([broken, tool()], [broken]).stdout.endswith("1 change, 1 breaking\n")

"""Long enums and arrays are looked up, and patterns share one budget. Verdicts stay exact."""

import pytest
from toolmint._schema import budget
from toolmint._schema.budget import Costs
from toolmint._schema.constants import merge_constants
from toolmint._schema.equality import identity
from toolmint._views.providers.views import build_view, restored
from toolmint.runtime import Schema

from support import DRAFTS, STRING, obj

FILLER = [f"filler{n}" for n in range(20)]
VALUES = [0, -0.0, False, 1, 1.0, True, "1", None, 0.5, 2**70, 2.0**70, 2**70 + 1, 10**23, 1e23]
VALUES += [[], {}, [1], [True], [1.0], {"a": 1, "b": 2}, {"b": 2.0, "a": 1}, [["a", 1]], {"a": 1}]
SLOW = r"^(?:(?=a)a+)+$"
HOPELESS = "a" * 40 + "!"


def accepts(schema, value):
    try:
        schema.check(value)
    except ValueError:
        return False
    return True


@pytest.mark.parametrize("listed", VALUES, ids=repr)
def test_a_long_list_judges_as_a_short_one(listed):
    constants = [{"const": each, "title": "A"} for each in [listed, *FILLER]]
    rules = [{"enum": [listed, *FILLER]}, {"oneOf": constants}, {"anyOf": constants}]
    short, unique = Schema({"const": listed}), Schema({"uniqueItems": True})
    for value in VALUES:
        is_same = accepts(short, value)
        assert [accepts(Schema(rule), value) for rule in rules] == [is_same] * 3
        assert accepts(unique, [listed, value]) is not is_same
        assert accepts(unique, [listed, value, *FILLER]) is not is_same


def test_what_would_compare_pairs_is_hashed():
    assert Costs(obj(a={"enum": FILLER}, b={"enum": [1, 2]})).to_hash == set()
    costs = Costs({"items": {"enum": [*range(20)]}, "uniqueItems": True})
    assert costs.to_hash == {"enum", "uniqueItems"}
    assert len({hash(identity(n * (2**61 - 1))) for n in range(100)}) == 100


def test_merged_constants_keep_their_verdicts():
    branches = [{"const": each, "type": "string"} for each in [*FILLER, "twice", "twice", 1]]
    rule = {"oneOf": [*branches, {"enum": [2, 2.0]}, {"type": "string", "pattern": "0$"}]}
    values = ["filler1", "filler0", "twice", 1, 2, "0", "other"]
    verdicts = [accepts(Schema(rule), value) for value in values]
    assert verdicts == [True, False, False, False, True, True, False]
    merge_constants(rule, strict_integers=False)
    assert len(rule["oneOf"]) == 4


def test_constants_are_not_merged_where_that_would_change_a_verdict():
    union = {"oneOf": [{"const": n, "type": "integer"} for n in range(20)]}
    assert not accepts(Schema(union, strict_integers=True), 1.0)
    merge_constants(draft4 := union | {"$schema": DRAFTS[4]}, strict_integers=False)
    assert len(draft4["oneOf"]) == 20
    pointing = Schema(obj(a=union, b={"$ref": "#/properties/a/oneOf/3"}))
    assert [accepts(pointing, {"b": n}) for n in (3, 4)] == [True, False]


@pytest.fixture
def steps(monkeypatch):
    """The limit of each try that was paid for."""
    limits, match = [], budget.Budget.match

    def counting(self, pattern, text, attempt):
        def counted(text, limit):
            limits.extend([limit] * (limit > budget.FREE_STEPS))
            return attempt(text, limit)

        return match(self, pattern, text, counted)

    monkeypatch.setattr(budget.Budget, "match", counting)
    return limits


@pytest.mark.parametrize(
    "rule",
    [
        {"additionalProperties": {"pattern": SLOW}},
        {"additionalProperties": {"not": {"pattern": SLOW}}},
        {"additionalProperties": {"if": {"pattern": SLOW}, "then": False}},
        {"propertyNames": {"not": {"pattern": SLOW}}},
        {"patternProperties": {SLOW: False}},
        {"patternProperties": {SLOW: False}, "$id": "urn:example:written-by-hand"},
    ],
)
def test_a_call_past_the_budget_is_refused(rule, steps):
    with pytest.raises(ValueError, match="patterns took too long"):
        Schema(rule).check({f"{HOPELESS}{n}": f"{HOPELESS}{n}" for n in range(50)})
    assert sum(steps) < 1.4 * budget.MAX_STEPS


def test_strings_that_each_fit_share_the_budget_and_the_next_call_has_its_own():
    schema = Schema({"items": {"not": {"pattern": SLOW}}})
    texts = [f"{'a' * 16}!{n}" for n in range(500)]
    with pytest.raises(ValueError, match=r"^\[\d+\]: the call's patterns took too long"):
        schema.check(texts)
    assert accepts(schema, texts[:3])
    assert accepts(schema, [f"cheap {n}" for n in range(20_000)])
    assert not accepts(schema, [texts[0], "aaa"])


def test_reading_a_view_has_one_budget(steps):
    forms = [obj(["a"], a=STRING | {"pattern": SLOW}), obj(["b"], b=STRING)]
    schema = obj(v={"type": "array", "items": {"anyOf": forms}})
    view = build_view(schema, None, "openai-strict", for_sdk=False)
    call, _ = restored(view, {"v": [{"a": f"{HOPELESS}{n}"} for n in range(20)]})
    assert sum(steps) < 1.4 * budget.MAX_STEPS
    with pytest.raises(ValueError, match="patterns took too long"):
        Schema(schema).check(call)

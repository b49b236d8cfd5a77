"""A reply that breaks its description is read as far as it can be, and no type lies."""

import copy
import pickle

import pytest
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from pydantic import BaseModel, ValidationError
from toolmint.runtime import Executor, Policy, ToolResultInvalid
from toolmint.testing import FakeSession

from openapi_parts import component, get, ok, returning
from support import INTEGER, STRING, in_run, obj

NUMBERS = {"type": "array", "items": INTEGER}
BOOK = obj(
    ["id", "shelf", "note"],
    id=INTEGER | {"minimum": 1},
    note=STRING | {"nullable": True},
    kind={"enum": ["book"]},
    pageCounts=NUMBERS,
    price={"type": "number"},
    shelf=component("Shelf"),
)
SOUND = {"id": 1, "note": None, "shelf": {"rowNumber": 2}}


@pytest.fixture
def reader(build):
    def reader(result, **schemas):
        built = build(returning({"act": result}, **schemas))

        def call(reply):
            built.session.result = reply
            return built.tool.call(built.tool.args_model())

        call.built = built
        return call

    return reader


@pytest.fixture
def book(reader):
    return reader(component("Book"), Book=BOOK, Shelf=obj(["rowNumber"], rowNumber=INTEGER))


def test_rules_and_enums_do_not_bind_a_server(book):
    reply = SOUND | {"id": 0.0, "kind": "map", "price": 2**70, "pageCounts": None, "new": [1]}
    result = book(reply)
    assert (repr(result.id), result.kind, result.price) == ("0", "map", 2**70)
    assert (result.page_counts, result.model_extra, result.to_wire()) == (None, {"new": [1]}, reply)


@pytest.mark.parametrize(
    ("change", "name", "message"),
    [
        ({"id": "one"}, "id", 'Book.id should be int, but "one" came'),
        ({"id": True}, "id", "Book.id should be int, but true came"),
        ({"id": None}, "id", "Book.id should be int, but null came"),
        ({"id": ...}, "id", 'Book.id is required, but no "id" came'),
        ({"note": ...}, "note", 'Book.note is required, but no "note" came'),
        ({"shelf": []}, "shelf", "Book.shelf should be Shelf, but [] came"),
        (
            {"pageCounts": [1, "2"]},
            "page_counts",
            'Book.page_counts[1] should be int, but "2" came',
        ),
        ({"pageCounts": 3, "page_counts": [1]}, "page_counts", "should be list | None, but 3 came"),
    ],
)
def test_a_bad_field_raises_when_it_is_read(book, change, name, message):
    reply = {key: value for key, value in (SOUND | {"price": 1.5} | change).items() if value != ...}
    result = book(reply)
    for same in (result, pickle.loads(pickle.dumps(result)), copy.deepcopy(result)):
        assert (same.price, same.to_wire(), same) == (1.5, reply, result)
        with pytest.raises(ToolResultInvalid) as raised:
            getattr(same, name)
        assert message in str(raised.value) and raised.value.result == reply
    assert "price=1.5" in repr(result)


def test_a_fault_further_down_stays_there(book):
    result = book(SOUND | {"shelf": {"rowNumber": "top", "wood": "oak"}})
    assert result.shelf.model_extra["wood"] == "oak"
    with pytest.raises(ToolResultInvalid, match=r"Shelf\.row_number"):
        _ = result.shelf.row_number
    assert not hasattr(result, "titel")


def test_a_reply_of_another_kind_raises_at_once(book, reader):
    for reply in ([], "<html>", None):
        with pytest.raises(ToolResultInvalid, match="should be Book") as raised:
            book(reply)
        assert raised.value.result == reply
    assert (reader(NUMBERS)(None), reader(STRING)(None)) == ([], "")


def test_a_result_is_a_copy(reader):
    reply = {"any": {"a": [1]}}
    reader(obj(any={}))(reply).any["a"].clear()
    assert reply == {"any": {"a": [1]}}


def tagged(tag, required=(), **more):
    return obj(["kind", *required], kind={"enum": tag}, **more)


PETS = {
    "Cat": tagged(["cat"], ["lives"], lives=INTEGER),
    "Dog": tagged(["dog"], name=STRING),
    "GoneCat": tagged(["cat"], ["deleted"], deleted={"enum": [True]}),
}
BIRDS = {"Hen": tagged(["hen", "cock"], ["eggs"], eggs=INTEGER), "Owl": tagged(["owl", "owlet"])}
USERS = {"Public": obj(["id"], id=INTEGER), "Private": obj(["id", "plan"], id=INTEGER, plan=STRING)}
DEEP = {
    "Up": obj(["data"], data=tagged(["up"], ["a"], a=INTEGER)),
    "Down": obj(["data"], data=tagged(["down"])),
}
LISTS = {"Numbers": obj(v=NUMBERS), "Words": obj(v={"type": "array", "items": STRING})}


@pytest.mark.parametrize(
    ("schemas", "reply", "expected"),
    [
        (DEEP, {"data": {"kind": "up", "a": 1}}, "Up"),
        (DEEP, {"data": {"kind": "down"}}, "Down"),
        (LISTS, {"v": ["a"]}, "Words"),
        (PETS, {"kind": "dog", "lives": 9}, "Dog"),
        (PETS, {"kind": "cat", "name": "Tom"}, "Cat"),
        (PETS, {"kind": "cat", "lives": "nine"}, "Cat"),
        (PETS, {"kind": "cat", "deleted": True}, "GoneCat"),
        (BIRDS, {"kind": "cock"}, "Hen"),
        (BIRDS, {"kind": "owlet", "eggs": 1}, "Owl"),
        (USERS, {"id": 1}, "Public"),
        (USERS, {"id": 1, "plan": "free"}, "Private"),
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_the_member_of_a_union(reader, schemas, reply, expected, step):
    members = [component(name) for name in schemas][::step]
    assert type(reader({"anyOf": [STRING, *members]}, **schemas)(reply)).__name__ == expected
    lists = [{"type": "array", "items": each} for each in members]
    assert type(reader({"anyOf": lists}, **schemas)([reply])[0]).__name__ == expected
    serde = JsonPlusSerializer(allowed_msgpack_modules=True)
    holder = reader(obj(["id"], id=INTEGER, held={"anyOf": members}), **schemas)
    for rest in ({"id": 1}, {}):
        saved = holder({"held": reply} | rest)
        assert serde.loads_typed(serde.dumps_typed(saved)) == saved


@pytest.mark.parametrize(
    ("mapping", "tag"),
    [({}, "Dog"), ({"c": "Cat", "d": "#/components/schemas/Dog"}, "d")],
)
def test_a_discriminator_picks_the_member(reader, mapping, tag):
    pet = {"allOf": [component("Pet"), obj(name=STRING)]}
    union = {"oneOf": [component("Cat"), component("Dog")]}
    union["discriminator"] = {"propertyName": "petType", "mapping": mapping}
    call = reader(union, Cat=pet, Dog=pet, Pet=obj(["petType"], petType=STRING))
    assert type(call({"petType": tag})).__name__ == "Dog"
    assert isinstance(call({"petType": tag}), call.built.module("models").Pet)


def test_unions_that_nothing_tells_apart_are_read_in_linear_time(reader):
    either = {"oneOf": [component("And"), component("Or")]}
    reply = {}
    for _ in range(60):
        reply = {"left": reply}
    assert reader(either, And=obj(left=either), Or=obj(left=either))(reply).to_wire() == reply


def test_an_unknown_tag_is_not_taken_for_a_known_one(reader):
    result = reader(obj(id=INTEGER, pet={"oneOf": [*map(component, PETS)]}), **PETS)(
        {"id": 1, "pet": {"kind": "fox", "name": "Rex"}}
    )
    assert result.id == 1
    with pytest.raises(ToolResultInvalid, match='"fox"'):
        _ = result.pet


def test_a_map_takes_only_what_no_class_does(reader):
    call = reader({"anyOf": [{"type": "object"}, component("Public")]}, **USERS)
    assert (call({}), call({"id": 1, "more": 2}).id) == ({}, 1)


def test_an_alias_may_hold_itself(reader):
    tree = {"anyOf": [component("Public"), {"type": "array", "items": component("Tree")}]}
    assert reader(component("Tree"), Tree=tree, **USERS)([[[{"id": 1}]]])[0][0][0].id == 1


def test_it_is_a_pydantic_model(book):
    models = book.built.module("models")
    made = models.Book(id=1, note=None, shelf=models.Shelf(row_number=2))
    assert made.to_wire() == SOUND and made == book(SOUND) == models.Book.from_wire(SOUND)
    assert book(SOUND).model_dump(by_alias=True, exclude_unset=True) == SOUND
    for wrong in ({"id": "1"}, {"shelf": {}}):
        with pytest.raises(ValidationError):
            models.Book(**dict(made) | wrong)
    with pytest.raises(ValidationError):
        models.Book.from_wire([])
    assert "shelf" in models.Book.model_json_schema(mode="serialization")["properties"]
    mended = book(SOUND | {"id": "one"})
    mended.id = 1
    assert mended == made
    state = type("State", (BaseModel,), {"__annotations__": {"book": models.Book}})
    assert state.model_validate_json(state(book=made).model_dump_json()).book.shelf.row_number == 2


def test_a_checkpoint_keeps_a_broken_reply_as_it_is(book):
    reply = SOUND | {"id": "one", "pageCounts": [3]}
    serde = JsonPlusSerializer(allowed_msgpack_modules=True)
    again = serde.loads_typed(serde.dumps_typed(book(reply)))
    assert (again.shelf.row_number, again.page_counts, again.to_wire()) == (2, [3], reply)
    with pytest.raises(ToolResultInvalid):
        _ = again.id


def test_a_reply_of_another_kind_is_not_cached(book):
    built = book.built
    tool = built.package.Toolkit(built.session, default_policy=Policy(cache_ttl=60)).act
    built.session.result = "<html>"
    with pytest.raises(ToolResultInvalid):
        tool.call(tool.args_model(), context=in_run())
    built.session.result = SOUND
    assert [tool.call(tool.args_model(), context=in_run()).id for _ in "ab"] == [1, 1]
    assert len(built.session.calls) == 2


def test_a_handlers_bytes_come_back_from_a_store(build, store):
    built = build(get(responses=ok({"type": "string", "format": "binary"})))
    policy, ran = Policy(read_only=False), []
    tool = built.module().bind(
        lambda args, context: ran.append(1) or b"\xff\x00",
        executor=Executor(store=store),
        policy=policy,
    )
    context = in_run(call_id="call")
    assert [tool.call(tool.args_model(), context=context) for _ in "ab"] == [b"\xff\x00"] * 2
    assert ran == [1]


def test_a_fake_takes_models_and_refuses_what_a_server_must_not_send(book, reader):
    toolkit, models = book.built.package.Toolkit, book.built.module("models")
    made = models.Book(id=1, note=None, shelf=models.Shelf(row_number=2))
    for given in (made, SOUND, lambda arguments: made, SOUND | {"shelf": made.shelf}):
        tool = toolkit(FakeSession(toolkit, {"act": given})).act
        assert tool.call(tool.args_model()) == made
    for wrong in (SOUND | {"shelf": {}}, models.Book.from_wire(SOUND | {"shelf": {}})):
        with pytest.raises(ValueError, match=r"shelf: Shelf\.row_number is required"):
            FakeSession(toolkit, {"act": wrong})
    with pytest.raises(ValueError, match="must not be None"):
        FakeSession(reader(NUMBERS).built.package.Toolkit, {"act": None})
    tool = toolkit(FakeSession(toolkit)).act
    made_up = tool.call(tool.args_model())
    assert (made_up.kind, made_up.shelf.row_number, made_up.page_counts) == ("book", 1, [1])

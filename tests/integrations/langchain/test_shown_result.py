"""What a model reads of a result: the chosen fields, with no spaces, and as JSON even if cut."""

import json

import pytest
from toolmint.codegen import GenerationError, generate_package
from toolmint.runtime import Executor, Hook, Policy, RichResult, ToolError

from openapi_parts import component, returning
from support import INTEGER, STRING, obj, request, tool

PATHS = ["has_more", "data.id", "data.owner.login", "@odata.next"]
OWNER = {"login": "o", "url": "u"}
PAGE = {"has_more": True, "url": "u", "data": [{"id": 1, "owner": OWNER}, {"id": 2, "owner": "o2"}]}
SHOWN = '{"has_more":true,"data":[{"id":1,"owner":{"login":"o"}},{"id":2,"owner":"o2"}]}'


def text(value, **more):
    return {
        "type": "text",
        "text": value if isinstance(value, str) else json.dumps(value, indent=2),
    } | more


@pytest.fixture
def read(build):
    def read(result, paths=PATHS, **policy):
        built = build(tool("act"), tools={"act": {"result": paths} if paths else {}})
        built.session.result = result
        act = built.package.Toolkit(built.session, default_policy=Policy(**policy)).act
        return act.invoke(request("act", {})).text

    return read


@pytest.mark.parametrize(
    "result",
    [
        PAGE,
        json.dumps(PAGE, indent=2),
        RichResult(content=[text(PAGE)]),
        RichResult(content=[text(PAGE)], data=PAGE),
        RichResult(content=[text(PAGE)], data={"result": PAGE}),
    ],
)
def test_a_model_reads_the_chosen_fields_however_they_come(read, result):
    assert read(result) == SHOWN


def test_prose_beside_the_json_stays_and_what_is_for_the_user_stays_out(read):
    hidden = text({"id": 9}, annotations={"audience": ["user"]})
    blocks = [text("Two found."), text({"id": 1, "x": 1}), text({"id": 2}), hidden]
    assert read(RichResult(content=blocks), ["id"]) == 'Two found.\n{"id":1}\n{"id":2}'


def test_a_block_with_none_of_the_fields_stays_and_numbers_stay_as_written(read):
    blocks = [text('{"id": 1.10, "x": 1}'), text('{"warning": "partial"}')]
    assert read(RichResult(content=blocks), ["id"]) == '{"id":1.10}\n{"warning": "partial"}'
    assert read({"data": [], "url": "u"}) == '{"data":[]}'


def test_text_that_an_output_schema_only_wraps_has_no_type_to_check(build):
    built = build(tool("act", outputSchema=obj(result=STRING)), tools={"act": {"result": PATHS}})
    built.session.result = RichResult(content=[block := text(PAGE)], data={"result": block["text"]})
    assert built.reply({}).text == SHOWN


def test_neither_one_long_item_nor_a_map_spoils_a_shortened_reply(read):
    items = [{"id": n, "body": "x" * 3000 * (n == 1)} for n in range(30)]
    assert len(json.loads(read(items, None, max_result_chars=2000))) == 30
    page = {"items": dict.fromkeys(map(str, range(500)), "value"), "has_more": True}
    assert json.loads(read(page, None, max_result_chars=500))["has_more"] is True


def test_a_key_may_hold_a_dot(read):
    assert read({"@odata.next": "n", "@odata.count": 3}) == '{"@odata.next":"n"}'


@pytest.mark.parametrize("result", [{"message": "Try later.", "data": {"code": 7}}, "Done.", []])
def test_a_reply_with_none_of_the_fields_goes_whole(read, result):
    assert read(result) == read(result, None)


def test_only_the_model_gets_less(build):
    page = obj(has_more={}, url=STRING, data={"type": "array", "items": obj(id=INTEGER, owner={})})
    built = build(
        returning({"act": component("Page")}, Page=page), tools={"act": {"result": PATHS[:3]}}
    )
    built.session.result, hooked = PAGE, []
    executor = Executor(hooks=[Hook(after=lambda call, result: hooked.append(result))])
    act = built.package.Toolkit(built.session, executor=executor).act
    assert (act.invoke({}), act.call(act.args_model()).to_wire(), hooked) == (
        SHOWN,
        PAGE,
        [PAGE] * 2,
    )


def test_an_error_is_not_trimmed(build):
    def fail(args, context):
        raise ToolError(json.dumps(PAGE))

    act = build(tool("act"), tools={"act": {"result": PATHS}}).module().bind(fail)
    assert json.loads(act.invoke({})) == PAGE


ITEM = obj(id=INTEGER, tags={"type": "object"}, owner={"anyOf": [STRING, obj(login=STRING)]})
LISTED = obj(data={"type": "array", "items": ITEM})


@pytest.mark.parametrize("source", [returning({"act": LISTED}), tool("act", outputSchema=LISTED)])
def test_paths_are_checked_against_the_type(project, source):
    generate_package(source, tools={"act": {"result": ["data.owner.login", "data.tags.any"]}})
    with pytest.raises(GenerationError, match=r'its result\. Did you mean "data\.owner\.login"'):
        generate_package(source, tools={"act": {"result": ["data.id", "data.owner.logn"]}})


def test_json_has_no_spaces_unless_it_is_a_tools_own_text(read):
    value, file = {"a b": [1, "c d"]}, '{\n  "a": 1.50\n}'
    assert read(value, None) == read(RichResult(content=[text(value)], data=value), None)
    assert (read(value, None), read(file, None)) == ('{"a b":[1,"c d"]}', file)


def test_a_limit_takes_items_from_the_longest_lists(read):
    def items(count):
        return [{"id": n, "labels": ["a", "b", "c"]} for n in range(count)]

    page = {"open": items(100), "closed": items(50), "pinned": items(2), "has_more": True}
    said = read(page, None, max_result_chars=900)
    value = json.loads(said)
    assert 800 < len(said) <= 900 and (value["pinned"], value["has_more"]) == (items(2), True)
    for key in ("open", "closed"):
        *kept, note = value[key]
        assert (
            kept == items(len(kept))
            and note == f"[{len(page[key]) - len(kept)} more items left out]"
        )


def test_then_from_the_longest_texts_and_numbers_stay_as_written(read):
    reply = '{"data": [{"body": "%s"}, {}], "total": 90071992547409.93, "has_more": false}'
    said = read(reply % ("é" * 5000), None, max_result_chars=200)
    assert len(said) <= 200 and said.endswith('"total":90071992547409.93,"has_more":false}')
    assert json.loads(said)["data"][0]["body"].endswith("more characters left out]")


@pytest.mark.parametrize("limit", [1, 20, 60, 100, 333, 1000])
def test_the_limit_always_holds(read, limit):
    for result in (
        list(range(2000)),
        {str(n): [n] * 9 for n in range(200)},
        [[["a" * 70] * 9] * 9],
    ):
        assert len(read(result, None, max_result_chars=limit)) <= limit

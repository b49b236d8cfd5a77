"""From a description to the wire."""

import pytest
from toolmint.runtime import ToolArgsInvalid, ToolResultInvalid

from openapi_parts import as_json, get, parameter, post, posting
from scripted_api import answer
from support import INTEGER, STRING, obj, shown

FORM = "application/x-www-form-urlencoded"
NUMBERS = {"type": "array", "items": INTEGER}


@pytest.fixture
def tool_of(build, session):
    def tool_of(source, **bound):
        built = build(source, values=bound, bound=list(bound))
        return built.package.Toolkit(session, **({"bound": bound} if bound else {})).act

    return tool_of


def test_a_field_of_a_form_can_be_bound(api, tool_of):
    form = obj(["tenant"], tenant=STRING, text=STRING)
    source = post(requestBody=as_json(form, FORM) | {"required": True})
    tool = tool_of(source, tenant="real-one")
    assert "tenant" not in str(shown(tool))
    for key in ("tenant", "TENANT", "tenant[0]"):
        assert "sets this itself" in tool.invoke({"body": {key: "made-up"}})
    tool.invoke({"body": {"text": "hi"}})
    tool.invoke({})
    assert [each.body for each in api.arrivals] == [b"text=hi&tenant=real-one", b"tenant=real-one"]


def test_a_required_parameter_is_never_dropped(api, tool_of):
    tool = tool_of(post(parameters=[parameter("ids", required=True, schema=NUMBERS)]))
    with pytest.raises(ToolArgsInvalid, match="ids: it is required"):
        tool.call(tool.args_model(ids=[]))
    assert not api.arrivals


def test_a_list_in_an_exploded_object_repeats_its_key(api, tool_of):
    tool = tool_of(get(parameters=[parameter("paging", schema=obj(page=INTEGER, sort=NUMBERS))]))
    tool.invoke({"paging": {"page": 1, "sort": [3, 2]}})
    assert api.only.target == "/t?page=1&sort=3&sort=2"


def test_form_data_is_written_in_the_declared_charset(api, tool_of):
    field = {"name": "town", "in": "formData", "type": "string"}
    tool = tool_of(post("2.0", parameters=[field], consumes=[f"{FORM}; charset=iso-8859-1"]))
    tool.invoke({"body": {"town": "Köln"}})
    assert api.only.body == b"town=K%F6ln"


@pytest.mark.parametrize("kind", [None, "text/plain", "text/html", "application/octet-stream"])
def test_promised_json_is_read_under_any_label(api, tool_of, kind):
    api.plays(answer(200, {"n": 1}, kind))
    tool = tool_of(post(responses={"200": as_json(obj(n=INTEGER))}, **posting({})))
    assert tool.call(tool.args_model()).n == 1


FILE = {"type": "string", "format": "binary"}


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        ("application/pdf", b"%PDF\xff\x00"),
        ("image/png", b"\x89PNG"),
        ("application/json", b'"quoted"'),
        ("application/json", b"null"),
        ("text/csv; charset=iso-8859-1", b"K\xf6ln"),
        ("text/plain", b"\xef\xbb\xbfmarked"),
        ("text/plain", b"plain\r\n"),
        (None, b"unlabelled"),
        ("text/plain", b""),
    ],
)
@pytest.mark.parametrize("others", [{}, {"204": {}, "202": as_json(NUMBERS)}])
def test_a_download_gives_its_bytes(api, tool_of, kind, data, others):
    api.plays(answer(200, data, kind))
    tool = tool_of(get(responses={"200": as_json(FILE, "application/octet-stream")} | others))
    assert tool.call(tool.args_model()) == data


def test_a_file_that_nothing_declares_is_bytes_too(api, tool_of):
    api.plays(answer(200, b"PK\xff", "application/zip"))
    tool = tool_of(get(responses={"200": {"description": "The archive."}}))
    assert tool.call(tool.args_model()) == b"PK\xff"


@pytest.mark.parametrize("schema", [STRING, NUMBERS, obj(n=INTEGER)])
def test_a_file_in_the_place_of_json_is_never_taken_for_no_content(api, tool_of, schema):
    api.plays(answer(200, b"%PDF\xff", "application/pdf"))
    tool = tool_of(get(responses={"200": as_json(schema), "204": {}}))
    with pytest.raises(ToolResultInvalid, match="a file came") as raised:
        tool.call(tool.args_model())
    assert raised.value.result == b"%PDF\xff"


def test_nor_is_a_reply_that_was_too_large_to_read(api, build, session_with):
    api.plays(answer(200, list(range(100))))
    built = build(post(responses={"200": as_json(NUMBERS), "204": {}}))
    tool = built.package.Toolkit(session_with(max_reply_bytes=10)).act
    with pytest.raises(ToolResultInvalid, match="larger than the limit"):
        tool.call(tool.args_model())

"""Uploads, and path values of several segments."""

import base64
import email.policy
import json

import pytest

from openapi_parts import api as described
from openapi_parts import parameter, post, posting
from support import STRING, obj, request

MULTIPART = "multipart/form-data"
BINARY = {"type": "string", "format": "binary"}
PNG = b"\x89PNG\r\n\x00\xff"
TEXT = base64.b64encode(PNG).decode()


@pytest.fixture
def tool_of(build, session):
    return lambda source, **options: build(source, **options).package.Toolkit(session).act


def files(arrival):
    head = f"Content-Type: {arrival.headers['Content-Type']}\r\n\r\n".encode()
    parts = email.message_from_bytes(head + arrival.body, policy=email.policy.HTTP).iter_parts()
    return [(it.get_filename(), it.get_content_type(), it.get_payload(decode=True)) for it in parts]


def uploading(field, version="3.1.0", **encoding):
    content = {MULTIPART: {"schema": obj(file=field), "encoding": {"file": encoding}}}
    return post(version, requestBody={"content": content})


@pytest.mark.parametrize(
    "source",
    [
        uploading(BINARY, "3.0.4"),
        uploading({"type": "string", "contentEncoding": "binary"}),
        uploading({"contentMediaType": "application/octet-stream"}),
        uploading({}),
        uploading({"description": "Any."}, "3.0.4", contentType="application/octet-stream"),
        post("2.0", parameters=[{"name": "file", "in": "formData", "type": "file"}]),
    ],
)
def test_a_file_is_base64_bytes_or_an_object_with_a_name(api, tool_of, source):
    tool = tool_of(source, flatten=True)
    named = {"name": "a b.png", "media_type": "image/png"}
    tool.invoke({"file": TEXT})
    tool.call(tool.args_model(file=PNG))
    tool.invoke({"file": {"data": TEXT, **named}})
    tool.call(tool.args_model(file={"data": PNG, **named}))
    plain, with_name = ("file", "application/octet-stream", PNG), ("a b.png", "image/png", PNG)
    assert list(map(files, api.arrivals)) == [[plain]] * 2 + [[with_name]] * 2


def test_a_list_of_files(api, tool_of):
    tool = tool_of(uploading({"type": "array", "items": BINARY}), flatten=True)
    tool.invoke({"file": [TEXT, {"data": TEXT, "name": "b.png"}]})
    assert [name for name, _, _ in files(api.only)] == ["file", "b.png"]


@pytest.mark.parametrize(
    "more", [{"name": 'a"b'}, {"name": "a\r\nX: 1"}, {"media_type": "a/b\r\n;X: 1"}, {"size": 1}]
)
def test_a_name_or_type_that_would_break_the_part_is_refused(api, tool_of, more):
    call = request("act", {"body": {"file": {"data": TEXT, **more}}})
    assert tool_of(uploading(BINARY)).invoke(call).status == "error" and not api.arrivals


def test_a_body_of_several_types_goes_as_the_one_that_is_chosen(api, tool_of):
    content = {kind: {"schema": BINARY} for kind in ("image/png", "image/jpeg")}
    tool = tool_of(post(requestBody={"content": content}))
    for body in (TEXT, *({"data": TEXT, "media_type": it} for it in ("image/jpeg", "text/html"))):
        tool.invoke({"body": body})
    sent = [(each.headers["Content-Type"], each.body) for each in api.arrivals]
    assert sent == [("image/png", PNG), ("image/jpeg", PNG)]


def test_a_call_with_no_file_goes_as_json(api, tool_of):
    schema = obj(note=STRING | {"nullable": True}, photo=BINARY)
    content = {kind: {"schema": schema} for kind in ("application/json", MULTIPART)}
    tool = tool_of(post(requestBody={"content": content}), flatten=True)
    tool.invoke({"note": None})
    tool.invoke({"photo": TEXT})
    assert (
        json.loads(api.arrivals[0].body) == {"note": None} and files(api.arrivals[1])[0][2] == PNG
    )


def test_text_of_any_type_is_not_quoted(api, tool_of):
    tool_of(post(**posting(STRING, "*/*"))).invoke({"body": "abc"})
    assert api.only.body == b"abc"


def at(variable, **more):
    operation = {"operationId": "act", "parameters": [parameter("name", "path", **more)]}
    return described({f"/v1/{{{variable}}}:go": {"get": operation}})


@pytest.mark.parametrize(
    "source",
    [
        at("+name"),
        at("name+"),
        at("name=shelves/*"),
        at("name=**"),
        at("name", **{"x-ms-skip-url-encoding": True}),
        at("name", schema=STRING | {"pattern": "^shelves/[^/]+$"}),
    ],
)
def test_a_value_of_several_segments_keeps_its_slashes_and_stays_in_the_path(api, tool_of, source):
    tool = tool_of(source)
    for name in ("shelves/../../x", "../x", "shelves//x", "shelves/..;/x", "./x"):
        assert tool.invoke(request("act", {"name": name})).status == "error", name
    tool.invoke({"name": "shelves/a b?c#d%2F"})
    assert api.only.target == "/v1/shelves/a%20b%3Fc%23d%252F:go"


@pytest.mark.parametrize(
    "source",
    [
        at("name=*"),
        *(
            at("name", schema=STRING | {"pattern": it})
            for it in ("[^/]", "^a(/b)?$", "^(https?://)?.+")
        ),
    ],
)
def test_any_other_value_is_one_segment(api, tool_of, source):
    tool_of(source).invoke({"name": "a/b"})
    assert api.only.target == "/v1/a%2Fb:go"


def test_a_template_holds_its_value_to_its_own_operation(api, tool_of):
    call = request("act", {"name": "shelves/1/books/2"})
    assert tool_of(at("name=shelves/*")).invoke(call).status == "error"


@pytest.mark.parametrize(
    ("name", "sent"), [("document", b"%PDF-"), ("avatar", b"%PDF-"), ("profile", b"JVBERi0=")]
)
def test_an_untyped_part_is_a_file_only_if_its_name_says_so(api, tool_of, name, sent):
    content = {MULTIPART: {"schema": obj(**{name: {}})}}
    tool_of(post("3.1.0", requestBody={"content": content})).invoke({"body": {name: "JVBERi0="}})
    assert files(api.only)[0][2] == sent

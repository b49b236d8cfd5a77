"""What arrives for a call, and which calls are refused."""

import base64
import email.policy
import json
import random
from urllib.parse import parse_qsl, unquote

import pytest
from toolmint.runtime import ToolArgsInvalid

from scripted_api import alone, message_of, operation
from support import exact

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
JSON = "application/json"
BYTES = bytes(range(256))
BASE64 = base64.b64encode(BYTES).decode()


def with_parameter(session, place, **options):
    path = "/t/{v}" if place == "path" else "/t"
    return operation(session, path=path, parameters={"v": {"in": place, **options}})


def with_body(session, kind, written_as, **fields):
    return operation(session, "POST", body={"type": kind, "as": written_as, "fields": fields})


def parts(arrival):
    head = f"Content-Type: {arrival.headers['Content-Type']}\r\n\r\n".encode()
    return [
        (
            part.get_param("name", header="content-disposition"),
            part.get_filename(),
            part.get_content_type(),
            part.get_payload(decode=True),
        )
        for part in email.message_from_bytes(head + arrival.body, policy=email.policy.HTTP).walk()
        if not part.is_multipart()
    ]


@pytest.fixture
def refusal(api):
    def refusal(spec, arguments):
        message = message_of(spec, arguments)
        assert (message.status, api.arrivals) == ("error", [])
        assert "did not run" in message.text
        return message.text

    return refusal


@pytest.mark.parametrize(
    ("place", "options", "value", "target"),
    [
        ("path", {}, "/", "/t/%2F"),
        ("path", {}, "%2e", "/t/%252e"),
        ("path", {}, "a..;x", "/t/a..%3Bx"),
        ("path", {}, 5.0, "/t/5"),
        ("path", {}, 1e23, "/t/1" + "0" * 23),
        ("path", {"allowReserved": True}, "a/b", "/t/a%2Fb"),
        ("path", {"explode": True}, {"a=": "b,"}, "/t/a%3D=b%2C"),
        ("path", {"style": "label"}, [1.5, "x"], "/t/.1.5,x"),
        ("path", {"style": "label", "explode": True}, {"r": 1, "g": 2}, "/t/.r=1.g=2"),
        ("path", {"style": "matrix"}, "", "/t/;v"),
        ("path", {"style": "matrix", "explode": True}, ["a;", "="], "/t/;v=a%3B;v=%3D"),
        ("path", {"style": "pipeDelimited"}, ["a", "b"], "/t/a%7Cb"),
        ("path", {"content": JSON}, None, "/t/null"),
        ("query", {}, None, "/t"),
        ("query", {}, [], "/t"),
        ("query", {}, {}, "/t"),
        ("query", {}, False, "/t?v=false"),
        ("query", {}, "a b+'", "/t?v=a%20b%2B%27"),
        ("query", {"name": "a&b"}, 0, "/t?a%26b=0"),
        ("query", {"style": "tabDelimited"}, ["a b", 2.0], "/t?v=a%20b%092"),
        ("query", {"style": "pipeDelimited"}, "a|b", "/t?v=a%7Cb"),
        ("query", {"style": "pipeDelimited", "explode": True}, ["|", 1], "/t?v=%7C&v=1"),
        ("query", {"allowReserved": True}, "'/?=&%41%", "/t?v='/?=%26%41%25"),
        ("query", {"allowReserved": True, "explode": False}, ["a,/", "b"], "/t?v=a%2C/,b"),
        ("query", {"style": "deepObject"}, "x", "/t?v=x"),
        ("query", {"style": "deepObject"}, {"a": [{"b": 1}]}, "/t?v%5Ba%5D%5B0%5D%5Bb%5D=1"),
        ("query", {"content": JSON}, [5.0], "/t?v=%5B5.0%5D"),
        ("query", {"content": "text/plain"}, '"a"', "/t?v=%22a%22"),
    ],
)
def test_targets(api, session, run, place, options, value, target):
    assert run(alone(with_parameter(session, place, **options)), {"v": value}) == "ok"
    assert api.only.target == target


@pytest.mark.parametrize(
    ("place", "options", "value", "header", "text"),
    [
        ("header", {}, "", "v", ""),
        ("header", {}, None, "v", None),
        ("header", {}, "a, b", "v", "a, b"),
        ("header", {"style": "tabDelimited"}, ["a", "b,c"], "v", "a\tb,c"),
        ("header", {"content": JSON}, {"é": "\n"}, "v", '{"\\u00e9":"\\n"}'),
        ("header", {"name": "User-Agent"}, "mine", "User-Agent", "mine"),
        ("cookie", {}, "a; b=é", "Cookie", "v=a%3B%20b%3D%C3%A9"),
        ("cookie", {"allowReserved": True}, "a;b", "Cookie", "v=a%3Bb"),
        ("cookie", {}, [1, 2], "Cookie", "v=1; v=2"),
        ("cookie", {"explode": False}, [1, 2], "Cookie", "v=1,2"),
    ],
)
def test_headers(api, session, place, options, value, header, text):
    alone(with_parameter(session, place, **options)).run_sync("act", {"v": value})
    assert api.only.headers[header] == text


@pytest.mark.parametrize(
    ("place", "options", "value", "words"),
    [
        *(
            ("path", {}, each, "v: it would make a step")
            for each in ("", ".", "..", "..;x", [".."], [""])
        ),
        *(("path", {}, each, "v: it is part of the path") for each in (None, [], {})),
        ("path", {"style": "label"}, "", "step of the path"),
        ("path", {"style": "label", "explode": True}, [1.5], 'v[0]: it holds "."'),
        ("path", {"style": "spaceDelimited"}, ["a b"], 'holds " "'),
        ("query", {}, [1, None], "v[1]: null"),
        ("query", {}, {"a": None}, "v.a: null"),
        ("query", {}, [[1]], "v[0]: a list or an object"),
        ("query", {}, {"": 1}, "empty key"),
        ("query", {"explode": False}, {"a": {}}, "v.a: a list or an object"),
        ("query", {"style": "pipeDelimited"}, {"a|b": 1}, 'holds "|"'),
        ("query", {"style": "pipeDelimited", "allowReserved": True}, ["%7c"], 'holds "|"'),
        ("query", {"style": "deepObject"}, {"a][b": 1}, "bracket"),
        ("query", {"style": "deepObject"}, {"": 1}, "bracket"),
        ("query", {"style": "deepObject"}, {"a": {"b": []}}, "v.a.b: an empty list"),
        ("query", {"content": "application/xml"}, {"a": 1}, "a list or an object"),
        pytest.param("query", {}, "x" * 70_000, "more than 65,000", id="long"),
        *(("header", {}, each, "one line of ASCII") for each in ("a\nb", "é", "\0", "\x7f")),
        *(("header", {}, each, "spaces at its ends") for each in (" a", "a\t", ["a ", "b"])),
        ("header", {}, ["a,b"], 'holds ","'),
        ("header", {"explode": True}, {"a=b": 1}, 'holds "="'),
        *(
            ("header", {"name": name}, "1", "no argument may set")
            for name in ("Host", "content-length", "Transfer-Encoding", "Connection", "a b")
        ),
    ],
)
def test_values_that_cannot_be_sent(session, refusal, place, options, value, words):
    assert words in refusal(with_parameter(session, place, **options), {"v": value})


def test_literal_parts_of_the_path_and_a_fixed_query(api, session_with):
    session = session_with("/my api/v1/", query={"key": "k&1", "beta": "true"})
    parameters = {"id": {"in": "path", "name": "a/b"}, "q": {"in": "query"}}
    spec = operation(session, path="/é |%2F%//{a/b}:go/?beta=true&x", parameters=parameters)
    alone(spec).run_sync("act", {"id": "", "q": 1})
    assert api.only.target == "/my%20api/v1/%C3%A9%20%7C%2F%25//:go/?beta=true&x&q=1&key=k%261"


def test_the_path_is_judged_after_expansion(session, refusal):
    parameters = {"a": {"in": "path"}, "b": {"in": "path"}}
    spec = operation(session, path="/t/{a}.{b}/x", parameters=parameters)
    assert "step of the path" in refusal(spec, {"a": ".", "b": ""})
    assert "b: it is part of the path" in refusal(spec, {"a": "x"})
    assert "would change the path" in refusal(operation(session, path="/a/../b"), {})


def test_an_argument_with_no_place(session, refusal):
    spec = operation(session, parameters={"id": {"in": "path"}})
    for name in ("id", "other", "body"):
        assert f"{name}: the request has no place" in refusal(spec, {name: 1})


@pytest.mark.parametrize(
    "arguments",
    [
        *({"a": {key: 1}} for key in ("tenant", "Tenant", "tenant[]", "deep[x]", "page")),
        *({"a": {key: 1}} for key in ("beta", "key", "KEY[0]")),
        {"a": {"x": 1}, "b": {"x": 2}},
        {"deep": {"owner": 1}},
        {"deep": {"owner": {"x": 1}}},
        {"beta": "false"},
        {"jar": {"sid": "mine"}},
        {"jar": {"theme": "x"}},
        {"X-Team": "red"},
    ],
)
def test_no_argument_replaces_anything_else(session_with, refusal, arguments):
    headers = {"x-team": "blue", "Cookie": "sid=s3cret"}
    session = session_with(headers=headers, query={"key": "s3cret"})
    places = {"query": "a b tenant beta page[size] deep[owner]", "cookie": "jar theme"}
    places["header"] = "X-Team"
    parameters = {name: {"in": at} for at, names in places.items() for name in names.split()}
    parameters["deep"] = {"in": "query", "style": "deepObject"}
    spec = operation(session, path="/t?beta=true", parameters=parameters, bound={"tenant": "acme"})
    text = refusal(spec, arguments)
    assert "something else" in text or "application sets this" in text
    assert not any(each in text for each in ("acme", "s3cret", "blue"))


def test_a_matrix_key_cannot_name_another_parameter(session, refusal):
    parameters = {name: {"in": "path", "style": "matrix", "explode": True} for name in "ab"}
    spec = operation(session, path="/t{a}{b}", parameters=parameters)
    assert "something else" in refusal(spec, {"a": 1, "b": {"a": 2}})


def test_the_value_that_the_session_sets_may_be_repeated(api, session_with):
    session = session_with(headers={"X-Team": "blue", "Cookie": "sid=1"}, query={"v": "2"})
    places = {"x-team": "header", "v": "query", "sid": "cookie", "theme": "cookie"}
    spec = operation(session, parameters={name: {"in": at} for name, at in places.items()})
    alone(spec).run_sync("act", {"x-team": "blue", "v": 2, "sid": 1, "theme": "dark"})
    assert (api.only.target, api.only.headers.get_all("X-Team")) == ("/t?v=2", ["blue"])
    assert api.only.headers.get_all("Cookie") == ["sid=1; theme=dark"]


def test_a_bound_value_that_cannot_be_sent_is_not_shown(session, refusal):
    parameters = {"tenant": {"in": "header"}}
    spec = operation(session, parameters=parameters, bound={"tenant": {"acme": "é"}})
    assert refusal(spec, {}) == "act did not run, through no fault of yours."


def test_whose_accept_and_content_type_win(api, session_with):
    body = {"type": "application/merge-patch+json", "as": "json"}
    for headers in ({}, {"accept": "text/csv", "content-type": "text/csv"}):
        spec = operation(session_with(headers=headers), "POST", body=body, accept=JSON)
        alone(spec).run_sync("act", {"body": None})
    assert [each.headers.get_all("Accept") for each in api.arrivals] == [[JSON], ["text/csv"]]
    for each in api.arrivals:
        assert (each.headers.get_all("Content-Type"), each.body) == ([body["type"]], b"null")


def test_an_argument_may_name_the_type_of_bytes_only(api, session, refusal):
    def spec(written_as):
        parameters = {"kind": {"in": "header", "name": "Content-type"}}
        body = {"type": "text/plain", "as": written_as}
        return operation(session, "POST", parameters=parameters, body=body)

    arguments = {"kind": "application/x-tar", "body": "AA=="}
    assert "kind: the body is sent as text/plain" in refusal(spec("text"), arguments)
    alone(spec("binary")).run_sync("act", arguments)
    assert api.only.headers["Content-Type"] == "application/x-tar"


@pytest.mark.parametrize(
    ("kind", "written_as", "fields", "value", "data"),
    [
        (JSON, "json", {}, {"é": 5.0}, '{"é":5.0}'.encode()),
        (f"{JSON}; charset=ascii", "json", {}, "é", b'"\\u00e9"'),
        ("text/plain; charset=latin-1", "text", {}, "é", b"\xe9"),
        ("text/plain", "text", {}, "", b""),
        pytest.param("image/png", "binary", {}, BASE64, BYTES, id="bytes"),
        (FORM, "form", {}, {}, b""),
        (FORM, "form", {}, {"a b": [1.0, [2]]}, b"a%20b=1&a%20b=%5B2%5D"),
        (f"{FORM}; charset=latin-1", "form", {"é": {"explode": False}}, {"é": ["é"]}, b"%E9=%E9"),
        (FORM, "form", {"a": {"type": JSON}}, {"a": [None]}, b"a=%5Bnull%5D"),
        (FORM, "form", {"a": {"binary": True}}, {"a": "/wA="}, b"a=%FF%00"),
        (FORM, "form", {"a": {"style": "deepObject"}}, {"a": ""}, b"a="),
    ],
)
def test_bodies(api, session, kind, written_as, fields, value, data):
    alone(with_body(session, kind, written_as, **fields)).run_sync("act", {"body": value})
    assert (api.only.headers["Content-Type"], api.only.body) == (kind, data)


def test_multipart(api, session):
    fields = {
        "files": {"binary": True},
        "logo": {"binary": True, "type": "image/png"},
        "any": {"binary": True, "type": "image/*"},
        "word": {"type": JSON},
        "ids": {"explode": False},
        "meta": {"style": "deepObject"},
    }
    body = {"files": [BASE64, ""], "logo": "AA==", "any": "AA==", "word": "a", "ids": ["a b", 2]}
    body |= {"meta": {"k": "50%"}, "größe": {"a": 1}}
    alone(with_body(session, MULTIPART, "multipart", **fields)).run_sync("act", {"body": body})
    assert parts(api.only) == [
        ("files", "files", "application/octet-stream", BYTES),
        ("files", "files", "application/octet-stream", b""),
        ("logo", "logo", "image/png", b"\0"),
        ("any", "any", "application/octet-stream", b"\0"),
        ("word", None, JSON, b'"a"'),
        ("ids", None, "text/plain", b"a b,2"),
        ("meta[k]", None, "text/plain", b"50%"),
        ("größe", None, JSON, b'{"a":1}'),
    ]


@pytest.mark.parametrize(
    ("kind", "written_as", "fields", "value", "words"),
    [
        *(("a/b", "binary", {}, each, "base64") for each in ("YQ", "é", "a b=", "_-8=", 1, None)),
        ("text/plain; charset=latin-1", "text", {}, "€", "written in latin-1"),
        ("text/plain; charset=shift_jis", "text", {}, "¥", "written in shift_jis"),
        ("text/plain; charset=unheard-of", "text", {}, "a", "written in unheard-of"),
        ("application/xml", "text", {}, {"a": 1}, "a list or an object"),
        (FORM, "form", {}, "a=1", "must be an object"),
        (FORM, "form", {}, {"a": None}, "body.a: null"),
        (FORM, "form", {}, {"a": []}, "body.a: an empty list"),
        (FORM, "form", {"a": {"style": "deepObject"}}, {"a": {"k": None}}, "body.a.k: null"),
        (FORM, "form", {"a": {"explode": True}}, {"a": {"b": 1}, "b": 2}, "something else"),
        (FORM, "form", {"a": {"style": "deepObject"}}, {"a": {"k": 1}, "a[k]": 2}, "something"),
        (MULTIPART, "multipart", {}, {'a"\r\n': 1}, "cannot hold a quote"),
        (MULTIPART, "multipart", {"a": {"explode": False}}, {"a": ["x,y"]}, 'holds ","'),
        (MULTIPART, "multipart", {"a": {"binary": True}}, {"a": ["AA==", "?"]}, "body.a[1]"),
        (MULTIPART, "multipart", {"a": {"type": "text/xml"}}, {"a": {"b": 1}}, "an object"),
    ],
)
def test_bodies_that_cannot_be_sent(session, refusal, kind, written_as, fields, value, words):
    assert words in refusal(with_body(session, kind, written_as, **fields), {"body": value})


ATOMS = [*"ab1 \t\r\n.,;=&|+%/\\?#[]\"'é🌲", "..", "%2C", "%20", "--"]
DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}
STYLES = {
    "path": ["simple", "label", "matrix", *DELIMITERS],
    "header": ["simple", *DELIMITERS],
    "query": ["form", "deepObject", *DELIMITERS],
    "cookie": ["form"],
}


def random_value(rng):
    def text():
        return "".join(rng.choices(ATOMS if rng.random() < 0.6 else "xyz", k=rng.randint(0, 3)))

    count = rng.randint(1, 3)
    return rng.choice(
        [text(), [text() for _ in range(count)], {text(): text() for _ in range(count)}]
    )


def read_back(arrival, place, style, explode, shape):
    """Decode as a server would that knows the style and the type."""
    clear = (lambda text: text) if place == "header" else unquote
    delimiter = DELIMITERS.get(style, "." if style == "label" and explode else ",")
    if place == "header":
        text = arrival.headers["v"]
    elif place == "path" and style != "matrix":
        (text,) = arrival.target.split("/")[2:]
        text = text[style == "label" :]
    else:
        pieces = {
            "path": arrival.target.split(";")[1:],
            "query": arrival.target.partition("?")[2].split("&"),
            "cookie": arrival.headers.get("Cookie", "").split("; "),
        }[place]
        named = [(unquote(name), text) for name, _, text in (p.partition("=") for p in pieces)]
        if shape is dict and (explode or style == "deepObject"):
            return {k[2:-1] if style == "deepObject" else k: unquote(v) for k, v in named}
        if shape is list and (explode or style == "deepObject"):
            return [unquote(text) for _, text in named]
        ((name, text),) = named
        assert name == "v"
    if shape is str:
        return clear(text)
    if style in DELIMITERS and place != "header":
        text = text.replace(f"%{ord(delimiter):02X}", delimiter)
    items = text.split(delimiter)
    if shape is list:
        return list(map(clear, items))
    if explode:
        return dict(map(clear, item.split("=", 1)) for item in items)
    return dict(zip(map(clear, items[::2]), map(clear, items[1::2]), strict=True))


@pytest.mark.parametrize("place", STYLES)
def test_any_parameter_arrives_as_sent_or_not_at_all(api, session, place):
    rng, arrived = random.Random(place), 0
    for _ in range(400):
        style, explode, value = rng.choice(STYLES[place]), rng.random() < 0.5, random_value(rng)
        api.arrivals.clear()
        try:
            spec = with_parameter(session, place, style=style, explode=explode)
            alone(spec).run_sync("act", {"v": value})
        except ToolArgsInvalid:
            assert not api.arrivals
            continue
        assert read_back(api.only, place, style, explode, type(value)) == value, (style, explode)
        arrived += 1
    assert arrived > 120


@pytest.mark.parametrize(("kind", "written_as"), [(FORM, "form"), (MULTIPART, "multipart")])
def test_any_form_arrives_as_sent(api, session, kind, written_as):
    rng, executor = random.Random(kind), alone(with_body(session, kind, written_as))
    for _ in range(100):
        body = {name: random_value(rng) for name in ("a", "b c", "é")}
        executor.run_sync("act", {"body": body})
        arrival = api.arrivals.pop()
        if kind == FORM:
            fields = parse_qsl(arrival.body.decode(), keep_blank_values=True)
        else:
            fields = [(name, data.decode()) for name, _, _, data in parts(arrival)]
        for name, value in body.items():
            texts = [text for key, text in fields if key == name]
            if isinstance(value, dict):
                texts = list(map(json.loads, texts))
            assert exact(texts) == exact(value if isinstance(value, list) else [value])

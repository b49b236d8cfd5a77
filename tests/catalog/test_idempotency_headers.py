"""A header that takes an idempotency key is the session's to fill, and no argument."""

import json

import pytest
from toolmint.codegen import GenerationError, generate_package

from openapi_parts import api, http_of, parameter, post
from support import shown

KEY = parameter("Idempotency-Key", "header", required=True)


def header_and_arguments(built):
    http = http_of(built.tool.spec.definition.http)
    arguments = list(shown(built.tool)["properties"])
    assert list(http.get("parameters", ())) == arguments
    return http.get("idempotency_header"), arguments


@pytest.mark.parametrize("version", ["2.0", "3.1.0"])
@pytest.mark.parametrize(
    "name",
    """Idempotency-Key x-idempotency-key IDEMPOTENCY_KEY IdempotencyKey Idempotence-Key
    Idempotency-Token I-Twilio-Idempotency-Token X-Idempotent-Id""".split(),
)
def test_it_is_named_in_the_request_and_no_argument(build, version, name):
    built = build(post(version, parameters=[KEY | {"name": name}, parameter("q")]))
    assert header_and_arguments(built) == (name, ["q"])
    assert built.runs({}) and not built.runs({name: "k-1"})
    assert not built.tool.spec.idempotent


@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("idempotency_key", "query"),
        ("Idempotency-Key-Expiry", "header"),
        ("Idempotent", "header"),
        ("X-Request-Id", "header"),
    ],
)
def test_other_parameters_stay_arguments(build, name, place):
    assert header_and_arguments(build(post(parameters=[parameter(name, place)]))) == (None, [name])


def test_a_path_may_declare_it_by_reference(build):
    item = {"parameters": [{"$ref": "#/components/parameters/key"}], "post": {}}
    built = build(api({"/t": item}, components={"parameters": {"key": KEY}}))
    assert header_and_arguments(built) == ("Idempotency-Key", [])


def test_of_two_the_session_takes_the_required_one(build):
    built = build(post(parameters=[parameter("X-Idempotency-Key", "header"), KEY]))
    assert header_and_arguments(built) == ("Idempotency-Key", ["X-Idempotency-Key"])


def test_a_patch_can_name_another_header(build):
    def naming(value):
        return {"act": [{"op": "add", "path": "/http/idempotency_header", "value": value}]}

    built = build(post(), patches=naming("Request-Id"))
    assert header_and_arguments(built) == ("Request-Id", [])
    for value in ("", "Request Id", True):
        with pytest.raises(GenerationError, match=r"bad-patch.*/http/idempotency_header"):
            generate_package(post(), patches=naming(value))


@pytest.mark.parametrize("old", [[], [KEY | {"name": "X-Idempotency-Key"}]])
def test_diff_reports_it_as_a_change_to_the_request(cli, write, old):
    write("old.json", post(parameters=old))
    write("new.json", post(parameters=[KEY]))
    for files in (["old.json", "new.json"], ["new.json", "old.json"]):
        (found,) = json.loads(cli("diff", *files, "--format", "json").stdout)["findings"]
        assert (found["code"], found["pointer"]) == ("request-changed", "/http/idempotency_header")

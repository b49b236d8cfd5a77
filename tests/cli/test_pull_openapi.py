"""`toolmint pull`, against servers of OpenAPI descriptions."""

import base64
import copy
import gzip
import json
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from toolmint._documents.yaml_parser import parse_yaml

TOKEN = "sk-live-0123456789"
YAML = """\
# The shop's API.
openapi: 3.0.3
info: {title: Shop, version: "1"}
paths:
  /orders:
    get:
      operationId: listOrders
      summary: Größe
      parameters:
        - {name: state, in: query, schema: {type: string, enum: [open, paid]}}
      responses:
        200: {description: Done}
"""
[API] = parse_yaml(YAML)
JSON = json.dumps(API, separators=(",", ":"))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        page = self.server.pages.get(self.path.partition("?")[0], self.server.page)
        status, headers, body = page if isinstance(page, tuple) else (200, {}, page)
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(ConnectionError):
            for piece in [body] if isinstance(body, str | bytes) else body:
                self.wfile.write(piece.encode() if isinstance(piece, str) else piece)


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.page, server.pages, server.requests = JSON, {}, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    with serving() as server:
        yield server


@pytest.fixture
def pull(cli, server):
    def pull(*options, out="api.json", path="/api.json"):
        return cli("pull", "--url", server.url + path, "--out", out, *options)

    return pull


def changed(**fields):
    api = copy.deepcopy(API)
    api["paths"]["/orders"]["get"] |= fields
    return json.dumps(api)


def moved(to):
    return 302, {"Location": to, "Set-Cookie": f"session={TOKEN}"}, ""


@pytest.mark.parametrize("kind", ["--openapi", "--no-openapi"])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SSL_CERT_FILE", "absent.pem"),
        ("SSL_CERT_FILE", __file__),
        ("all_proxy", f"gopher://me:{TOKEN}@127.0.0.1"),
        ("http_proxy", f"http://me:{TOKEN}@127.0.0.1:port"),
        ("http_proxy", "http://127.0.0.1:70000"),
    ],
)
def test_a_broken_setting_of_the_network_is_reported(pull, monkeypatch, kind, name, value):
    for exemptions in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(exemptions, raising=False)
    monkeypatch.setenv(name, value)
    result = pull(kind)
    assert result.exit_code == 2 and "error[" in result.output
    assert TOKEN not in result.output


@pytest.mark.parametrize("target", ["http://127.0.0.1:70000/", "http://127.0.0.1:-1/", "http://[/"])
def test_a_redirect_to_no_address_is_reported(pull, server, target):
    server.page = moved(target)
    result = pull()
    assert result.exit_code == 2 and "error[server-failed]" in result.output


@pytest.mark.parametrize("out", ["api.json", "api.yaml", "api"])
@pytest.mark.parametrize("served", [JSON, YAML], ids=["json", "yaml"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_any_format_goes_to_any_suffix(pull, cli, server, project, served, out, encoding):
    server.page = served.encode(encoding)
    assert pull(out=out).stdout == f"{out}: 1 tool, written\n"
    indented = json.dumps(API, indent=2, ensure_ascii=False) + "\n"
    expected = YAML if (served, out) == (YAML, "api.yaml") else indented
    assert (project / out).read_bytes() == expected.encode()
    assert pull("--check", out=out).stdout == f"{out}: 1 tool, up to date\n"
    assert "listOrders" in cli("list", out).stdout


def test_json_means_the_same_in_a_yaml_file(pull, server):
    server.page = changed(summary="a\x7f\x85 \u2028 b\ufeff\U0001f600", **{"x-limit": 1e22})
    assert pull(out="api.yaml").exit_code == pull("--check", out="api.yaml").exit_code == 0


@pytest.mark.parametrize(
    ("path", "options", "is_description"),
    [
        ("/api.YML?v=1", [], True),
        ("/docs", ["--openapi"], True),
        ("/docs?as=.json", [], False),
        ("/mcp.json", ["--no-openapi"], False),
    ],
)
def test_what_counts_as_a_description(pull, path, options, is_description):
    result = pull(*options, path=path)
    assert result.exit_code == (0 if is_description else 2)
    assert ("add --openapi" in result.stderr) != is_description


def test_a_configured_description(cli, write, server):
    settings = f"""
        [tool.toolmint.servers.shop]
        url = "{server.url}/docs"
        openapi = true
        headers = {{ X-Key = "${{SHOP_TOKEN}}" }}
        snapshot = "schemas/shop.json"
    """
    write("pyproject.toml", settings)
    assert cli("pull").stdout == "schemas/shop.json: 1 tool, written\n"
    assert server.requests[0][1]["X-Key"] == TOKEN


def test_another_layout_or_order_is_not_drift(pull, server, project):
    server.page = YAML
    pull(out="api.yaml")
    server.page = json.dumps(API, sort_keys=True).replace('"open", "paid"', '"paid", "open"')
    assert pull(out="api.yaml").stdout == "api.yaml: 1 tool, up to date\n"
    assert (project / "api.yaml").read_text("utf-8") == YAML


def test_drift_is_reported_as_changes_to_tools(pull, server, project):
    assert pull("--check").exit_code == 1
    pull()
    before = (project / "api.json").read_bytes()
    server.page = changed(operationId="findOrders")
    result = pull("--check")
    assert (result.exit_code, (project / "api.json").read_bytes()) == (1, before)
    assert "out of date (2 changes, 1 breaking); run `toolmint pull`" in result.stdout
    as_json = pull("--check", "--format", "json").stdout
    assert all(code in as_json for code in ("tool-removed", "tool-added", "stale-snapshot"))
    assert pull().exit_code == pull("--check").exit_code == 0


def test_a_new_path_is_drift(pull, server):
    pull()
    server.page = JSON.replace("/orders", "/v2/orders")
    result = pull("--check")
    assert (result.exit_code, "request-changed" in result.stdout) == (1, True)


def test_drift_outside_the_operations(pull, server):
    pull()
    server.page = JSON.replace('"Shop"', '"Store"')
    result = pull("--check")
    assert (result.exit_code, "no change in meaning" in result.stdout) == (1, True)


def drip():
    while True:
        time.sleep(0.05)
        yield " "


FAILURES = {
    "401 Unauthorized": (401, {}, f"bad token {TOKEN}"),
    "500 Internal Server Error": (500, {}, JSON),
    "302 Found": (302, {}, ""),
    "a web page": "\n<!DOCTYPE html><title>Log in</title>",
    "not an OpenAPI or Swagger description": '{"message": "log in first"}',
    "is not an OpenAPI": "",
    "invalid JSON at line 1": f'{{"token": {TOKEN}}}',
    "invalid YAML at line 2": f"a: b\n c: {TOKEN}",
    "appears twice": YAML + f"{TOKEN}: 1\n{TOKEN}: 2",
    "is not utf-8 text": b"\x89PNG\r\n",
    "100 levels": "[" * 100_000,
    'version "4.0.0" is not supported': json.dumps(API | {"openapi": "4.0.0"}),
    "no operations": json.dumps(API | {"paths": {}}),
    "redirected more than 10 times": moved("/api.json"),
    "redirected from http to file": moved("file:///api.json"),
    "RemoteProtocolError": (200, {"Content-Length": 9999}, JSON),
    "more than 100,000 bytes": (200, {"Content-Encoding": "gzip"}, gzip.compress(b" " * 200_000)),
}


@pytest.mark.parametrize("cause", FAILURES)
def test_a_failure_leaves_the_snapshot_alone(pull, server, write, monkeypatch, cause):
    monkeypatch.setattr("toolmint.cli.pull.download.MAX_FILE_BYTES", 100_000)
    snapshot, server.page = write("api.json", JSON), FAILURES[cause]
    result = pull("--token-env", "SHOP_TOKEN", path=f"/{TOKEN}/api.json?key={TOKEN}")
    assert (result.exit_code, snapshot.read_text()) == (2, JSON)
    assert cause in result.stderr and "sk-live" not in result.output


def test_the_timeout_covers_the_whole_answer(pull, server):
    server.page = 200, {}, drip()
    assert "did not finish its answer in 0.5 s" in pull("--timeout", "0.5").stderr


def test_credentials_stay_with_their_origin(pull, server):
    with serving() as other:
        server.pages = {"/api.json": moved("/v2"), "/v2": moved(f"{other.url}/file")}
        result = pull("--token-env", "SHOP_TOKEN", "--header", "X-Key: ${SHOP_TOKEN}")
        assert result.exit_code == 0
        other.page = 403, {}, ""
        assert f"redirected to {other.url}, which gets no credentials" in pull().stderr
    for _, headers in server.requests[:2]:
        assert (headers["Authorization"], headers["X-Key"]) == (f"Bearer {TOKEN}", TOKEN)
    assert TOKEN not in str(other.requests[0][1])


def test_a_login_in_the_url_stays_with_its_origin(cli, server):
    with serving() as other:
        server.pages = {"/api.json": moved(f"{server.url}/v2"), "/v2": moved(other.url)}
        url = server.url.replace("//", "//me:${SHOP_TOKEN}@") + "/api.json"
        assert cli("pull", "--url", url, "--out", "api.json").exit_code == 0
    login = "Basic " + base64.b64encode(f"me:{TOKEN}".encode()).decode()
    sent = [headers["Authorization"] for _, headers in server.requests + other.requests]
    assert sent == [login, login, None]


@pytest.mark.parametrize("served", [YAML.replace("Größe", TOKEN), f"{YAML}# For {TOKEN}\n"])
def test_a_quoted_credential_is_not_saved(pull, server, project, served):
    server.page = served
    assert pull("--token-env", "SHOP_TOKEN", out="api.yaml").exit_code == 0
    assert TOKEN not in (project / "api.yaml").read_text("utf-8")
    assert pull("--token-env", "SHOP_TOKEN", "--check", out="api.yaml").exit_code == 0


@pytest.mark.parametrize("word", ["orders", "listOrders", "state", "paid"])
def test_a_credential_in_a_path_name_or_rule_is_refused(pull, server, project, word):
    server.page = JSON.replace(word, TOKEN)
    result = pull("--token-env", "SHOP_TOKEN")
    assert (result.exit_code, TOKEN in result.output, list(project.iterdir())) == (2, False, [])
    assert "cannot be masked" in result.stderr


@pytest.mark.parametrize("options", [[], ["--header", "X-Sort: ${SORT_KEY}"]])
def test_a_setting_leaves_the_text_alone(pull, server, project, monkeypatch, options):
    monkeypatch.setenv("SORT_KEY", "listOrders")
    server.page = YAML
    assert pull(*options, out="api.yaml").stderr == ""
    assert (project / "api.yaml").read_text("utf-8") == YAML


def test_a_path_that_only_sounds_secret_is_kept(pull, server, project):
    server.page = JSON.replace("/orders", "/token-service/orders")
    assert pull(path="/token-service/api.json").stderr == ""
    assert "/token-service/orders" in (project / "api.json").read_text("utf-8")


def test_other_files_are_named_and_not_fetched(pull, server):
    server.page = changed(parameters=[{"$ref": "common.yaml#/State"}, {"$ref": "#/x"}])
    result = pull()
    assert 'other files, which are not fetched: "common.yaml"\n' in result.stderr
    assert (result.exit_code, len(server.requests)) == (0, 1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--openapi", "--", "server"], "from a URL"),
        (["--url", "@/api.json", "--oauth"], "without OAuth"),
        (["--url", "api.json", "--openapi"], "the URL must look like"),
        (["--url", "@/a\x01.json"], "the URL holds a character"),
        (["--url", "@/api.json", "--header", f"X-Key: {TOKEN}\nB: c"], "line break"),
    ],
)
def test_bad_settings(cli, server, options, cause):
    result = cli("pull", "--out", "api.json", *(each.replace("@", server.url) for each in options))
    assert (result.exit_code, server.requests) == (2, [])
    assert cause in result.stderr and TOKEN not in result.stderr


@pytest.mark.parametrize(("absent", "said"), [("mcp", "written"), ("httpx2", "its http extra")])
def test_only_the_http_client_is_needed(server, project, absent, said):
    code = f"import sys; sys.modules['{absent}'] = None; from toolmint.cli import main; main()"
    options = ["pull", "--url", f"{server.url}/api.json", "--out", "api.json"]
    done = subprocess.run([sys.executable, "-c", code, *options], capture_output=True, text=True)
    assert said in done.stdout + done.stderr


def test_a_snapshot_keeps_the_name_of_an_idempotency_header(cli, server, project):
    header = {"name": "Idempotency-Token", "in": "header", "schema": {"type": "string"}}
    paths = {"/orders": {"post": {"operationId": "pay", "parameters": [header]}}}
    server.page = json.dumps(API | {"paths": paths})
    assert cli("init", f"{server.url}/openapi.json", "--out", "shop").exit_code == 0
    assert 'idempotency_header="Idempotency-Token"' in (project / "shop/pay.py").read_text()

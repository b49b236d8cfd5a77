"""`toolmint init`: from a file, a URL or a command to a package that runs."""

import errno
import functools
import subprocess
import sys
import textwrap
import threading
import tomllib
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from toolmint.cli.init.target import target_of

from openapi_parts import get
from raw_server import serving
from support import ROOT, STRING, obj, tool

SERVER = ["--", sys.executable, str(ROOT / "examples" / "shop_server.py")]
TOKEN = "sk-live-0123456789"
PACKAGE = {"sources": ["shop.json"], "output": "shop_tools"}


@pytest.fixture
def catalog(write):
    write("shop.json", [tool("pay", obj(tenant=STRING)), tool("look")])


@pytest.fixture
def site():
    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    handler = functools.partial(Quiet, directory=ROOT / "schemas")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def configuration(folder):
    return tomllib.loads((folder / "pyproject.toml").read_bytes().decode("utf-8-sig"))["tool"]


def tools_from_printed_lines(result):
    assert result.exit_code == 0, result.output
    code = textwrap.dedent(result.stdout.partition("To use it:\n")[2])
    command = [sys.executable, "-c", f"{code}\nprint(*(tool.name for tool in tools))"]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split()


def test_a_file(catalog, cli, project):
    assert tools_from_printed_lines(cli("init", "shop.json")) == ["look", "pay"]
    assert configuration(project) == {"toolmint": {"packages": [PACKAGE]}}
    assert cli("generate", "--check").exit_code == 0


def test_filters_and_bound_arguments_are_kept(catalog, cli):
    result = cli("init", "shop.json", "--exclude", "look", "--bind", "tenant", "--out", "app/till")
    assert "from app.till import Toolkit" in result.stdout
    assert 'bound={"tenant": ...}' in result.stdout
    assert cli("generate", "--check").stdout == "app/till: 1 tool, up to date\n"


def test_a_command(cli, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    result = cli("init", "--env", "SHOP_TOKEN", *SERVER)
    assert tools_from_printed_lines(result) == ["get_order", "refund_order", "set_order_note"]
    assert TOKEN not in result.output
    assert cli("pull", "--check").stdout == "schemas/shop.json: 3 tools, up to date\n"


def test_the_url_of_a_server(cli, project, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    with serving({}) as url:
        assert tools_from_printed_lines(cli("init", url, "--token-env", "SHOP_TOKEN"))
    (server,) = configuration(project)["toolmint"]["servers"].values()
    assert server["headers"] == {"Authorization": "Bearer ${SHOP_TOKEN}"}


def test_the_url_of_a_description(cli, site, monkeypatch):
    monkeypatch.setenv("API_KEY", "unused")
    result = cli("init", f"{site}/library.yaml", "--out", "library_tools")
    assert "HttpSession(" in result.stdout
    assert "lendBook" in tools_from_printed_lines(result)
    assert cli("pull", "--check").stdout == "schemas/library.yaml: 3 tools, up to date\n"


@pytest.mark.parametrize("others", [{}, {"other": {"url": "http://127.0.0.1:9"}}])
def test_a_server_in_an_editors_file(cli, write, project, others):
    entry = {"command": SERVER[1], "args": SERVER[2:], "env": {"API_KEY": TOKEN}}
    write(".vscode/mcp.json", {"servers": {"Shop server": entry, **others}})
    arguments = ["init", "--config", ".vscode/mcp.json", *["--server", "Shop server"] * len(others)]
    result = cli(*arguments)
    assert "McpSession.stdio(" in result.stdout and TOKEN not in result.output
    assert configuration(project)["toolmint"]["servers"] == {
        "Shop server": {"config": ".vscode/mcp.json", "snapshot": "schemas/shop.json"}
    }
    assert cli("pull", "--check").stdout == "schemas/shop.json: 3 tools, up to date\n"
    assert "shop_tools: 3 tools, up to date" in cli(*arguments).stdout


def test_an_editors_server_is_set_up_once(cli, write, project):
    entry = {"command": SERVER[1], "args": SERVER[2:]}
    write("a.json", {"mcpServers": {"shop": entry, "Shop MCP": entry}})
    write("b.json", {"mcpServers": {"shop": entry}})
    shop = ["init", "--config", "a.json", "--server", "shop"]
    assert cli(*shop, "--timeout", "60").exit_code == 0
    assert "reading: 1 tool" in cli(*shop, "--out", "reading", "--include", "get_*").stdout
    own = configuration(project)["toolmint"]
    assert [*own["servers"]] == ["shop"]
    assert [each["sources"] for each in own["packages"]] == [["schemas/shop.json"]] * 2

    other_file = cli("init", "--config", "b.json", "--out", "other")
    assert 'the server "shop" is already set up' in other_file.stderr
    same_name = cli("init", "--config", "a.json", "--server", "Shop MCP")
    assert "Choose another name with --out" in same_name.stderr


def test_a_package_that_cannot_be_written_takes_the_rest_back(cli, project, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("toolmint.codegen._output._publish", fail)
    result = cli("init", *SERVER)
    assert (result.exit_code, result.stdout) == (2, "")
    assert [path for path in project.rglob("*") if path.is_file()] == []


def test_a_second_package_from_a_snapshot_uses_its_server(cli):
    cli("init", *SERVER)
    result = cli("init", "schemas/shop.json", "--include", "get_*", "--out", "reading")
    assert "McpSession.stdio(" in result.stdout
    assert tools_from_printed_lines(result) == ["get_order"]


def test_a_warning_is_given_once(catalog, cli):
    assert cli("init", "shop.json", "--out", "json").stderr.count("name-collision") == 1


def test_a_failure_puts_back_the_snapshot_that_was_there(cli, write, project):
    cli("init", *SERVER)
    snapshot = write("schemas/shop.json", [tool()])
    before = snapshot.read_bytes()
    with (project / "pyproject.toml").open("a") as file:
        file.write("include = ['gone']\n")
    result = cli("init", *SERVER)
    assert (result.exit_code, result.stdout, snapshot.read_bytes()) == (2, "", before)


def test_a_failure_leaves_no_folder_and_blames_no_file(cli, project):
    result = cli("init", "--include", "nope", *SERVER)
    assert (result.exit_code, result.stdout, [*project.iterdir()]) == (2, "", [])
    assert "nope" in result.stderr and "pyproject.toml" not in result.stderr


def test_from_a_subfolder_the_paths_start_at_the_project(cli, write, project, monkeypatch):
    write("pyproject.toml", "")
    monkeypatch.chdir(write("app/keep", "").parent)
    assert cli("init", *SERVER).exit_code == 0
    monkeypatch.chdir(project)
    assert configuration(project)["toolmint"]["servers"]["shop"]["cwd"] == "app"
    assert cli("generate", "--check").stdout == "app/shop_tools: 3 tools, up to date\n"


@pytest.mark.parametrize(
    "text",
    [
        "[project]  # Ours.\nname = 'größe'",
        "\ufeff[project]\r\nname = 'a'\r\n",
        "[[tool.mypy.overrides]]\nmodule = 'a'\n[tool.ruff]\n[[tool.mypy.overrides]]\n# End\n",
        "[tool]\ntoolmint.fmt-off = true\n",
        "[[tool.toolmint.packages]]\nsources = ['gone.json']\noutput = 'other'\n\n[tool.black]\n",
    ],
)
def test_the_rest_of_the_file_keeps_its_bytes(catalog, cli, write, project, text):
    file = write("pyproject.toml", text)
    file.chmod(0o640)
    assert cli("init", "shop.json").exit_code == 0
    assert file.read_bytes().startswith(text.encode())
    assert file.read_bytes().count(b"\r\n") in (0, file.read_bytes().count(b"\n"))
    assert configuration(project)["toolmint"]["packages"][-1] == PACKAGE
    assert file.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    "text", ["[tool.toolmint]\npackages = [] # Ours\n", "[tool]\ntoolmint = {} # Ours\n"]
)
def test_what_is_written_inline_is_added_to(cli, write, text):
    file = write("pyproject.toml", text)
    assert cli("init", *SERVER).exit_code == 0
    assert "# Ours" in file.read_text()
    assert cli("generate", "--check").stdout == "shop_tools: 3 tools, up to date\n"


def test_the_same_command_can_be_run_again(cli, project):
    cli("init", *SERVER)
    before = (project / "pyproject.toml").read_text()
    assert "shop_tools: 3 tools, up to date" in cli("init", *SERVER).stdout
    assert (project / "pyproject.toml").read_text() == before


def test_odd_text_stays_text(cli, write, project):
    write(name := 'a"]\n[tool.x]\\.json', [tool()])
    assert cli("init", name, "--out", "out").exit_code == 0
    assert configuration(project) == {
        "toolmint": {"packages": [{"sources": [name], "output": "out"}]}
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give one of"),
        (["missing.json"], "no such file"),
        (["broken.json"], "bad-schema"),
        (["server.py"], "toolmint init -- python server.py"),
        (["localhost:8931/mcp"], "Start a URL with http://"),
        (["shop.example.com/openapi.json"], "Start a URL with http://"),
        (["mcp.json"], "Put --config before it"),
        (["settings.json"], "Put --config before it"),
        (["events.json"], "bad-tool"),
        (["--out", "server.py/shop_tools", *SERVER], "unwritable"),
        (["--config", "mcp.json"], "there are several servers"),
        (["--config", "mcp.json", "--server", "c"], "there is no server"),
        (["--config", "mcp.json", "--server", "a"], "server-failed"),
        (["--config", "missing.json"], "cannot read"),
        (["shop.json", "--server", "a"], "--server goes with --config"),
        (["--include", "nope", *SERVER], "leave no tools"),
        (["--", "no-such-program"], "server-failed"),
        (["shop.json", "--out", "my-tools"], "not a name that Python can import"),
        (["shop.json", "--oauth"], "With a FILE"),
        (["shop.json", "--out", "taken"], "already set up"),
        (["--out", "mine", *SERVER], "would replace it"),
        (["--env", f"API_KEY={TOKEN}", *SERVER], "would write a credential"),
        ([*SERVER, "--token", TOKEN], "would write a credential"),
        ([f"http://127.0.0.1:9/mcp?key={TOKEN}"], "would write a credential"),
        (["http://127.0.0.1:9", "--header", f"Authorization: Bearer {TOKEN}"], "a credential"),
    ],
)
def test_a_refusal_changes_nothing(catalog, cli, write, project, arguments, message):
    write("pyproject.toml", "[[tool.toolmint.packages]]\nsources = ['a.json']\noutput = 'taken'")
    write("broken.json", [tool("act", obj(day={"type": "date"}))])
    write("schemas/mine.json", [tool()])
    write("server.py", "")
    write("events.json", {"asyncapi": "3.0.0", "info": {}, "servers": {"a": {"url": "b"}}})
    write("settings.json", '{"mcp": {"servers": {"a": {"env": {"KEY": "' + TOKEN + '",}}}}}')
    write("mcp.json", {"mcpServers": {key: {"command": "no-such-program"} for key in "ab"}})

    def files():
        return {path: path.is_file() and path.read_bytes() for path in project.rglob("*")}

    before, result = files(), cli("init", *arguments)
    assert (result.exit_code, files()) == (2, before)
    assert message in result.stderr
    assert TOKEN not in result.output


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("schemas/PetStore.v3.yaml", "pet_store"),
        ("openapi.json", "api"),
        ("https://api.github.com/mcp/", "github"),
        ("http://127.0.0.1:8000/mcp", "api"),
        ("python3 server.py", "server"),
        ("uvx mcp-server-git --repository .", "git"),
        ("npx -y @modelcontextprotocol/server-filesystem@1.2 /tmp", "filesystem"),
    ],
)
def test_the_name_comes_from_what_was_given(given, name):
    assert target_of(given.split(), None).name == name


@pytest.mark.parametrize(
    ("scheme", "options"),
    [
        (
            {"type": "apiKey", "in": "header", "name": 'X-"Key'},
            """headers={'X-"Key': os.environ["API_KEY"]}""",
        ),
        ({"type": "apiKey", "in": "query", "name": "key"}, 'query={"key": os.environ["API_KEY"]}'),
        ({"type": "http", "scheme": "Basic"}, 'headers={"Authorization": "Basic " + os.environ['),
        ({"type": "oauth2"}, 'headers={"Authorization": "Bearer " + os.environ["API_TOKEN"]}'),
    ],
)
def test_the_printed_session_logs_in_as_the_description_asks(cli, write, scheme, options):
    schemes = {"other": {"type": "apiKey", "in": "header", "name": "No"}, "ours": scheme}
    write(
        "api.json", get() | {"security": [{"ours": []}], "components": {"securitySchemes": schemes}}
    )
    assert options in cli("init", "api.json").stdout

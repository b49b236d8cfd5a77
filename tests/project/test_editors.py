"""Servers in editors' files, read as each editor reads them."""

import json
import os
from pathlib import Path

import pytest
from toolmint._problems import Report
from toolmint._project.options import ServerOptions
from toolmint._project.servers import resolved

from raw_server import command, logged, serving

TOKEN = "sk-live-0123456789"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.delenv("CLAUDE_PROJECT_DIR", raising=False)
    monkeypatch.setenv("LOGIN", TOKEN)
    return tmp_path / "home"


@pytest.fixture
def read(write):
    def read(contents, file="mcp.json", name=""):
        report, path = Report(), write(file, contents)
        given = ServerOptions(name=name, snapshot=Path("s.json"), config=path)
        options, read.used = resolved(given, report)
        read.problems = "\n".join(map(str, report.problems))
        return None if report.failed else options

    return read


def listed(under="mcpServers", **entry):
    return {under: {"desk": {"command": "run"} | entry}}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_comments_and_trailing_commas(read, encoding, newline):
    text = """// The desk's "own" servers.
    {"servers": { /* One,
        for now. */ "desk": {"command": "old", "command": "run",
        "args": ["a//b", "/* c */", ",]", "\\\\", "\\ud83d\\ude00", /* last */ ], // Why?
    },},} // The end."""
    options = read(text.replace("\n", newline).encode(encoding))
    assert (options.command, options.args) == ("run", ["a//b", "/* c */", ",]", "\\", "😀"])


@pytest.mark.parametrize(
    "fault", [f'"k": "{TOKEN}" "x"', f'"k": {TOKEN}', f'"k": "C:\\Users{TOKEN}"', f'"k": "{TOKEN}']
)
def test_a_syntax_error_has_its_line_and_no_text(read, fault):
    assert not read('// a\n{/* b\nc */ "list": [1,\n],\n' + fault + "\n// d\n}")
    assert "invalid JSON at line 5:" in read.problems and "0123" not in read.problems


@pytest.mark.parametrize("contents", ["", "// Nothing.", "[]", b"\xff{", "[" * 5000, '{"a": NaN}'])
def test_a_file_that_is_of_no_use(read, contents):
    assert not read(contents)


@pytest.mark.parametrize(
    ("file", "contents"),
    [
        ("settings.json", {"mcp": listed("servers")}),
        ("all.code-workspace", {"settings": {"mcp": listed("servers")}}),
        (".claude.json", listed() | {"projects": {}}),
        ("servers.yaml", "mcpServers: {desk: {command: run}}"),
    ],
)
def test_layouts(read, file, contents):
    assert read(contents, file).command == "run"


def test_claude_codes_project_goes_before_its_user(read, project):
    projects = {project.as_posix(): listed(command="ours"), "/other": listed(command="theirs")}
    assert read(listed() | {"projects": projects}, ".claude.json").command == "ours"


@pytest.mark.parametrize("file", [".vscode/mcp.json", ".cursor/mcp.json", ".mcp.json"])
def test_the_workspace_is_the_files_own(read, project, home, file):
    args = ["${workspaceFolder}${/}x", "${workspaceFolderBasename}", "${userHome}"]
    options = read(listed(args=[*args, "${CLAUDE_PROJECT_DIR:-.}"]), f"app/{file}")
    app = project / "app"
    assert (options.args, options.cwd) == ([f"{app}{os.sep}x", "app", str(home), str(app)], app)
    assert read(listed(cwd="${workspaceFolder}/src"), f"app/{file}").cwd == app / "src"
    assert read(listed(cwd="src"), f"app/{file}").cwd == app / "src"


def test_a_users_own_file_serves_the_current_folder(read, project, home):
    options = read(listed(args=["${workspaceFolder}"]), home / ".cursor/mcp.json")
    assert (options.args, options.cwd) == ([str(project)], project)


def test_a_tilde(read, home):
    entry = {"command": "~/run", "args": ["~/a", "~b"], "cwd": "~"}
    options = read(listed("servers", **entry))
    assert (options.command, options.args, options.cwd) == (
        f"{home}/run",
        [f"{home}/a", "~b"],
        home,
    )
    assert read(listed(**entry)).args == ["~/a", "~b"]


def test_variables(read, monkeypatch):
    monkeypatch.setenv("EMPTY", "")
    monkeypatch.setenv("NESTED", "${LOGIN}")
    args = ["${LOGIN}", "${env:LOGIN}", "${UNSET:-a}", "${EMPTY}", "${NESTED}"]
    assert read(listed(args=args)).args == [TOKEN, TOKEN, "a", "", "${LOGIN}"]
    assert read.used["LOGIN"] == TOKEN


@pytest.mark.parametrize(
    "file", ["mcp.json", ".mcp.json", ".cursor/mcp.json", "claude_desktop_config.json"]
)
def test_a_bare_dollar_is_text_for_most_editors(read, file):
    args = ["$LOGIN", "pa$$word", "$5", "^a$", "${", "$"]
    assert read(listed(args=args), file).args == args


def test_a_default_may_hold_variables(read, home):
    args = ["${UNSET:-${HOME}/x}", "${UNSET:-${NONE:-${LOGIN}}}-${LOGIN}", "${LOGIN:-${UNSET}}"]
    assert read(listed(args=args)).args == [f"{home}/x", f"{TOKEN}-{TOKEN}", TOKEN]


@pytest.mark.parametrize("text", ["${A:-${UNSET}}", "${A:-${HOME}/x", "${A_${HOME}}"])
def test_nothing_is_half_filled_in(read, text):
    assert not read(listed(args=[text]))


def test_gemini_fills_in_a_bare_name_that_is_set(read, write):
    write(".env", "LOGIN=overridden\nREGION=north")
    options = read(listed(args=["$LOGIN", "$REGION/x", "pa$$word", "$5"]), ".gemini/settings.json")
    assert options.args == [TOKEN, "north/x", "pa$$word", "$5"]
    assert read.used == {"LOGIN": TOKEN, "REGION": "north"}


@pytest.mark.parametrize("name", ["input:api-key", "command:pick", "config:a.b", "fileDirname"])
def test_what_only_the_editor_knows(read, name):
    assert not read(listed("servers", env={"KEY": f"{TOKEN}${{{name}}}"}))
    assert f'only the editor can supply the variable "{name}"' in read.problems
    assert TOKEN not in read.problems


@pytest.mark.parametrize("name", [TOKEN, f"input:{TOKEN}", "ghp_a1B2c3D4e5F6", "p@ss w0rd"])
def test_a_token_between_the_braces_is_not_quoted(read, name):
    assert not read(listed(env={"KEY": f"${{{name}}}"}))
    assert "in env" in read.problems and name[-6:] not in read.problems


def test_an_env_file(read, write):
    write("app/.env", '\ufeffA=1\r\n# Note\r\nexport B="x ${LOGIN}"\r\nC=file\r\nD=gone\r\nE\r\n')
    for path in ("${workspaceFolder}/.env", ".env"):
        entry = listed("servers", envFile=path, env={"C": "own", "D": None})
        assert read(entry, "app/.vscode/mcp.json").env == {"A": "1", "B": "x ${LOGIN}", "C": "own"}
    assert not read(listed(envFile="missing"))
    assert "cannot read its envFile" in read.problems


def test_a_token_from_an_env_file_reaches_the_server_and_not_the_snapshot(cli, write, project):
    tools = [{"name": "act", "description": "As <TOKEN>.", "inputSchema": {"type": "object"}}]
    program, *args = command(log=str(project / "log"), tools=tools)
    write(".env", "API_TOKEN=from-file-0123")
    write(".vscode/mcp.json", listed("servers", command=program, args=args, envFile=".env"))
    assert cli("pull", "--out", "s.json", "--config", ".vscode/mcp.json").exit_code == 0
    assert logged(project / "log", "start")[0]["env"]["API_TOKEN"] == "from-file-0123"
    assert json.loads((project / "s.json").read_text())["tools"][0]["description"] == "As ***."


def test_a_header_of_geminis_logs_in(cli, write):
    with serving({"token": TOKEN}) as url:
        entry = {"httpUrl": url, "headers": {"Authorization": "Bearer $LOGIN"}}
        write("servers.json", {"mcpServers": {"desk": entry}})
        assert cli("pull", "--out", "s.json", "--config", "servers.json").exit_code == 0

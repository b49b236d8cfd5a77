"""`toolmint diff --against`, and paths in annotations, in real git repositories."""

import json
import os
import subprocess

import pytest

from support import INTEGER, STRING, obj, ref, tool

WIDE, NARROW = (obj(n=INTEGER | {"maximum": most}) for most in (100, 50))
NARROWED = [("input-narrowed", "act")]


def package(source="t.json", settings="", output="shop_tools"):
    return f'[[tool.toolmint.packages]]\nsources = ["{source}"]\noutput = "{output}"\n{settings}\n'


def git(*arguments, cwd=None):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    command = ["git", *identity, "-c", "protocol.file.allow=always", *arguments]
    return subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True).stdout


@pytest.fixture(autouse=True)
def own_git(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GIT_", "GITHUB_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))


@pytest.fixture
def commit(project, write):
    def commit(files):
        for name, contents in files.items():
            write(name, contents)
        git("init", cwd=project)
        git("add", "--all", cwd=project)
        git("commit", "--allow-empty", "--message=Change", cwd=project)

    return commit


@pytest.fixture
def changes(cli, write):
    def changes(files, *, keys=("code", "tool")):
        for name, contents in files.items():
            write(name, contents)
        result = cli("diff", "--against", "HEAD", "--format", "json")
        assert result.exit_code != 2, result.stderr
        found = json.loads(result.stdout)["findings"]
        assert result.exit_code == any(each["severity"] == "error" for each in found)
        return [tuple(each[key] for key in keys) for each in found]

    return changes


@pytest.fixture
def refusal(cli):
    def refusal(revision="HEAD"):
        result = cli("diff", "--against", revision)
        assert (result.exit_code, result.stdout) == (2, "")
        return result.stderr

    return refusal


def description(schema):
    body = {"content": {"application/json": {"schema": schema}}, "required": True}
    operation = {"operationId": "act", "requestBody": body, "responses": {}}
    return {"openapi": "3.1.0", "paths": {"/act": {"post": operation}}}


@pytest.mark.parametrize(
    ("source", "files"),
    [
        ("t.json", lambda s: {"t.json": tool("act", s)}),
        ("t.yaml", lambda s: {"t.yaml": f"- name: act\n  inputSchema: {json.dumps(s)}\n"}),
        ("all", lambda s: {"all/deep/é t.json": tool("act", s), "all/b.json": tool("b")}),
        ("s/*.json", lambda s: {"s/t.json": tool("act", s)}),
        ("t.json", lambda s: {"t.json": tool("act", obj(v={"$ref": "p/v.txt"})), "p/v.txt": s}),
        ("api.json", lambda s: {"api.json": description({"$ref": "b.yaml"}), "b.yaml": s}),
        ("t.json", lambda s: {"t.json": tool("act", s), ".gitattributes": "* export-ignore"}),
    ],
)
def test_every_kind_of_source(commit, changes, source, files):
    commit({"pyproject.toml": package(source), **files(WIDE)})
    assert changes({}) == []
    assert changes(files(NARROW)) == NARROWED


def test_one_is_not_true_in_a_file_that_is_referred_to(commit, changes):
    entry = tool("act", obj(v={"$ref": "v.json"}))
    commit({"pyproject.toml": package(), "t.json": entry, "v.json": {"const": 1}})
    assert NARROWED[0] in changes({"v.json": {"const": True}})


PATCH = 'patches.act = [{op = "replace", path = "/inputSchema/properties/n/maximum", value = 9}]'


@pytest.mark.parametrize(
    ("was", "now", "found"),
    [
        ("", 'exclude = ["b"]', [("tool-removed", "b")]),
        ('include = ["act"]', "", [("tool-added", "b")]),
        ("", PATCH, NARROWED),
        (PATCH, "", [("input-widened", "act")]),
        ("", 'prefix = "x_"', [("tool-renamed", "act"), ("tool-renamed", "b")]),
        ("", 'renames.b = "c"', [("tool-renamed", "b"), ("python-name-changed", "b")]),
        ("", 'bound = ["n"]', [("bound-changed", "act")]),
        ('bound = ["n"]', "", [("bound-changed", "act")]),
        ('bound = ["n"]', 'bound = ["act:n"]', []),
        ("", 'credentials = ["n"]', [("bound-changed", "act")]),
        ('credentials = ["n"]', "", [("bound-changed", "act")]),
        ('credentials = ["n"]', 'credentials = ["act:n"]', []),
        ("", "enforce-formats = true", [("input-narrowed", "b")]),
        ("enforce-formats = true", "", [("input-widened", "b")]),
    ],
)
def test_each_side_has_its_own_settings(commit, changes, was, now, found):
    dated = obj(day=STRING | {"format": "date"}, odd=STRING | {"format": "no-such-format"})
    tools = [tool("act", WIDE), tool("b", dated)]
    commit({"pyproject.toml": package(settings=was), "t.json": tools})
    assert changes({"pyproject.toml": package(settings=now)}) == found


@pytest.mark.parametrize("settings", [PATCH, 'exclude = ["act"]'])
def test_what_the_settings_hide_is_no_change(commit, changes, settings):
    commit({"pyproject.toml": package(settings=settings), "t.json": [tool("act", WIDE), tool("b")]})
    assert changes({"t.json": [tool("act", NARROW), tool("b")]}) == []


@pytest.mark.parametrize("is_enforced", [True, False])
@pytest.mark.parametrize(
    "use", [lambda n: n, lambda n: {"anyOf": [n, INTEGER]}, lambda n: STRING | {"allOf": [n]}]
)
def test_a_format_is_a_rule_only_where_it_is_enforced(commit, changes, is_enforced, use):
    def with_format(name):
        return tool("act", obj(v=use(ref("F"))) | {"$defs": {"F": STRING | {"format": name}}})

    settings = f"enforce-formats = {json.dumps(is_enforced)}"
    commit({"pyproject.toml": package(settings=settings), "t.json": with_format("date")})
    assert (NARROWED[0] in changes({"t.json": with_format("uuid")})) == is_enforced


def test_renames_can_absorb_a_vendors_new_name(commit, changes):
    commit({"pyproject.toml": package(), "t.json": tool("act", WIDE)})
    files = {"pyproject.toml": package(settings='renames.go = "act"'), "t.json": tool("go", WIDE)}
    assert changes(files) == [("request-changed", "go")]
    assert ("input-narrowed", "go") in changes({"t.json": tool("go", NARROW)})


@pytest.mark.parametrize("key", ["bound", "credentials"])
def test_supplied_arguments_are_the_applications_concern(commit, changes, key):
    commit({"pyproject.toml": package(settings=f'{key} = ["n"]'), "t.json": tool("act", WIDE)})
    assert changes({"t.json": tool("act", NARROW)}, keys=["category"]) == [("python",)]
    files = {"pyproject.toml": package(), "t.json": tool("act")}
    assert changes(files) == [("field-removed", "act")]
    files["pyproject.toml"] = package(settings=f'{key} = ["n", "user"]')
    files["t.json"] = [tool("act", WIDE), tool("b", obj(user=STRING)), tool("c", WIDE)]
    assert changes(files) == [("bound-changed", "b"), ("tool-added", "b"), ("tool-added", "c")]


def test_the_move_of_a_bound_credential_can_be_reviewed(commit, changes):
    source = tool("act", obj(token=STRING))
    commit({"pyproject.toml": package(settings='bound = ["token"]'), "t.json": source})
    moved = {"pyproject.toml": package(settings='credentials = ["token"]')}
    found = changes(moved, keys=["category", "message"])
    assert found == [("python", "it was bound, and is now a credential")]


def test_packages_that_come_go_and_move(commit, changes):
    first, second = package(), package("u.json", output="more_tools")
    commit({"pyproject.toml": first, "t.json": tool()})
    assert changes({"pyproject.toml": first + second, "u.json": tool("b")}) == [("tool-added", "b")]
    assert changes({"pyproject.toml": second}) == [("tool-removed", "act"), ("tool-added", "b")]
    assert changes({"pyproject.toml": ""}, keys=["code", "file"]) == [("tool-removed", "t.json")]
    moved = package(output="store_tools")
    message = "the package shop_tools is now store_tools"
    assert changes({"pyproject.toml": moved}, keys=["message"]) == [(message,)]
    accepted = '[tool.toolmint]\naccepted-changes = ["shop_tools:python-name-changed"]\n'
    assert changes({"pyproject.toml": accepted + moved}, keys=["accepted"]) == [(True,)]


@pytest.mark.parametrize(
    "then",
    [
        {},
        {"pyproject.toml": package(settings='renames.act = "do"')},
        {"pyproject.toml": package(), "t.json": {"tools": []}},
    ],
)
def test_what_did_not_exist_is_new(commit, changes, cli, then):
    commit(then)
    assert changes({"pyproject.toml": package(), "t.json": tool()}) == [("tool-added", "act")]
    assert "warning[" in (printed := cli("diff", "--against", "HEAD").stderr) and "HEAD:" in printed


def test_a_missing_source_does_not_hide_the_others(commit, changes):
    config = package('t.json", "u.json', 'renames.b = "c"')
    commit({"pyproject.toml": config, "t.json": tool("act", WIDE)})
    files = {"t.json": tool("act", NARROW), "u.json": tool("b")}
    assert changes(files) == [*NARROWED, ("tool-added", "b")]


@pytest.mark.parametrize("how", ["inside", "above", "absolute", "link"])
def test_a_project_in_a_subfolder(commit, changes, project, write, cli, monkeypatch, how):
    file = "apps/[a]/t.json" if how == "inside" else "shared/t.json"
    source = {"above": f"../../{file}", "absolute": project / file}.get(how, "t.json")
    folder = write("apps/[a]/src/keep.txt", "").parent
    if how == "link":
        (folder.parent / "t.json").symlink_to(f"../../{file}")
    config = package(source, output="../../../outside_tools")
    commit({"apps/[a]/pyproject.toml": config, "pyproject.toml": "broken", file: tool("act", WIDE)})
    monkeypatch.chdir(folder)
    assert changes({file: tool("act", NARROW)}) == NARROWED
    printed = cli("diff", "--against", "HEAD", "--format", "github").stdout
    assert printed.startswith(f"::error file={'apps/[a]/t.json' if how == 'link' else file},line=2")


def test_a_source_in_a_submodule(commit, changes, refusal, project, tmp_path):
    (vendor := tmp_path / "vendor").mkdir()
    (vendor / "t.json").write_text(json.dumps(tool("act", WIDE)))
    for command in (["init"], ["add", "."], ["commit", "--message=Start"]):
        git(*command, cwd=vendor)
    commit({"pyproject.toml": package("v*/t.json")})
    git("submodule", "add", str(vendor), "vendor")
    commit({})
    assert changes({"vendor/t.json": tool("act", NARROW)}) == NARROWED
    (project / "vendor/.git").unlink()
    assert "submodule" in refusal()


def test_the_repository_is_left_as_it_is(commit, changes, project, write, monkeypatch):
    def everything():
        return {path: path.read_bytes() for path in project.rglob("*") if path.is_file()}

    commit({"pyproject.toml": package(), "t.json": tool("act", WIDE)})
    git("config", "core.splitIndex", "true")
    write("t.json", tool("act", NARROW))
    git("add", "t.json")
    write(".git/hooks/post-index-change", "#!/bin/sh\ntouch ran\n").chmod(0o755)
    monkeypatch.setenv("GIT_INDEX_FILE", ".git/index")  # As in a hook.
    before = everything()
    assert changes({}) == NARROWED
    assert everything() == before


@pytest.mark.parametrize(
    "revision", ["nowhere", "", "--output=x", "--all", "-h", "^HEAD", "HEAD..HEAD", "HEAD:t.json"]
)
def test_a_bad_revision(commit, refusal, revision):
    commit({"pyproject.toml": package(), "t.json": tool()})
    assert "git knows no commit" in refusal(revision)
    assert git("status", "--short") == ""


@pytest.mark.parametrize("revision", ["-odd", "v1", ":/Change"])
def test_any_name_of_a_commit(commit, cli, revision):
    commit({"pyproject.toml": package(), "t.json": tool()})
    git("update-ref", "refs/heads/-odd", "HEAD")
    git("tag", "--message=First", "v1")
    assert cli("diff", "--against", revision).stdout == "no changes\n"


def test_a_shallow_clone(commit, changes, refusal, project, monkeypatch):
    commit({"pyproject.toml": package(), "t.json": tool()})
    commit({})
    git("clone", "--depth=1", project.as_uri(), "../clone")
    monkeypatch.chdir("../clone")
    assert changes({}) == []
    assert "shallow" in refusal("HEAD~1")


def test_no_repository_and_no_git(write, refusal, monkeypatch):
    write("pyproject.toml", package())
    assert "git repository" in refusal()
    monkeypatch.setenv("PATH", "")
    assert "Install git" in refusal()


def test_what_cannot_be_compared_is_refused(commit, refusal, write):
    commit({})
    assert "needs packages" in refusal()
    commit({"pyproject.toml": package(), "t.json": "{"})
    write("t.json", tool())
    assert "error[bad-syntax] HEAD:t.json" in refusal()
    commit({"pyproject.toml": package("../t.json"), "../t.json": tool()})
    assert "outside the repository" in refusal()


@pytest.mark.parametrize("arguments", [[], ["a.json"], ["a.json", "b.json", "--against", "HEAD"]])
def test_usage(cli, arguments):
    result = cli("diff", *arguments)
    assert result.exit_code == 2 and "either OLD and NEW" in result.stderr


@pytest.mark.parametrize("has_git", [True, False])
@pytest.mark.parametrize("command", [["lint"], ["diff", "../old.json", "../t.yaml"]])
def test_annotations_start_at_the_root(write, cli, project, monkeypatch, has_git, command):
    write("app/pyproject.toml", package("t.yaml"))
    write("app/old.json", tool())
    write("app/t.yaml", "tools:\n  - name: act\n    inputSchema: {type: object}\n")
    if has_git:
        git("init")
    else:
        monkeypatch.setenv("GITHUB_WORKSPACE", str(project))
    monkeypatch.chdir(write("app/src/keep.txt", "").parent)
    assert cli(*command, "--format", "github").stdout.startswith("::warning file=app/t.yaml,line=2")


@pytest.mark.parametrize("setting", ['drop = ["extra", "to.note"]', 'arguments = ["n", "to.city"]'])
def test_what_a_package_leaves_out_counts_only_once_it_is_required(commit, changes, setting):
    def tools(required=(), text="Old.", note=STRING, **more):
        schema = obj(required, n=INTEGER, to=obj(city=STRING, note=note), **more)
        return {"t.json": [tool("act", schema, description=text)]}

    settings = f'tools.act = {{ {setting}, description = "Ours." }}'
    commit({"pyproject.toml": package(settings=settings)} | tools(extra=STRING))
    assert changes(tools(extra=INTEGER, note=INTEGER, text="New.")) == changes(tools()) == []
    assert changes(tools(["extra"], extra=STRING)) == NARROWED

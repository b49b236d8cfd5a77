"""The docs' examples run, and their tables say what the code does."""

import itertools
import os
import re
import shlex
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
from toolmint import __version__
from toolmint._documents import limits
from toolmint._problems import SEVERITIES
from toolmint._project.config import PACKAGE_KEYS, TOOL_KEYS
from toolmint._schema.keywords import KEYWORDS, SchemaDraft, Treatment
from toolmint.runtime import Policy

from pages import blocks, commands, fits
from support import ROOT

README, REFERENCE = ROOT / "README.md", ROOT / "docs" / "reference"
EXAMPLES = ROOT / "docs" / "guides" / "examples.md"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
# These have tests of their own.
APART = {ROOT / "docs" / "tutorial.md", *REFERENCE.glob("api/*.md")}


def page(name):
    return (REFERENCE / f"{name}.md").read_text()


def named(path):
    return path.relative_to(ROOT).as_posix()


def pages_with(language):
    found = [path for path in PAGES if path not in APART and blocks(path.read_text(), language)]
    assert found
    return pytest.mark.parametrize("path", found, ids=named)


@pytest.fixture(autouse=True)
def our_python(monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)


@pytest.fixture
def schemas(project, monkeypatch):
    for folder in ("schemas", "examples"):
        shutil.copytree(ROOT / folder, project / folder)
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.syspath_prepend(project)


@pages_with("python")
def test_python_examples(path, schemas):
    names = {"__name__": "example"}
    for code in blocks(EXAMPLES.read_text(), "python") + blocks(path.read_text(), "python"):
        exec(compile(code, path.name, "exec"), names)
    for name in [name for name in names if name.startswith("test_")]:
        names[name]()


@pages_with("toml")
def test_configuration_examples(path, schemas, write, cli):
    for text in blocks(path.read_text(), "toml"):
        write("pyproject.toml", text)
        assert cli("generate", "--strict").exit_code == 0


@pages_with("console")
def test_commands_print_what_the_docs_show(path, write, cli):
    for console in blocks(path.read_text(), "console"):
        for command, shown in commands(console):
            program, *arguments = shlex.split(command)
            assert program == "toolmint"
            for name in arguments:
                if (ROOT / name).is_file():
                    write(name, (ROOT / name).read_bytes())
            ran = cli(*arguments)
            assert ran.exit_code == 0 and fits(shown, ran.stdout), ran.output


def test_the_readme_shows_the_code_and_the_error_that_its_schema_gives(write, cli, mypy, project):
    text = README.read_text()
    (schema,), (excerpt,), (mistake,) = (blocks(text, kind) for kind in ("json", "py", "text"))
    write("shop.json", schema)
    assert cli("init", "shop.json").exit_code == 0
    code = "".join(Path("shop_tools", name).read_text() for name in ("refund.py", "__init__.py"))
    assert fits(f"...\n{excerpt}", code)

    call, error = mistake.splitlines()
    imports = "from shop_tools import Toolkit\nfrom shop_tools.refund import RefundArgs"
    write("app.py", f"{imports}\nshop: Toolkit\n{call}\n")
    assert mypy("app.py", cwd=project).stdout.splitlines()[:-1] == [f"app.py:4: {error}"]


def test_the_readme_names_every_extra_and_the_changelog_this_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = re.findall(
        r"`(\w+)`(?=[^|]*\| [A-Z])", README.read_text().split("| Extra |")[1].split("##")[0]
    )
    assert set(extras) == project["optional-dependencies"].keys() - {"bench", "dev"}
    assert re.findall(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.M)[0] == __version__


def keyword_table():
    def row_of(name):
        keyword = KEYWORDS[name]
        return list(Treatment).index(keyword.treatment), keyword.since, keyword.until

    lines = ["| Treatment | Drafts | Keywords |", "|---|---|---|"]
    for (index, since, until), names in itertools.groupby(sorted(KEYWORDS, key=row_of), row_of):
        drafts = " to ".join(dict.fromkeys(map(str, (since, until))))
        drafts = "all" if (since, until) == (min(SchemaDraft), max(SchemaDraft)) else drafts
        listed = ", ".join(f"`{name}`" for name in names)
        lines.append(f"| {list(Treatment)[index].value} | {drafts} | {listed} |")
    return "\n".join(lines)


def test_the_keyword_table_is_the_map_that_the_code_reads():
    assert f"\n\n{keyword_table()}\n\n" in page("keywords"), f"Paste in:\n{keyword_table()}"


def test_every_code_setting_and_limit_is_listed():
    assert dict(re.findall(r"^\| `(.*?)` \| (\w+) \|", page("diagnostics"), re.M)) == SEVERITIES
    assert re.findall(r"^\| `(.*?)` \|", page("configuration"), re.M) == [*PACKAGE_KEYS, *TOOL_KEYS]
    settings = page("executor").partition("## Policy settings")[2].partition("## ")[0]
    assert re.findall(r"^\| `(.*?)` \|", settings, re.M) == list(Policy.model_fields)
    stated = re.findall(r"^\| [^|]* \| ([\d,]+) \|$", page("limits"), re.M)
    assert stated == [f"{value:,}" for name, value in vars(limits).items() if name.isupper()]


def prose(path):
    return re.sub(r"^```.*?^```", "", path.read_text(), flags=re.MULTILINE | re.DOTALL)


def links(path):
    """Each file that a page links to, with the anchor."""
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(path)):
        yield (path.parent / file).resolve() if file else path, anchor


def anchors(path):
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("path", PAGES, ids=named)
def test_links_lead_somewhere(path):
    broken = [
        (target, anchor)
        for target, anchor in links(path)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_a_guide_says_where_its_packages_come_from():
    guides = [it for it in EXAMPLES.parent.iterdir() if "_tools import" in it.read_text()]
    assert guides
    assert [path.name for path in guides if EXAMPLES not in dict(links(path))] == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES) - {README} - {target for target, _ in links(README)} == set()

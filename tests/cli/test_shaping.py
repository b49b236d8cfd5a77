"""The commands show what tools cost, and what can be chosen."""

import json
import tomllib

from openapi_parts import component, post, posting, returning
from support import INTEGER, STRING, obj, tool

PACKAGE = '[[tool.toolmint.packages]]\nsources = ["t.json"]\noutput = "shop_tools"\n'
HUGE = obj(small=STRING, **{f"key{n}": STRING | {"description": "Word. " * 60} for n in range(100)})


def test_each_large_tool_is_named_until_it_is_shaped(cli, write):
    write("t.json", [tool("small"), *(tool(f"big{n}", HUGE) for n in range(5))])
    for command in (["init", "t.json", "--out", "shop_tools"], ["generate", "--strict"]):
        ran = cli(*command)
        assert ran.exit_code == 0 and "`arguments`" in ran.stderr and "small" not in ran.stderr
        assert all(f"tool big{n}: it takes about 10," in ran.stderr for n in range(5))
    write(
        "pyproject.toml", PACKAGE + '[tool.toolmint.packages.tools."big*"]\narguments = ["small"]'
    )
    assert cli("generate").stderr == ""


def test_a_path_that_leads_nowhere_fails_a_cached_run_too(cli, write):
    write("t.json", [tool("act", obj(limit=INTEGER)), tool("other", obj(limt=INTEGER))])
    table = '[tool.toolmint.packages.tools."*"]\ndrop = ["limt"]\n'
    write("pyproject.toml", PACKAGE + table)
    assert cli("generate").exit_code == 0
    write("t.json", [tool("act", obj(limit=INTEGER))])
    for ran in (cli("generate"), cli("list")):
        assert ran.exit_code == 2 and 'Did you mean "limit"?' in ran.stderr


def test_init_flattens_a_description_and_can_be_run_again(cli, write, project):
    write("api.json", post(**posting(obj(amount=INTEGER))))
    write("list.json", [tool()])
    for name in ("api", "list", "api"):
        assert cli("init", f"{name}.json", "--out", f"{name}_tools").exit_code == 0
    packages = tomllib.loads((project / "pyproject.toml").read_text())["tool"]["toolmint"][
        "packages"
    ]
    assert [each.get("flatten") for each in packages] == [True, None]


def test_list_and_show_take_filters(cli, write):
    write("t.json", [tool("get_a"), tool("get_b"), tool("broken", {"type": "thing"})])
    write("pyproject.toml", PACKAGE)
    for sources in (["t.json"], []):
        ran = cli("list", *sources, "--include", "get_*", "--exclude", "*b", "--json")
        assert [each["name"] for each in json.loads(ran.stdout)] == ["get_a"]
        assert (
            json.loads(cli("show", "get_b", *sources, "--exclude", "broken").stdout)["name"]
            == "get_b"
        )
        assert cli("list", *sources, "--include", "none").exit_code == 2


def test_show_lists_the_paths_also_of_what_is_dropped(cli, write):
    node = obj(id=STRING, **{f"link{n}": component("Node") for n in range(9)})
    source = returning({"act": obj(data={"type": "array", "items": component("Node")})}, Node=node)
    source["paths"]["/act"]["get"] |= posting(obj(to=obj(city=STRING), expand=STRING))
    write("t.json", source)
    write("pyproject.toml", PACKAGE + 'flatten = true\ntools.act.drop = ["expand"]')
    ran = cli("show", "act")
    assert list(json.loads(ran.stdout)["parameters"]["properties"]) == ["to"]
    assert (
        "drop:\n  expand, to, to.city\nPaths for result:\n  data, data.id, data.link0,"
        in ran.stderr
    )
    assert "data.link0.link1.*" in ran.stderr
    assert "data.link0.link1.id" in cli("show", "act", "--under", "data.link0.link1").stderr

"""Give each tool the settings of the tables that name it, and check that every path is used."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches

from toolmint._catalog.selection import names_tool
from toolmint._problems import Report
from toolmint._project.options import PackageOptions
from toolmint._text import brief
from toolmint._tools.shape import Misses, Shape

_PATH_SETTINGS = ("arguments", "drop", "result")


def shape_of(tool: str, options: PackageOptions) -> Shape:
    """Lists add up. Of several descriptions, that under the tool's own name holds, or the last."""
    globs = sorted((glob for glob in options.tools if names_tool(glob, tool)), key=tool.__eq__)
    tables = [options.tools[glob] for glob in globs]

    def paths(setting: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(path for table in tables for path in table.get(setting, ())))

    return Shape(
        flatten=options.flatten,
        arguments=paths("arguments") if any("arguments" in table for table in tables) else None,
        drop=paths("drop"),
        description=next((it["description"] for it in tables[::-1] if "description" in it), None),
        result=paths("result"),
    )


def check_paths(options: PackageOptions, misses: Mapping[str, Misses], report: Report) -> None:
    """`misses` has every tool of the package, by its source name."""
    if report.failed:  # Some tools are missing.
        return
    report = report.at(options.origin)
    for glob, table in options.tools.items():
        named = [each for tool, each in misses.items() if names_tool(glob, tool)]
        for setting in _PATH_SETTINGS:
            for path in table.get(setting, ()):
                if named and all(path in each.get(setting, ()) for each in named):
                    nearest = (each[setting][path] for each in named)
                    _refuse(glob, setting, path, nearest, report)


def _refuse(glob: str, setting: str, path: str, nearest: Iterable[str], report: Report) -> None:
    what = "no such field in its result" if setting == "result" else "no such argument"
    message = f"tools.{brief(glob)} has {brief(path, 200)} in {setting}, but there is {what}"
    close = get_close_matches(path, sorted({*nearest} - {""}), 1, cutoff=0)
    hint = f"Did you mean {brief(close[0], 200)}? " if close else ""
    report.add("bad-config", message, f"{hint}`toolmint show TOOL` lists a tool's paths.")

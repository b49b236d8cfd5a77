"""Find what goes wrong when one model is given several of a project's packages.

Nothing says that it is, so these findings are only notices.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from toolmint._catalog.tools import Tool
from toolmint._problems import Problem, Report
from toolmint._text import brief
from toolmint._views.providers import Provider
from toolmint._views.providers.rules import RULES

from .lint import is_ignored


@dataclass(frozen=True)
class Package:
    name: str
    tools: Mapping[str, Tool]
    """By the name that a model sees."""
    providers: Sequence[Provider]
    ignored: Sequence[str]

    def ignores(self, code: str, tool: str | None = None) -> bool:
        return is_ignored(code, tool, self.ignored)


def lint_together(packages: Sequence[Package], config_file: str) -> list[Problem]:
    """A package that ignores a rule is left out of it."""
    report = Report(config_file)
    _count(packages, report)
    _compare_names(packages, report)
    return [replace(problem, severity="notice") for problem in report.distinct()]


def _count(packages: Sequence[Package], report: Report) -> None:
    counted = [each for each in packages if not each.ignores("too-many-tools")]
    for provider, limit, group in _by_provider(counted):
        if len(group) > 1 and (total := sum(len(each.tools) for each in group)) > limit:
            shares = ", ".join(f"{len(each.tools)} in {each.name}" for each in group)
            message = f"{provider}: {total} tools together ({shares}), but a request takes {limit}"
            remedy = "Give a model only some of the packages, or use include or exclude."
            report.add("too-many-tools", message, remedy)


def _by_provider(packages: Sequence[Package]) -> Iterator[tuple[str, int, list[Package]]]:
    """Strict and other tools go into the same request."""
    for provider, rules in RULES.items():
        if rules.max_tools and not provider.endswith("-strict"):
            views = {provider, f"{provider}-strict"}
            yield provider, rules.max_tools, [p for p in packages if views & {*p.providers}]


def _compare_names(packages: Sequence[Package], report: Report) -> None:
    owners = defaultdict(list)
    for package in packages:
        for name, tool in package.tools.items():
            if not package.ignores("name-collision", tool.source_name):
                owners[name].append(package)
    for name, group in owners.items():
        if len(group) > 1:
            tool, names = group[-1].tools[name], " and ".join(each.name for each in group)
            message = f"{names} each show a model the name {brief(name)}"
            remedy = "If one model gets them together, set a prefix or use renames."
            report.at(tool.file, tool.source_name).add("name-collision", message, remedy)

"""Find what a provider will refuse or lose, and what makes a tool hard for a model to use."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from toolmint._json import pointer
from toolmint._problems import Problem, Report
from toolmint._schema.graph import EVERYWHERE, reachable
from toolmint._schema.keywords import COMBINATORS, IN_PLACE
from toolmint._schema.queries import declared_keys
from toolmint._schema.validators import Validators
from toolmint._text import brief, listing
from toolmint._tools.loading import Tool
from toolmint._tools.shape import BYTES_PER_TOKEN
from toolmint._views.providers import Provider
from toolmint._views.providers.notes import Loss
from toolmint._views.providers.rules import RULES, Subset
from toolmint._views.providers.views import build_view

LARGE_TOKENS = 5000


_REMEDIES = {
    "too-deep": "Flatten it with a patch, or do without strict mode.",
    "too-many-enum-values": "Shorten the list with a patch, or do without strict mode.",
    "too-many-properties": "Choose its `arguments`, `drop` some, or exclude the tool.",
    "array-without-items": "Say what it holds, with a patch.",
    "bad-default": "Correct or remove it with a patch.",
    "closed-object": "Declare the keys that matter, with a patch.",
    "large-schema": "Choose its `arguments`, `drop` some, or exclude the tool.",
    "long-description": "Give it a shorter `description`, unless your model takes it.",
    "no-description": "Give it a `description`.",
    "undeclared-required": "Declare it or stop requiring it, with a patch.",
}


def lint(tools: Sequence[Tool], providers: Sequence[Provider], report: Report) -> None:
    for provider in providers:
        if len(tools) > (RULES[provider].max_tools or len(tools)):
            message = (
                f"{provider}: {len(tools)} tools, but a request takes {RULES[provider].max_tools}"
            )
            remedy = "Use include or exclude, or bind only some of them at a time."
            report.at(tools[0].file).add("too-many-tools", message, remedy)
    for tool in tools:
        validators = Validators(tool.for_callers.schema)
        found = list(_hard_to_use(tool, validators))
        for provider in providers:
            found += [
                each._replace(message=f"{provider}: {each.message}")
                for each in _lost(tool, provider)
            ]
        for code, node, message in found:
            own = Report(tool.file, tool.source_name)
            own.add(code, message, _REMEDIES.get(code, ""))
            place = validators.pointers.get(id(node))
            place = "" if place is None else pointer(tool.input_path) + place
            report.problems.append(replace(own.problems[0], pointer=place))


def is_ignored(code: str, tool: str | None, entries: Sequence[str]) -> bool:
    """An entry is `CODE`, or `TOOL:CODE`. Either part may be a glob."""
    parts = (entry.rpartition(":") for entry in entries)
    return any(
        fnmatchcase(code, codes) and fnmatchcase(tool or "", tools or "*")
        for tools, _, codes in parts
    )


def _hard_to_use(tool: Tool, validators: Validators) -> Iterator[Loss]:
    root = tool.for_callers.schema
    if not tool.has_own_description:
        yield Loss("no-description", {}, "the tool has no description")
    if (tokens := tool.shown_bytes // BYTES_PER_TOKEN) > LARGE_TOKENS:
        yield Loss("large-schema", root, f"it takes about {tokens:,} tokens in every request")
    nodes = reachable(root, [root], EVERYWHERE)
    known = set(declared_keys(nodes))
    parts = {id(part) for node in nodes for part in reachable(root, [node], IN_PLACE)[1:]}
    for node in nodes:
        if "array" in node.get("type", ()) and not any(
            part.keys() & {"items", "prefixItems", "contains"}
            for part in reachable(root, [node], COMBINATORS)
        ):
            yield Loss("array-without-items", node, "an array does not say what it holds")
        if "default" in node and not validators.accepts(node, node["default"]):
            yield Loss(
                "bad-default", node, f"the field refuses its default {brief(node['default'])}"
            )
        # A branch may require a key that its parent declares.
        is_whole = id(node) not in parts or node is root
        if "required" in node and (is_whole or not known.issuperset(node["required"])):
            declared = declared_keys(reachable(root, [node], IN_PLACE))
            if missing := [key for key in node["required"] if key not in declared]:
                yield Loss(
                    "undeclared-required", node, f"{listing(missing)}: required, but not declared"
                )


def _lost(tool: Tool, provider: Provider) -> list[Loss]:
    view = build_view(tool.for_callers.schema, tool.shown, provider, for_sdk=False)
    subset = RULES[provider].subset
    over = _over_limits(view.schema, subset) if subset else ()
    return [
        *view.losses,
        *(Loss("too-many-properties", tool.for_callers.schema, each) for each in over),
        *_too_long(tool.description, RULES[provider].max_description),
    ]


def _too_long(description: str, limit: int | None) -> Iterator[Loss]:
    if limit is not None and (length := len(description)) > limit:
        message = f"the description has {length:,} characters, and some models take only {limit:,}"
        yield Loss("long-description", {}, message)


def _over_limits(view: dict[str, Any], subset: Subset) -> Iterator[str]:
    nodes = reachable(view, [view], EVERYWHERE)
    names = [name for node in nodes for name in node.get("properties", ())]
    values = [v if isinstance(v, str) else json.dumps(v) for n in nodes for v in n.get("enum", ())]
    for what, count, limit in (
        ("properties", len(names), subset.max_properties),
        ("characters of names and values", sum(map(len, names + values)), subset.max_characters),
    ):
        if limit is not None and count > limit:
            yield f"{count:,} {what}, but the limit is {limit:,}"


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
    """Find what goes wrong when one model is given several of a project's packages.

    Nothing says that it is, so these findings are only notices. A package that ignores a rule is
    left out of it.
    """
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

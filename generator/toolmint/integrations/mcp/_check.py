"""Compare a server's live tools with those that a package was generated from.

Few sessions need it, and its imports are slow, so it is imported late.
"""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from toolmint._diff.changes import Change, compare, judged
from toolmint._diff.contracts import Contract, contracts_in
from toolmint._problems import Report
from toolmint._text import visible
from toolmint._tools.normalising.normalise import Enforced
from toolmint._tools.shape import Shape
from toolmint.runtime import Schema, ToolDefinition, ToolIndex
from toolmint.runtime._internal import choice_of, has_strict_integers

from ._errors import ToolsChanged

logger = logging.getLogger("toolmint")

_READ_ONLY, _IDEMPOTENT = "/annotations/readOnlyHint", "/annotations/idempotentHint"


def check_tools(
    index: ToolIndex, tools: list[dict[str, Any]], label: str, accepted: Collection[str]
) -> None:
    definitions = {each.source_name: each for each in map(index.definition, index.modules)}
    wanted = [tool for tool in tools if tool["name"] in definitions]
    shapes = {name: _shape(each) for name, each in definitions.items()}
    live = contracts_in([wanted], None, Path.cwd(), Report(label), shapes)
    generated = {name: _contract(each, live.get(name)) for name, each in definitions.items()}
    changes = [
        _judged_live(change, generated, live, accepted)
        for change in compare(generated, live, label, accepted)
    ]
    for change in changes:
        if change.severity == "warning":
            logger.warning("%s", visible(str(change)))
    if breaking := [change for change in changes if change.severity == "error"]:
        heading = f"the tools of the MCP server {label} no longer fit the generated ones:"
        raise ToolsChanged("\n".join([heading, *(visible(str(c)) for c in breaking)]), breaking)


def _shape(definition: ToolDefinition[Any, Any]) -> Shape:
    """What the package has left out or replaced is no part of what it relies on."""
    only, without = choice_of(definition.input_schema)
    text = definition.description if definition.replaces_description else None
    return Shape(arguments=only, drop=without, description=text)


def _judged_live(
    change: Change,
    old: Mapping[str, Contract],
    new: Mapping[str, Contract],
    accepted: Collection[str],
) -> Change:
    """A lost hint is harmless once a package is generated again. This one still trusts it."""
    if change.code != "hint-changed" or change.tool is None:
        return change
    if change.pointer not in _promises(old[change.tool]) - _promises(new[change.tool]):
        return change
    message = f"{change.message}; approvals and retries still rely on the old hint"
    return judged(replace(change, severity="error", category="calls", message=message), accepted)


def _promises(contract: Contract) -> set[str]:
    """The pointers of the hints that hold. A read-only tool is idempotent too."""
    if contract.annotations.get("readOnlyHint") is True:
        return {_READ_ONLY, _IDEMPOTENT}
    return {_IDEMPOTENT} if contract.annotations.get("idempotentHint") is True else set()


def _contract(definition: ToolDefinition[Any, Any], live: Contract | None) -> Contract:
    promised = None if definition.inferred_result else definition.output_schema
    contract = Contract(
        description=definition.description,
        annotations=definition.annotations,
        input=_enforced(definition.input_schema),
        output=_enforced(promised) if promised else None,
    )
    if live is None:
        return contract
    # The generator adds paragraphs to a description, and keeps no record of its warnings.
    is_kept = f"{definition.description}\n\n".startswith(f"{live.description}\n\n")
    return replace(
        contract,
        description=live.description if is_kept or not live.description else contract.description,
        problems=tuple(problem for problem in live.problems if problem.severity != "error"),
    )


def _enforced(schema: Schema) -> Enforced:
    return Enforced(schema.to_dict(), strict_integers=has_strict_integers(schema))

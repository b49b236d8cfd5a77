"""Count the tools that reach each provider whole and within its rules, as views and as they are.

Usage: python benchmarks/providers.py CATALOG...
"""

import importlib
import logging
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any, get_args

from langchain_core.tools import BaseTool, StructuredTool
from toolmint.codegen import generate_package
from toolmint.integrations.langchain import Provider

from provider_payloads import broken_rules, outline, sent_schemas


class Unused:
    def execute(self, name: str, arguments: dict[str, Any], context: object) -> None:
        raise NotImplementedError


def faults(provider: str, tool: BaseTool, argument_count: int) -> set[str]:
    try:
        schema = sent_schemas(provider, [tool])[tool.name]
    except (ValueError, TypeError, LookupError, AttributeError):
        return {"the adapter raises or drops the tool"}
    is_short = len(schema.get("properties", ())) < argument_count
    return broken_rules(provider, schema) | ({"an argument is lost"} if is_short else set())


def count_faults(toolkit: Any, provider: str, totals: Counter[str]) -> None:
    for tool, plain in zip(toolkit.get_tools(provider), toolkit.definitions(provider), strict=True):
        count = len(tool.spec.json_schema()["properties"])
        source = {"type": "object", "properties": {}} | tool.spec.definition.input_schema.to_dict()
        raw = StructuredTool(name=tool.name, description=tool.description, args_schema=source)
        found = faults(provider, tool, count)
        if provider == "gemini" and not found and "parameters" in plain:
            sent = sent_schemas(provider, [tool])[tool.name]
            found |= (
                {"changed"} if set(outline(sent)) != set(outline(plain["parameters"])) else set()
            )
        if found:
            print(f"{provider}: {tool.name}: {', '.join(sorted(found))}")
        totals.update(tools=1, views=not found, raw=not faults(provider, raw, count))


def main(catalogs: list[str]) -> None:
    logging.disable(logging.WARNING)  # The Gemini adapter warns of each keyword that it drops.
    totals: dict[str, Counter[str]] = {provider: Counter() for provider in get_args(Provider)}
    with tempfile.TemporaryDirectory() as folder:
        sys.path.insert(0, folder)
        for number, catalog in enumerate(catalogs):
            generate_package(catalog).write(Path(folder, f"catalog_{number}"))
            importlib.invalidate_caches()
            toolkit = importlib.import_module(f"catalog_{number}").Toolkit(Unused())
            for provider, counts in totals.items():
                count_faults(toolkit, provider, counts)
    for provider, counts in totals.items():
        print(f"{provider}: {dict(counts)}")


if __name__ == "__main__":
    main(sys.argv[1:])

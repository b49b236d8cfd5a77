"""The catalogs to measure on: real ones where they are at hand, and seeded ones of any size."""

import json
import random
from pathlib import Path
from typing import Any

SHARED = Path(__file__).resolve().parents[2] / "shared"

_VERBS = ["get", "list", "create", "update"]
_WORDS = """
    account address amount batch branch budget card charge comment contact customer date draft event
    file folder invoice issue item label limit member message note order owner page payment project
    refund report review status task team ticket title user value version
""".split()


def real_or_made(name: str, size: int, folder: Path) -> Path:
    real = SHARED / "catalogs" / name
    return real if real.is_file() else write(folder / f"made-{size}.json", made_tools(size))


def write(path: Path, tools: list[dict[str, Any]]) -> Path:
    path.write_text(json.dumps({"tools": tools}, indent=1))
    return path


def made_tools(count: int) -> list[dict[str, Any]]:
    """Tools with two to nine arguments, some of them nested."""
    rng = random.Random(0)

    def sentence() -> str:
        return " ".join(rng.choices(_WORDS, k=rng.randint(3, 24))).capitalize() + "."

    def record(depth: int) -> dict[str, Any]:
        keys = [
            rng.choice(_WORDS) + rng.choice(["", "", "Id", "Name"])
            for _ in range(rng.randint(2, 9))
        ]
        fields = {key: value(depth) | {"description": sentence()} for key in keys}
        return {"type": "object", "properties": fields, "required": list(fields)[:2]}

    def value(depth: int) -> dict[str, Any]:
        kinds: list[dict[str, Any]] = [
            *[{"type": "string"}] * 4,
            {"type": "boolean"},
            {"type": "integer", "minimum": 1, "maximum": rng.choice([10, 100, 1000])},
            {
                "type": "string",
                "enum": _WORDS[(start := rng.randrange(36)) : start + rng.randint(2, 5)],
            },
            {"type": "array", "items": {"type": "string"}},
        ]
        return record(depth - 1) if depth and rng.random() < 0.06 else rng.choice(kinds)

    return [
        {
            "name": f"{rng.choice(_VERBS)}_{rng.choice(_WORDS)}_{number}",
            "description": sentence(),
            "inputSchema": record(2),
        }
        for number in range(count)
    ]

"""Count the generated fields that are typed only as `Any`.

Usage: python benchmarks/typed_fields.py CATALOG...
"""

import ast
import sys
from collections.abc import Iterator

from toolmint.codegen import generate_package

UNTYPED = {"Any", "Nullable[Any]"}


def field_types(code: str) -> Iterator[str]:
    classes = (node for node in ast.parse(code).body if isinstance(node, ast.ClassDef))
    for statement in (each for model in classes for each in model.body):
        match statement:
            case ast.AnnAssign(annotation=ast.Subscript(ast.Name("Annotated"), ast.Tuple(parts))):
                yield ast.unparse(parts[0])
            case ast.AnnAssign(annotation=annotation):
                yield ast.unparse(annotation)


def main(catalogs: list[str]) -> None:
    modules = [
        code
        for catalog in catalogs
        for name, code in generate_package(catalog).files.items()
        if name not in ("__init__.py", "py.typed")
    ]
    types = [each for code in modules for each in field_types(code)]
    untyped = sum(each in UNTYPED for each in types)
    print(f"{len(catalogs)} catalogs, {len(modules):,} tools, {len(types):,} fields")
    print(f"{untyped:,} untyped ({untyped / len(types):.2%})")


if __name__ == "__main__":
    main(sys.argv[1:])

"""What the import contracts cannot say."""

import ast
from graphlib import TopologicalSorter

import grimp

from support import ROOT


def test_no_modules_import_each_other_in_a_circle():
    """They compare siblings, and so miss a circle through an `__init__.py`."""
    graph = grimp.build_graph("toolmint", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports) > 100


# They read what their libraries do not promise, and have tests for that.
READ_OTHERS = {"_compat.py", "_steps.py"}
OF_LIBRARIES = {"_asdict", "_replace", "_get_running_loop", "_parser", "_run"}


def test_a_private_name_is_used_only_where_it_is_defined():
    paths, trespasses = [*(ROOT / "generator").rglob("*.py")], []
    modules = {path.stem for path in paths}
    for path in paths:
        nodes = [*ast.walk(ast.parse(path.read_text()))]
        attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
        stored = (n for n in nodes if isinstance(getattr(n, "ctx", None), ast.Store))
        defined = {getattr(node, "attr", None) or getattr(node, "id", None) for node in stored}
        defined |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
        defined |= {node.name for node in nodes if isinstance(node, ast.AsyncFunctionDef)}
        used = {node.attr for node in attributes if getattr(node.value, "id", None) != "self"}
        used |= {n.name for n in nodes if isinstance(n, ast.alias)}
        private = {name for name in used if name.startswith("_") and not name.endswith("__")}
        if path.name not in READ_OTHERS:
            trespasses += [(path.name, name) for name in private - defined - modules - OF_LIBRARIES]
    assert not trespasses, str(trespasses)

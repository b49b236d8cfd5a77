"""A package is the same however many processes made it."""

import pytest
from toolmint.codegen import GenerationError, generate_package
from toolmint.codegen import _workers as workers

from support import obj, tool

TOOLS = [tool(f"t{n}", obj(v={"type": "int", "maximum": n})) for n in range(7)]


@pytest.fixture
def shared(project, monkeypatch):
    started, start = [], workers._in_a_process
    monkeypatch.setattr(workers, "_in_a_process", lambda work: started.append(1) or start(work))
    monkeypatch.setattr(workers.os, "cpu_count", lambda: 3)

    def shared(tools):
        monkeypatch.setattr(workers, "_TOOLS_WORTH_A_PROCESS", 2)
        try:
            return generate_package([tools])
        finally:
            assert len(started) == 2

    return shared


def test_files_and_warnings_are_the_same(shared, write):
    write("black.py", "raise SystemExit(1)")  # The working folder is not on a worker's path.
    alone = generate_package([TOOLS])
    assert len(alone.problems) == len(TOOLS)
    assert shared(TOOLS) == alone


def test_an_error_in_another_process_is_reported(shared):
    with pytest.raises(GenerationError, match=r'tool t1: .* "thing" is not a type'):
        shared([TOOLS[0], tool("t1", obj(v={"type": "thing"})), *TOOLS[2:]])

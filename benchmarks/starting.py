"""What a program pays to start using tools, each time in a new process with compiled bytecode."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from catalogs import made_tools, real_or_made, write
from generating import cold, models_only
from measure import Row, interleaved, run_python

# LangChain is imported and used once before the clock starts.
_WARM_LANGCHAIN = """
from langchain_core.tools import StructuredTool, tool
from langchain_openai import ChatOpenAI
model = ChatOpenAI(model="gpt-4o", api_key="unused", base_url="http://127.0.0.1:9")
model.bind_tools([tool("warm", description="Warm.")(lambda text: text)])
"""
_OURS = """
from out import Toolkit
class Session:
    def execute(self, name, arguments, context): return ""
model.bind_tools(Toolkit(Session()).get_tools({provider!r}))
"""
_STOCK = """
import models
classes = [each for name, each in vars(models).items() if name.endswith("Input")]
model.bind_tools(
    [StructuredTool(name=c.__name__, description="Do.", args_schema=c, func=print) for c in classes]
)
"""
IMPORT = "from langchain_core.tools import StructuredTool"
_USE_ONE = """
from out import Toolkit
class Session:
    def execute(self, name, arguments, context): return "ran"
assert Toolkit(Session()).probe.invoke({"text": "a"}) == "ran"
"""


def timer(folder: Path, before: str, timed: str) -> Callable[[], float]:
    code = f"import gc, time\n{before}\ngc.collect()\nstart = time.perf_counter()\n{timed}\n"
    command = [sys.executable, "-c", f"{code}print((time.perf_counter() - start) * 1000)"]
    return lambda: float(
        subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
    )


def rows(folder: Path) -> Iterator[Row]:
    catalog = real_or_made("github.json", 120, folder)
    cold(catalog, folder)
    models_only(catalog, folder)
    run_python("-m", "compileall", "out", "models.py", cwd=folder)
    ours = timer(folder, _WARM_LANGCHAIN, _OURS.format(provider=None))
    pairs = interleaved(9, ours, timer(folder, _WARM_LANGCHAIN, _STOCK))
    yield Row(f"Import and bind, {catalog.name}", "its models in stock tools", "ms", pairs)
    for provider in ("openai-strict", "anthropic"):
        viewed = timer(folder, _WARM_LANGCHAIN, _OURS.format(provider=provider))
        yield Row(f"The same, as `{provider}` views", "no view", "ms", interleaved(9, viewed, ours))

    schema = {"type": "object", "properties": {"text": {"type": "string"}}}
    cold(
        write(folder / "tools.json", [*made_tools(999), {"name": "probe", "inputSchema": schema}]),
        folder,
    )
    run_python("-m", "compileall", "out", cwd=folder)
    pairs = interleaved(15, timer(folder, IMPORT, _USE_ONE), timer(folder, "", IMPORT))
    yield Row("Import and use one tool of 1,000, on top", "importing `StructuredTool`", "ms", pairs)

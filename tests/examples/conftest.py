import importlib

import pytest

from support import ROOT


@pytest.fixture(scope="module")
def server():
    """The module of the support service's MCP server."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "examples")
        return importlib.import_module("support_service.server")

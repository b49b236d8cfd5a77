import pytest
from toolmint.integrations.scripts import script_tools

from script_shop import SHOP, Shop
from support import Built


@pytest.fixture(scope="session")
def package(packages):
    return Built(packages, SHOP).package


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def tool_for(package, shop):
    def tool_for(executor=None, policies=None, **limits):
        toolkit = package.Toolkit(shop, executor=executor, policies=policies or {})
        (tool,) = script_tools(toolkit, **limits)
        return tool

    return tool_for

"""Result types and shaping on Stripe's own description, which is not in this repository."""

import gzip
import json
import runpy

import pytest
from langchain_core.utils.function_calling import convert_to_openai_tool
from toolmint.codegen import generate_package
from toolmint.testing import FakeSession

from pages import settings_in_guide
from support import ROOT

DESCRIPTION = ROOT.parent / "shared" / "openapi" / "specs" / "stripe.yaml.gz"
BILLING = ROOT / "tests" / "typing" / "billing.py"
TEN = """
    GetCharges GetCustomers GetCustomersCustomer GetInvoices GetSubscriptions PostCustomers
    PostInvoices PostPaymentIntents PostRefunds PostSubscriptions
""".split()


pytestmark = pytest.mark.skipif(not DESCRIPTION.is_file(), reason="The description is not there.")


@pytest.fixture(autouse=True)
def description(project):
    (project / "stripe.yaml").write_bytes(gzip.decompress(DESCRIPTION.read_bytes()))


def test_the_guides_settings_bring_ten_tools_under_10_kb(build):
    package = settings_in_guide("stripe_tools")

    def size(**options):
        tools = build("stripe.yaml", include=package["include"], **options).toolkit.get_tools()
        assert len(tools) == 10
        return len(json.dumps([convert_to_openai_tool(each) for each in tools]).encode())

    whole, shaped = size(), size(flatten=package["flatten"], tools=package["tools"])
    print(f"Ten tools: {whole:,} and {shaped:,} bytes")
    assert whole > 80_000 and shaped < 10_000


def test_three_tools_give_one_function_its_customer(project, mypy, monkeypatch):
    generate_package("stripe.yaml", include=TEN).write("stripe_tools")
    checked = mypy("stripe_tools", BILLING, cwd=project)
    assert checked.returncode == 0, checked.stdout

    monkeypatch.syspath_prepend(project)
    billing = runpy.run_path(BILLING)
    toolkit = billing["Toolkit"]
    stripe = toolkit(FakeSession(toolkit))
    assert billing["labels"](stripe) == ["ID-1 someone@example.com 2"] * 3
    assert billing["balance"](stripe, "cus_1") <= 0

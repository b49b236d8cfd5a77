"""Result types on Stripe's own description, which is not in this repository."""

import gzip
import runpy

import pytest
from toolmint.codegen import generate_package
from toolmint.testing import FakeSession

from support import ROOT

DESCRIPTION = ROOT.parent / "shared" / "openapi" / "specs" / "stripe.yaml.gz"
BILLING = ROOT / "tests" / "typing" / "billing.py"
TEN = """
    GetCharges GetCustomers GetCustomersCustomer GetInvoices GetSubscriptions PostCustomers
    PostInvoices PostPaymentIntents PostRefunds PostSubscriptions
""".split()


@pytest.mark.skipif(not DESCRIPTION.is_file(), reason="Stripe's description is not there.")
def test_three_tools_give_one_function_its_customer(project, mypy, monkeypatch):
    (project / "stripe.yaml").write_bytes(gzip.decompress(DESCRIPTION.read_bytes()))
    generate_package("stripe.yaml", include=TEN).write("stripe_tools")
    checked = mypy("stripe_tools", BILLING, cwd=project)
    assert checked.returncode == 0, checked.stdout

    monkeypatch.syspath_prepend(project)
    billing = runpy.run_path(BILLING)
    toolkit = billing["Toolkit"]
    stripe = toolkit(FakeSession(toolkit))
    assert billing["labels"](stripe) == ["ID-1 someone@example.com 2"] * 3
    assert billing["balance"](stripe, "cus_1") <= 0

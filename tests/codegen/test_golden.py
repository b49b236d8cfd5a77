"""Committed output: it is what the generator writes today, it runs, and mypy can use it."""

import importlib
import re

import pytest

from support import ROOT, Recorder, run_module

GOLDEN = ROOT / "tests" / "golden"
MISTAKES = """\
from toolmint.runtime import CallContext, Policy, Session

from shop_tools import Handlers, Toolkit, refund_order
from shop_tools.get_order import GetOrderArgs, GetOrderResult
from shop_tools.refund_order import BankAccount, RefundOrderArgs, RefundOrderResult


class Shop(Handlers):
    async def get_order(self, args: GetOrderArgs, context: CallContext) -> GetOrderResult:
        return GetOrderResult(status="lost", lines=[])  # E: arg-type

    def refund_order(self, args: RefundOrderArgs, context: CallContext) -> str:  # E: override
        if isinstance(args.pay_to, BankAccount):
            return args.pay_to.iban
        return str(args.amount_cents + 1)  # E: operator


def look_up(args: GetOrderArgs, context: CallContext) -> RefundOrderResult:
    raise NotImplementedError(args.orderId)  # E: attr-defined


shop_session: Session
shop = Toolkit(Shop())  # E: abstract
Toolkit(object())  # E: arg-type
Toolkit(shop_session, policies={"refund_ordre": Policy()})  # E: typeddict-unknown-key
refund_order.bind(look_up)  # E: arg-type
RefundOrderArgs()  # E: call-arg
RefundOrderArgs(order_id=17)  # E: arg-type
RefundOrderArgs(order_id="A-17", amount=5)  # E: call-arg
shop.get_tools(provider="claude")  # E: arg-type
shop.refund_ordre  # E: attr-defined
shop.refund_order.call(GetOrderArgs(order_id="A-17"))  # E: arg-type
result = shop.refund_order.call(RefundOrderArgs(order_id="A-17", amount_cents=5))
result.refund_id + 1  # E: operator
"""


@pytest.mark.parametrize("folder", [ROOT, GOLDEN], ids=["examples", "golden"])
def test_committed_output_is_current(cli, monkeypatch, folder):
    monkeypatch.chdir(folder)
    result = cli("generate", "--check")
    assert result.exit_code == 0, result.output


def test_golden_output_runs_and_type_checks(monkeypatch, mypy):
    monkeypatch.syspath_prepend(GOLDEN)
    session = Recorder([{"trackingId": "T1"}])
    booking = importlib.import_module("golden_tools").Toolkit(session).warehouse_book_shipment
    address = {"street": "1 Quay", "country": "NL"}
    sent = {"from": address, "to": address, "parcels": [{"weightKg": 2, "sizeCm": [1, 2, 3.5]}]}
    (result,) = booking.call(booking.args_model.from_wire(sent))
    assert (result.tracking_id, session.calls) == ("T1", [("warehouse/book-shipment", sent)])
    checked = mypy("golden_tools", cwd=GOLDEN)
    assert checked.returncode == 0, checked.stdout


def test_mypy_finds_each_planted_mistake(mypy, write, project, monkeypatch):
    write("mistakes.py", MISTAKES)
    monkeypatch.setenv("MYPYPATH", str(ROOT / "generated"))
    said = mypy("mistakes.py", cwd=project).stdout
    found = re.findall(r"^mistakes\.py:(\d+): error: .*\[([\w-]+)\]$", said, re.MULTILINE)
    lines = enumerate(MISTAKES.splitlines(), 1)
    assert found == [(str(n), line.partition("# E: ")[2]) for n, line in lines if "# E: " in line]


def test_the_example_agent_refunds_the_order(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "generated"))
    said = run_module("examples.refund_agent", cwd=ROOT, check=True).stdout
    assert 'amountCents: expected integer, got "45.00"' in said
    assert said.endswith("the order is now refunded.\n")


def test_the_approval_example_pauses_and_resumes(monkeypatch, project, cli):
    def example(*arguments):
        return run_module("refund_approval", "state", *arguments, cwd=project, check=True).stdout

    monkeypatch.setenv("PYTHONPATH", f"{ROOT / 'generated'}:{ROOT / 'examples'}")
    assert example().startswith("May refund_order run with {'orderId': 'A-17'")
    assert example("approve") == 'tool: {"refundId":"R-A-17","amountCents":4500}\n'
    assert "approved" in cli("ledger", "--store", "state/toolmint.db").stdout

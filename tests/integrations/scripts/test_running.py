"""What a script may do, and what its model is told."""

import asyncio
import math
import multiprocessing
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from toolmint.integrations.scripts import script_tools
from toolmint.runtime import (
    Executor,
    GuardrailBlocked,
    Hook,
    NotDelivered,
    OutcomeUnknown,
    Policy,
    ToolFailed,
)

from script_shop import script
from support import eventually, on_thread

RETRY = """
for _ in range(3):
    try:
        refund(order="A")
        break
    except BaseException:
        pass
"""


def sandboxes():
    command = ["pgrep", "-P", str(os.getpid()), "-r", "R,S", "monty"]
    return [*map(int, subprocess.run(command, capture_output=True).stdout.split())]


def test_a_model_reads_what_is_printed_and_the_last_value(tool_for, shop, invoke):
    seen, executor = [], Executor(
        principal=lambda _: "user-1", hooks=[Hook(after=lambda call, _: seen.append(call.name))]
    )
    code = 'cents = get_balance()["cents"]\nprint("left", cents)\n'
    code += 'pay = refund\n[pay(order=o, cents=cents) for o in "AA"]'
    reply = invoke(tool_for(executor), script(code), on_thread())
    assert (reply.status, reply.content) == ("success", 'left 400\n[{"id":"R-A"},{"id":"R-A"}]')
    assert shop.refunds == [{"order": "A", "cents": 400}] * 2
    assert (
        [entry.tool for entry in executor.ledger(principal="user-1")]
        == seen
        == ["getBalance", "refund", "refund"]
    )
    eventually(lambda: not sandboxes())


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("refund(order=5)", "Expected `str`"),
        ('refund(order="B", cent=5)', "cent"),
        ("refund(cents=5)", "order"),
        ('get_balance()["cent"]', 'did you mean "cents"'),
        ('[r["idd"] for r in [refund(order="B")]]', 'did you mean "id"'),
        ("await get_balance()", "not awaitable"),
        ("import uuid", "You can import only"),
        ("pay_all()", "pay_all"),
        ('any([refund(order=")")] for _ in "ab")', "Use a for loop"),
        ("cast(Any, 1)", "`cast` used when not defined"),
        ('refund(order="B", cents=None)', "Leave out an optional argument"),
        ("f'{all(refund(order=o) for o in [str(1)])}'", "Use a for loop"),
        ('todo = (o for o in "BC")', "Use a for loop"),
        ('lots = [(o for o in "BC")]', "Use a for loop"),
        ('todo = ["B"]; todo.extend(o for o in "CC" if o not in todo)', "Use a for loop"),
        ('list = (o for o in "BC")', "Use a for loop"),
        ('for n, o in enumerate(o for o in "BC"): pass', "Use a for loop"),
        ('rest = iter(o for o in "BC")', "Use a for loop"),
        ('next((o for o in "BC"), None)', "Use a for loop"),
        ("x = (", "unexpected EOF"),
        ("def f(): yield 1", "It has no yield"),
    ],
)
def test_a_mistake_comes_back_with_its_line_before_any_effect(tool_for, shop, line, words):
    reply = tool_for().invoke(script(f'refund(order="A")\n{line}'))
    assert (reply.status, shop.refunds) == ("error", [])
    assert f"line 2: {line}" in reply.content and words in reply.content


@pytest.mark.parametrize(
    ("before", "call"),
    [
        ("def pay(o): return refund(order=o)", "pay(o)"),
        ("pay = lambda o: refund(order=o)", "pay(o)"),
        ("def abs(o): return refund(order=o)", "abs(o)"),
        ("pay = refund", "pay(order=o)"),
        ("", "refund (order=o)"),
        ("format = lambda o: refund(order=o)", "format(o)"),
        ("def pay(\n o\n):\n x = 1\n# Now.\n\n return refund(order=o)", "pay(o)"),
        ("ways = {1: refund}", "ways[1](order=o)"),
        ("class Till:\n def pay(self, o): return refund(order=o)\ntill = Till()", "till.pay(o)"),
        ("class Till:\n def __init__(self): self.pay = refund\nt = Till()", "t.pay(order=o)"),
    ],
)
def test_a_generator_that_python_would_leave_early_makes_no_write(tool_for, shop, before, call):
    reply = tool_for().invoke(script(f'{before}\nany({call} for o in "AB")'))
    assert (reply.status, shop.refunds) == ("error", [])
    assert "Use a for loop" in reply.content
    assert tool_for().invoke({"code": f'{before}\nlen(list({call} for o in "AB"))'}) == "2"


@pytest.mark.parametrize(
    "code",
    [
        'def late(o):\n return o\n\nany([late(o) for o in "AB"])',
        'from decimal import Decimal\nall(Decimal(n) > 0 for n in "12")',
        'items = {}\ndef pay(): refund(order="B")\nall(int(v) for k, v in items.items())',
        'next(iter(o for o in "AB"), None) == sorted((o for o in "AB"), key=len)[0]',
        'str(f"{1} for {refund(order=str(1))}")',
        'made = [refund(order="B")]\nany(refund["id"] for refund in made)',
        'def pay(o): return refund(order=o)\nany(len(o.strip()) or get_balance() for o in "A")',
        'def pay(o): return 1 if refund(order=o) else 0\nsum((pay(o) for o in "AB"), 0)',
        "any(n and (n + 1) * (n + 2) for n in [1])  # any(refund() for n in [1])",
        "if balance := get_balance(): print(balance)  # type: ignore[x]",
        "names: Optional[List[str]] = None",
        'class Cart:\n def list(self): return "AB"\n[{o: 1 for o in c} for c in Cart().list()]',
    ],
)
def test_ordinary_code_is_not_refused(tool_for, code):
    assert tool_for().invoke(script(f'{code}\nrefund(order="A")')).status == "success"


@pytest.mark.parametrize("mistake", ['get_balance()["cent"]', "def f(): yield 1"])
def test_warnings_hide_no_mistake(tool_for, shop, mistake):
    code = 'refund(order="A")\n' + "if get_balance(): pass\n" * 200 + mistake
    reply = tool_for().invoke({"code": code})
    assert ("line 202" in reply, "truthy" in reply, shop.refunds) == (True, False, [])


def test_the_subset_is_as_the_description_says(tool_for):
    tool = tool_for()
    modules = tool.description.partition("import only ")[2].partition(".")[0].replace(" and", ",")
    assert tool.invoke({"code": f"from __future__ import annotations\nimport {modules}\n1"}) == "1"
    code = 'import time\ntime.sleep(0.01)\nsum(get_balance()["cents"] for _ in "a") # refund for'
    assert tool.invoke({"code": code}) == "400"
    code = 'order: Any = "A"\nmade: RefundResult = refund(order=order)\nmade'
    assert tool.invoke({"code": code}) == '{"id":"R-A"}'


def test_what_gets_past_the_checker_still_meets_the_schema(tool_for, shop):
    for code in ("refund(order=5)  # type: ignore", "eval('refund(\"A\")')"):
        assert tool_for().invoke(script(code)).status == "error"
    assert shop.refunds == []


@pytest.mark.parametrize("arguments", [{}, {"code": 5}, {"script": "1"}])
def test_a_call_with_no_code_is_an_error_message(tool_for, invoke, arguments):
    assert '"code"' in invoke(tool_for(), script("") | {"args": arguments}).content


def test_a_script_can_catch_an_error_and_a_denial(tool_for, shop, invoke):
    code = (
        'for order in ("none", "B"):\n try: refund(order=order)\n except ToolError as e: print(e)'
    )
    policies = {"refund": Policy(confirm=lambda call: call.args["order"] == "B")}
    reply = invoke(tool_for(policies=policies), script(code))
    assert reply.content.startswith("No such order.\nrefund did not run: the call was denied.")
    assert (reply.status, shop.refunds) == ("success", [])


@pytest.mark.parametrize("show_failures", [False, True])
def test_it_cannot_catch_a_call_in_doubt(tool_for, shop, invoke, show_failures):
    shop.errors["A"] = OutcomeUnknown("Lost.")
    tool = tool_for(policies={"refund": Policy(show_failures=show_failures)})
    for _ in range(2):
        with pytest.raises(OutcomeUnknown, match=r'(?s)"Z".*"A".*may have had its effect'):
            invoke(tool, script(f'refund(order="Z"){RETRY}'), on_thread())
    assert shop.refunds == [{"order": "Z"}, {"order": "A"}]


def test_nor_an_error_that_comes_after_the_effect(tool_for, shop):
    def withhold(call, result):
        raise GuardrailBlocked("Not for you.")

    reply = tool_for(Executor(hooks=[Hook(after=withhold)])).invoke(script(RETRY))
    assert (reply.status, len(shop.refunds)) == ("error", 1)
    assert "may have had its effect" in reply.content and "R-A" not in reply.content


def test_a_failure_is_raised_unless_the_policy_shows_it(tool_for, shop):
    shop.errors["A"] = NotDelivered("Down.")
    with pytest.raises(NotDelivered):
        tool_for().invoke(script(RETRY))
    reply = tool_for(policies={"refund": Policy(show_failures=True)}).invoke(script(RETRY))
    assert "cannot be reached" in reply.content and "no writes" in reply.content


def test_a_failed_script_tells_of_every_write_whatever_it_printed(tool_for, invoke):
    assert '"A"}) gave {"id":"R-A"}' in tool_for().invoke(
        {"code": 'refund(order="A")\n[0][len("a")]'}
    )
    code = 'print("x" * 9999)\nget_balance()\n'
    code += 'for n in range(30): refund(order=str(n))\nrefund(order="none")'
    reply = invoke(tool_for(max_output_chars=300), script(code))
    assert reply.status == "error"
    assert 'line 4: refund(order="none")\n  ToolError: No such order.' in reply.content
    told = reply.content.partition("Do not make them again:\n")[2].splitlines()
    assert told == [f'- refund({{"order":"{n}"}})' for n in range(30)]


@pytest.mark.parametrize(
    ("code", "limits", "words"),
    [
        (
            "while True:\n try: pass\n except BaseException: pass",
            {"max_seconds": 0.2},
            "time limit",
        ),
        ("import time\nwhile True: time.sleep(0.1)", {"max_seconds": 0.2}, "may sleep for 0.2 s"),
        ("1 << 10**8", {}, "too large"),
        ("next(n for n in [1])", {}, "needs iter()"),
        ("x = []\nwhile True: x.append('a' * 9_999_999)", {}, "memory limit"),
        ("while True:\n try: get_balance()\n except BaseException: pass", {}, "at most 250 calls"),
        ("def f(): f()\nf()", {}, "recursion"),
        ("x: Any = 'a' * 9999\nfor _ in range(60): x = [x, x]\nx", {}, "too large"),
        ("x: Any = 1\nfor _ in range(900): x = [x]\ny: Any = x\nrefund(order=y)", {}, "nested"),
        ("open('pyproject.toml').read()", {}, "no files"),
        ("import os\nos.getenv('PATH')", {}, "no files"),
        ("import socket", {}, "no files"),
    ],
)
def test_limits(tool_for, code, limits, words):
    reply = (tool := tool_for(**limits)).invoke(script(code))
    assert reply.status == "error" and words in reply.content
    assert tool.invoke({"code": "1 + 1"}) == "2"


@pytest.mark.parametrize(
    "code", ["'a' * 99_999", "for n in range(99_999): print(n)\n[*range(9999)]"]
)
def test_output_is_cut(tool_for, code):
    assert 5000 < len(tool_for().invoke({"code": code})) <= 10_000


def test_printing_is_measured_whole_and_kept_apart_from_the_value(tool_for):
    assert "has 50,000 characters" in tool_for().invoke(
        {"code": "for _ in range(10_000): print(1234)"}
    )
    assert tool_for().invoke({"code": 'print(12, end="")\n34'}) == "12\n34"


@pytest.mark.parametrize(
    "code",
    [
        'made = refund(order="A")',
        'try:\n refund(order="A")\n int("x")\nexcept Exception:\n print("It failed.")',
    ],
)
def test_a_script_that_may_seem_to_have_done_nothing_tells_of_its_writes(tool_for, code):
    reply = tool_for().invoke(script(code))
    assert reply.status == "success" and '- refund({"order":"A"}) gave' in reply.content


def test_a_script_may_raise_a_tool_error(tool_for):
    assert "line 1" in (reply := tool_for().invoke({"code": 'raise ToolError("No way.")'}))
    assert "  ToolError: No way." in reply


def test_a_plain_mistake_gets_no_advice_to_hide_it(tool_for):
    for code in ("await get_balance()", 'refund("A")', 'get_balance()["euros"]'):
        assert "Any" not in tool_for().invoke({"code": code})


def test_a_crashed_sandbox_is_an_error_message_and_the_next_script_runs(tool_for, invoke):
    def crash(call, result):
        for pid in sandboxes():
            os.kill(pid, signal.SIGKILL)

    tool = tool_for(Executor(hooks=[Hook(after=crash)]))
    reply = invoke(tool, script('refund(order="A")\nrefund(order="B")'))
    assert reply.status == "error" and "sandbox failed" in reply.content
    assert '"A"' in reply.content and '"B"' not in reply.content
    assert invoke(tool, {"code": "1 + 1"}) == "2"


def test_scripts_that_wait_for_a_tool_hold_up_no_other(tool_for):
    """None of them can end before all have come to their call."""
    count = 2 * os.cpu_count() + 8

    async def from_tasks():
        everyone = asyncio.Barrier(count)

        async def wait(call):
            await everyone.wait()

        tool = tool_for(Executor(hooks=[Hook(before=wait)]))
        runs = (tool.ainvoke({"code": 'refund(order="A")["id"]'}) for _ in range(count))
        return await asyncio.wait_for(asyncio.gather(*runs), 120)

    assert asyncio.run(from_tasks()) == ["R-A"] * count
    barrier = threading.Barrier(count, timeout=120)
    tool = tool_for(Executor(hooks=[Hook(before=lambda call: (barrier.wait() and None) or None)]))
    with ThreadPoolExecutor(count) as pool:
        assert {*pool.map(tool.invoke, [{"code": 'refund(order="A")["id"]'}] * count)} == {"R-A"}


def test_a_cancelled_script_makes_no_more_calls_and_leaves_no_process(tool_for, shop):
    code = 'refund(order="A")\nimport time\ntime.sleep(1)\nrefund(order="B")'

    async def cancel():
        running = asyncio.create_task(tool_for().ainvoke({"code": code}))
        await asyncio.to_thread(eventually, lambda: shop.refunds)
        running.cancel()
        await asyncio.wait([running])

    asyncio.run(cancel())
    eventually(lambda: not sandboxes())
    assert shop.refunds == [{"order": "A"}]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_process_that_was_forked_after_a_script_says_so(tool_for):
    def child():
        with pytest.raises(ToolFailed, match="forked"):
            tool.invoke({"code": "1"})

    tool = tool_for()
    assert tool.invoke({"code": "1"}) == "1"
    (process := multiprocessing.get_context("fork").Process(target=child, daemon=True)).start()
    process.join(60)
    assert process.exitcode == 0


def test_what_cannot_work_is_refused_at_once(package, shop):
    toolkit = package.Toolkit(shop)
    for given, limits in [((), {}), ((toolkit, toolkit), {}), ((toolkit,), {"max_calls": 0})]:
        with pytest.raises(ValueError):
            script_tools(*given, **limits)
    with pytest.raises(ValueError, match="at most"):
        script_tools(toolkit, max_seconds=math.inf)
    assert script_tools(toolkit, max_memory_bytes=1e9)[0].invoke({"code": "1"}) == "1"
    with pytest.raises(TypeError, match="each toolkit itself"):
        script_tools(toolkit.get_tools())


def test_a_finally_that_hides_an_error_does_not_hide_the_writes(tool_for):
    code = (
        'def pay():\n try:\n  refund(order="A")\n  1 / len("")\n finally:\n  return "failed"\npay()'
    )
    assert tool_for().invoke({"code": code}).startswith("failed\nThese writes were made")

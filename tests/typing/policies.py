"""For mypy and pyright, which must refuse the marked lines and no others."""

from typing import assert_type

from toolmint.runtime import Call, Handler, Policy, Session

from library_tools import Policies, Toolkit, ToolName, lend_book
from library_tools.lend_book import LendBookArgs, LendBookResult


def is_long(call: Call[LendBookArgs]) -> bool:
    return call.typed.days > 14


def is_ours(call: Call) -> bool:
    return isinstance(call.typed, LendBookArgs) and call.typed.book_id > 0


def sound(session: Session, handler: Handler[LendBookArgs, LendBookResult]) -> None:
    Toolkit(
        session,
        default_policy=Policy(confirm=is_ours),
        policies={
            "lendBook": Policy(once_per=lambda call: assert_type(call.typed, LendBookArgs).book_id),
            "listBooks": Policy(confirm=lambda call: call.typed.limit == 100),
            "returnBook": Policy(confirm=is_ours),
        },
    )
    lend_book.bind(handler, policy=Policy(confirm=lambda call: call.typed.book_id > 1))
    apart = Policy[LendBookArgs](confirm=lambda call: call.typed.days > 14)
    policies: Policies = {"lendBook": apart}
    writes: list[ToolName] = ["lendBook", "returnBook"]
    asking = Policy(confirm=True)
    for name in writes:
        policies[name] = asking
    Toolkit(session, policies=policies)


def mistaken(session: Session) -> list[Policies]:
    Toolkit(session, policies={"lendBook": Policy(confirm=lambda c: c.typed.body > 1)})  # E: body
    Toolkit(session, default_policy=Policy(confirm=lambda c: c.typed.book_id > 1))  # E: book_id
    one: Policies = {"listBooks": Policy(confirm=lambda c: len(c.typed.subject) > 1)}  # E: None
    two: Policies = {"listBooks": Policy(confirm=is_long)}  # E: ListBooksArgs
    return [one, two]

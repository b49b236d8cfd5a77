"""`toolmint approvals`."""

from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from typing import Any

import click
from toolmint._json import json_text
from toolmint.runtime import ApprovalRequest, DeferredApproval, Executor
from toolmint.runtime._internal import drop_abandoned, drop_question, waiting_questions

from .stores import (
    by_option,
    json_option,
    json_value,
    opened,
    principal_option,
    print_table,
    store_option,
)
from .terminal import Group, print_json, say


@click.group(cls=Group)
def approvals() -> None:
    """List the calls that wait for a reviewer, and decide those of DeferredApproval.

    \b
    Example:
      toolmint approvals list --store toolmint.db
    """


@approvals.command("list")
@store_option
@principal_option
@click.option(
    "--checkpoints", metavar="URL", help="The graphs' database, if it is not the store's."
)
@json_option
def list_waiting(url: str, principal: str | None, checkpoints: str | None, as_json: bool) -> None:
    """Show the calls that wait, oldest first.

    To answer a graph's question, resume its thread with the ID as question_id. One whose thread has
    gone on without it is dropped, if LangGraph's SQLite or PostgreSQL checkpoints say so.

    \b
    Example:
      toolmint approvals list --store toolmint.db
    """
    with opened(url) as store:
        from toolmint.integrations.sql._checkpoints import checkpoints_at

        with checkpoints_at(checkpoints or url) as read:
            if read is not None:
                drop_abandoned(store, read)
            elif checkpoints:
                raise LookupError("There are no checkpoints there. Check --checkpoints.")
        waiting = Executor(store=store).pending(principal=principal)
    now = datetime.now(UTC)
    if as_json:
        print_json([_as_json(each, now) for each in waiting])
    elif waiting:
        headings = "ID, WAITS IN, AGE, TOOL, THREAD?, RUN?, PRINCIPAL?, ARGUMENTS"
        print_table(headings, [_row(each, now) for each in waiting])
    else:
        say("Nothing waits here.")


def _as_json(request: ApprovalRequest, now: datetime) -> dict[str, Any]:
    fields = {key: value for key, value in asdict(request).items() if key[0] != "_"}
    return fields | {"age_seconds": _age(request, now).total_seconds()}


def _row(request: ApprovalRequest, now: datetime) -> list[Any]:
    """The arguments are never cut: they are what gets approved."""
    run = None if request.run_id == request.thread_id else request.run_id
    place = "graph" if request.is_interrupt else "store"
    whose = [request.thread_id, run, request.principal]
    return [request.id, place, _age(request, now), request.name, *whose, json_text(request.args)]


def _age(request: ApprovalRequest, now: datetime) -> timedelta:
    return timedelta(seconds=max(round((now - request.requested_at).total_seconds()), 0))


@approvals.command()
@click.argument("request_id", metavar="ID")
@click.option("--args", "edited", metavar="JSON", help="Run the call with these arguments instead.")
@by_option
@store_option
def approve(request_id: str, edited: str | None, by: str | None, url: str) -> None:
    """Let a call run when it is next made.

    \b
    Example:
      toolmint approvals approve ID --by lead-1 --store toolmint.db
    """
    with opened(url) as store:
        edited_args = None if edited is None else json_value(edited)
        if edited is not None and not isinstance(edited_args, dict):
            raise ValueError("--args must be a JSON object.")
        DeferredApproval(store).approve(request_id, edited_args=edited_args, by=by)
    say(f"Approved {request_id}.")


@approvals.command()
@click.argument("request_id", metavar="ID")
@click.option("--reason", default="", help="Tell the model why.")
@by_option
@store_option
def deny(request_id: str, reason: str, by: str | None, url: str) -> None:
    """Refuse a call.

    \b
    Example:
      toolmint approvals deny ID --reason "Too much." --store toolmint.db
    """
    with opened(url) as store:
        DeferredApproval(store).deny(request_id, reason=reason, by=by)
    say(f"Denied {request_id}.")


@approvals.command()
@click.argument("question_id", metavar="ID")
@store_option
def dismiss(question_id: str, url: str) -> None:
    """Take a graph's question off the list, as when its thread was deleted. It decides nothing.

    \b
    Example:
      toolmint approvals dismiss ID --store toolmint.db
    """
    with opened(url) as store:
        if not (found := [each for each in waiting_questions(store) if each.id == question_id]):
            raise LookupError(f"No graph waits on a question {question_id!r}.")
        drop_question(store, found[0], question_id)
    say(f"Dismissed {question_id}.")

"""`toolmint approvals`."""

from dataclasses import asdict

import click
from toolmint._json import json_text
from toolmint.runtime import DeferredApproval

from .stores import json_option, json_value, opened, principal_option, print_table, store_option
from .terminal import Group, print_json, say

_by_option = click.option("--by", metavar="NAME", help="Who decided, for the ledger.")


@click.group(cls=Group)
def approvals() -> None:
    """List, approve and deny the calls that wait under DeferredApproval.

    \b
    Example:
      toolmint approvals list --store toolmint.db
    """


@approvals.command("list")
@store_option
@principal_option
@json_option
def list_waiting(url: str, principal: str | None, as_json: bool) -> None:
    """Show the calls that wait, oldest first.

    \b
    Example:
      toolmint approvals list --store toolmint.db
    """
    with opened(url) as store:
        waiting = DeferredApproval(store).pending(principal=principal)
    if as_json:
        print_json([{k: v for k, v in asdict(each).items() if k[0] != "_"} for each in waiting])
    elif waiting:  # The arguments are never cut: they are what gets approved.
        rows = [
            [r.id, r.requested_at, r.name, r.run_id, r.principal, json_text(r.args)]
            for r in waiting
        ]
        print_table("ID, ASKED (UTC), TOOL, RUN, PRINCIPAL?, ARGUMENTS", rows)
    else:
        say("Nothing waits here. A graph that InterruptApproval paused holds its own requests.")


@approvals.command()
@click.argument("request_id", metavar="ID")
@click.option("--args", "edited", metavar="JSON", help="Run the call with these arguments instead.")
@_by_option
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
@_by_option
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

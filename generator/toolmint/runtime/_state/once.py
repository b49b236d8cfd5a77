"""A `once_per` key belongs to one claim at a time, and outlasts it once the call has run."""

from .claims import Claim
from .store import ONCE, Record, Store


def has_used_key(claim: Claim) -> bool:
    """A result that breaks its schema is a failure, but the tool has run."""
    is_invalid = claim.state == "failed" and claim.error and claim.error[0] == "ToolResultInvalid"
    return claim.state == "done" or bool(is_invalid)


def follow(store: Store, claim_id: str, claim: Claim) -> None:
    """Bring a claim's key up to date, so that it stays right once the claim is forgotten."""

    def followed(record: Record | None) -> Record | None:
        if has_used_key(claim):
            return record if record and record["used"] else holder(claim_id, claim, used=True)
        is_own = record and (record["claim"], record["started_at"]) == (claim_id, claim.started_at)
        return None if is_own and claim.state in ("free", "failed") else record

    if claim.once is not None:
        store.update(ONCE, claim.once, followed)


def holder(claim_id: str, claim: Claim, *, used: bool) -> Record:
    return {"claim": claim_id, "started_at": claim.started_at, "used": used}

"""Say what became of the credentials that a server quoted."""

from toolmint._problems import Report
from toolmint._text import listing
from toolmint.integrations._secrets import Masked


def can_be_saved(masked: Masked, report: Report) -> bool:
    """A key or a rule with a mask in it would mean something else."""
    if masked.broken:
        message = (
            "the server quotes a credential in a key, name or rule, where it cannot be masked: "
            + listing(masked.broken, 300)
        )
        remedy = (
            "Tell the server's authors. If the value is a placeholder that only happens to be "
            "there, pull with another."
        )
        report.add("server-failed", message, remedy)
    elif masked.is_changed:
        message = "the server quotes a credential, which was replaced with ***"
        report.add("hidden-secret", message, "Tell the server's authors.")
    return not masked.broken

"""Tell from its name that an argument or a header is a credential or an idempotency key."""

import re

IDEMPOTENCY_KEY = re.compile(r"[\w-]*idempoten(cy|ce|t)[-_]?(key|token|id)", re.I | re.ASCII)

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ALONE = {"auth", "bearer", "cookie", "cookies", "jwt", "pat", "pwd"}
_KINDS_OF_KEY = (
    "access admin api app application auth client consumer encryption idempotency license master "
    "private secret service session signing subscription"
).split()
_ENDINGS = (
    *"authorization credential credentials passphrase passwd password secret token".split(),
    *(f"{kind}key" for kind in _KINDS_OF_KEY),
)


def names_a_credential(name: str) -> bool:
    """The end of a name decides: `api_key` is one, while `project_key` and `token_id` are not."""
    words = [word.lower() for word in _WORD.findall(name)]
    return bool(words) and (words[-1] in _ALONE or "".join(words).endswith(_ENDINGS))

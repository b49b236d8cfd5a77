"""`diff` never calls a change safe when a sampled call proves otherwise."""

import os
import random
from collections import Counter

import jsonschema
import pytest
from toolmint._diff.changes import compare
from toolmint._diff.contracts import contracts_in
from toolmint._problems import Report
from toolmint._schema.keywords import holds_key

from random_schemas import Schemas
from schema_mutations import mutated
from support import DRAFTS, tool

SEED = int(os.environ.get("TOOLMINT_SEED", 1))
PAIRS = int(os.environ.get("TOOLMINT_PAIRS", 250))


def changes_between(old, new, folder):
    before, after = (contracts_in([tool("act", s)], None, folder, Report()) for s in (old, new))
    problems = (*before["act"].problems, *after["act"].problems)
    is_usable = not any(p.severity == "error" or p.code == "ignored-keyword" for p in problems)
    return compare(before, after, "new.json", ()) if is_usable else None


@pytest.mark.parametrize("draft", [4, 7, 2020])
def test_safe_means_safe_and_every_example_is_real(draft, tmp_path):
    rng, verdicts = random.Random(SEED * 10_000 + draft), Counter()
    schemas = Schemas(rng, draft)
    while verdicts.total() < PAIRS:
        old = schemas.root() | {"$schema": DRAFTS[draft]}
        new = mutated(old, schemas)
        old, new = rng.choice([(old, new), (new, old)])
        if (changes := changes_between(old, new, tmp_path)) is None:
            continue
        # The judge is another validator, reading the source schemas.
        was, now = (jsonschema.validators.validator_for(s)(s).is_valid for s in (old, new))
        calls = [schemas.value(rng.choice([old, old, new]), old) for _ in range(40)]
        calls = [call for call in calls if isinstance(call, dict) and was(call)]
        if not calls:
            continue
        for example in (c.example for c in changes if c.code == "input-narrowed"):
            assert was(example) and not now(example), (old, new, example)
        codes = {change.code for change in changes}
        verdict = next((c for c in ("input-narrowed", "input-unproven") if c in codes), "safe")
        verdicts[verdict] += 1
        if verdict != "safe":
            continue
        # The one stated exception: a call that sent a new field while it was undeclared.
        added = [c.pointer.rpartition("/")[2] for c in changes if c.code == "field-added"]
        for call in calls:
            assert now(call) or any(holds_key(call, key) for key in added), (old, new, call)
    # Calling everything breaking, or proving nothing, must not pass.
    assert verdicts["safe"] > PAIRS / 3
    assert verdicts["input-narrowed"] > max(PAIRS / 10, 2 * verdicts["input-unproven"])

"""Strings for a pattern. This fails if Python changes its private parser of patterns."""

import re

import pytest
from toolmint._diff.samples import matching


@pytest.mark.parametrize("pattern", [r"^a.[^b][c-f\d]\w+?(x|yz){2}$", r"^[^\W]\s$"])
def test_the_first_guess_matches(pattern):
    assert re.search(pattern, next(matching(pattern)))

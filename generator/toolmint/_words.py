"""Split a name into its words, the same way on every Python version."""

import re
import unicodedata

# Newer Pythons know more letters. This table is the one that never changes.
UNICODE_3_2 = unicodedata.ucd_3_2_0
_WORD_CATEGORIES = {"Lu", "Ll", "Lt", "Lm", "Lo", "Nd", "Mn", "Mc"}
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z](?!s(?![a-z]))[a-z])")
_MAX_LENGTH = 80


def words(text: str) -> list[str]:
    if text.isascii():
        spaced = re.sub(r"[^A-Za-z0-9]", " ", text)
    else:
        known = "".join(c if UNICODE_3_2.category(c) in _WORD_CATEGORIES else " " for c in text)
        normal = unicodedata.normalize("NFKC", known)
        spaced = "".join(c if c != "_" and f"a{c}".isidentifier() else " " for c in normal)
    return _WORD_START.sub(" ", spaced[:_MAX_LENGTH]).split()

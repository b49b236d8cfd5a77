"""Read the examples out of Markdown pages."""

import re
import tomllib
from pathlib import Path


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def commands(console):
    """Each command of a `console` block, with the output that is shown for it."""
    return re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", console, re.MULTILINE)


def fits(shown, actual):
    """`...` stands for any text, and a line of just that for any lines."""
    parts = re.split(r"^ *\.\.\.\n|\.\.\.", shown, flags=re.MULTILINE)
    return bool(re.fullmatch(".*".join(map(re.escape, parts)), actual, re.DOTALL))


def settings_in_guide(output):
    """The package of this name, in the examples of the guide to shaping that need a real API."""
    text = (Path(__file__).parents[2] / "docs" / "guides" / "shaping.md").read_text()
    tables = (tomllib.loads(each)["tool"]["toolmint"] for each in blocks(text, "ini"))
    return next(it for table in tables for it in table["packages"] if it["output"] == output)

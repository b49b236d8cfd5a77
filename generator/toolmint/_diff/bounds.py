"""Prove that a case keeps within one keyword that holds no subschema."""

from fractions import Fraction
from typing import Any

from .cases import Case


def keeps_within(case: Case, keyword: str, rule: Any) -> bool:
    if rule in case.rules(keyword):
        return True
    match keyword:
        case "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum":
            sign = 1 if keyword.lower().endswith("maximum") else -1
            return case.bound(sign) <= (sign * rule, not keyword.startswith("exclusive"))
        case "multipleOf":
            steps = case.rules(keyword) + ([1] if case.kind == "integer" else [])
            return any(Fraction(str(step)) % Fraction(str(rule)) == 0 for step in steps)
        case "uniqueItems":
            return not rule or case.sizes("Items")[1] <= 1
        case "pattern":
            return False
        case "minProperties" if len(case.required) >= rule:
            return True
    least, most = case.sizes(keyword[3:])
    return bool(least >= rule if keyword.startswith("min") else most <= rule)

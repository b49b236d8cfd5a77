"""Seeded schemas of every draft, and values that often come close to fitting them."""

import json
import os

from support import obj

SEED = int(os.environ.get("TOOLMINT_SEED", "0"))
TOOLS = int(os.environ.get("TOOLMINT_TOOLS", "40"))

HOSTILE = [
    '"""\nraise SystemExit\n"""',
    "'''\\",
    '\\"""; import os #\\N{',
    "a\x00\r\x0c\x1b\u202e\u2028 {{ 7 * 7 }} {% raw %}\n\n\n\nb",
    "\n# mypy: ignore-errors\n# fmt: off",
    '\x00T0\x00"',
]
DOUBLINGS = {
    "properties": lambda next_: obj(left=next_, right=next_),
    "allOf": lambda next_: {"allOf": [next_, next_]},
    "anyOf": lambda next_: {"anyOf": [next_, next_ | {"minProperties": 0}]},
    "containers": lambda next_: {
        "type": ["array", "object"],
        "items": next_,
        "additionalProperties": next_,
    },
    "tuples": lambda next_: {
        "type": "array",
        "prefixItems": [next_, next_],
        "items": False,
        "minItems": 2,
    },
    "unions": lambda next_: {"anyOf": [obj(left=next_), obj(left=next_, right=next_)]},
    "unevaluated": lambda next_: {"allOf": [next_, next_], "unevaluatedProperties": False},
}
KEYS = ["a", "b", "kind", "fooBar", "foo_bar", "from", "title"]
SCALARS = [None, True, False, 0, 1, 2, 2.0, 2.5, -1, 2**53 + 1, "", "a", "b", "ab", "abc", "1"]
TYPES = ["string", "integer", "number", "boolean", "null", "array", "object"]
DEFINITIONS = ["first", "second", "third"]


class Schemas:
    def __init__(self, rng, draft):
        self.rng = rng
        self.draft = draft
        self.container = "$defs" if draft >= 2019 else "definitions"

    def root(self):
        root = self.object(3, DEFINITIONS)
        if self.rng.random() < 0.3:
            keyword = self.rng.choice(["oneOf", "anyOf", "allOf"])
            root[keyword] = [self.object(2, DEFINITIONS) for _ in range(2)]
            root.pop("additionalProperties", None)
        # In place, a definition refers only to later ones; inside a value, to any.
        root[self.container] = {
            name: self.schema(2, DEFINITIONS[index + 1 :]) for index, name in enumerate(DEFINITIONS)
        }
        return root | {"type": "object"}

    def schema(self, depth, in_place):
        makers = [self.scalar] * 3 + [self.fixed, self.reference]
        if depth > 0:
            makers += [self.object] * 3 + [self.array] * 2 + [self.combined] * 3 + [self.tagged]
        schema = self.rng.choice(makers)(depth, in_place)
        if self.rng.random() < 0.15:
            schema["default"] = self.value(schema, {}, 2)
        return schema

    def inner(self, depth):
        if self.draft > 4 and self.rng.random() < 0.05:
            return self.rng.random() < 0.5
        return self.schema(depth - 1, [*DEFINITIONS, None])

    def reference(self, depth, in_place):
        if not in_place:
            return {}
        name = self.rng.choice(in_place)
        beside = self.scalar(0, []) if self.rng.random() < 0.2 else {}
        return {"$ref": f"#/{self.container}/{name}" if name else "#", **beside}

    def scalar(self, depth, in_place):
        kinds = self.rng.sample(TYPES, self.rng.choice([1, 1, 1, 2, 3]))
        rules = {"minimum": 0.5, "maximum": 2, "multipleOf": 2, "minLength": 1, "maxLength": 2}
        rules |= {"pattern": "^a"} | ({"exclusiveMinimum": 1} if self.draft > 4 else {})
        schema = {"type": kinds[0] if len(kinds) == 1 else kinds, **self.some(rules, 0.12)}
        if self.draft == 4 and "maximum" in schema:
            schema["exclusiveMaximum"] = self.rng.random() < 0.5
        return schema

    def fixed(self, depth, in_place):
        values = self.rng.sample([None, True, False, 0, 1, 2.5, "a", "b", [1], {"a": 1}], 3)
        return self.rng.choice([{"enum": values}, {"const": values[0]}])

    def object(self, depth, in_place):
        keys = self.rng.sample(KEYS, self.rng.randint(0, 3))
        schema = {"properties": {key: self.inner(depth) for key in keys}}
        schema |= self.some({"type": "object"}, 0.85)
        schema |= self.some({"required": [*keys[:1]] or ["a"], "additionalProperties": False}, 0.3)
        rare = {
            "additionalProperties": lambda: self.inner(depth),
            "patternProperties": lambda: {"^f": self.inner(depth)},
            "propertyNames": lambda: {"maxLength": 4},
            "minProperties": lambda: 1,
            "unevaluatedProperties": lambda: False,
        }
        depends = lambda: {"b": self.object(depth - 1, []) if depth > 0 else {}}  # noqa: E731
        if self.draft >= 2019:
            rare |= {"dependentRequired": lambda: {"a": ["b"]}, "dependentSchemas": depends}
        else:
            rare["dependencies"] = lambda: {"a": ["b"]} | depends()
        if self.draft == 2019:
            # The independent validator miscounts evaluated keys in this draft.
            del rare["unevaluatedProperties"]
        return schema | {name: make() for name, make in self.some(rare, 0.08).items()}

    def array(self, depth, in_place):
        schema = self.some({"type": "array"}, 0.85)
        schema |= self.some({"minItems": 2, "maxItems": 2, "uniqueItems": True}, 0.25)
        leading, rest = ("prefixItems", "items")
        if self.draft < 2020:
            leading, rest = ("items", "additionalItems")
        if self.rng.random() < 0.4:
            schema[leading] = [self.inner(depth), self.inner(depth)]
            schema |= self.some({rest: self.rng.choice([False, self.inner(depth)])}, 0.6)
        else:
            schema |= self.some({"items": self.inner(depth)}, 0.8)
        rare = {"contains": self.inner(depth), "maxContains": 1}
        return schema | self.some(
            rare | ({"unevaluatedItems": False} if self.draft == 2020 else {}), 0.12
        )

    def combined(self, depth, in_place):
        def part():
            return self.schema(depth - 1, in_place)

        schema = self.object(depth - 1, in_place) if self.rng.random() < 0.3 else {}
        keyword = self.rng.choice(["allOf", "anyOf", "anyOf", "oneOf", "oneOf", "not", "if"])
        if keyword == "if":
            return schema | {"if": part(), "then": part(), **self.some({"else": part()}, 0.5)}
        return schema | {keyword: part() if keyword == "not" else [part(), part()]}

    def tagged(self, depth, in_place):
        tag = self.rng.choice(["kind", "fooBar"])
        branches = []
        for value in "ab":
            branch = self.object(depth - 1, in_place) | {"type": "object", "required": [tag]}
            branch["properties"][tag] = {"enum": [value]}
            branches.append(branch)
        return {self.rng.choice(["oneOf", "anyOf"]): branches}

    def some(self, options, chance):
        return {name: value for name, value in options.items() if self.rng.random() < chance}

    def value(self, schema, root, depth=4):
        rng = self.rng
        if not isinstance(schema, dict) or depth < 0 or rng.random() < 0.04:
            return rng.choice([*SCALARS, [], {}])
        if "$ref" in schema:
            name = schema["$ref"].rpartition("/")[2]
            return self.value(root.get(self.container, {}).get(name, root), root, depth - 1)
        if "enum" in schema or "const" in schema:
            return rng.choice(schema.get("enum", [schema.get("const")]))
        parts = [part for name in ("allOf", "anyOf", "oneOf") for part in schema.get(name, ())]
        parts += [schema[name] for name in ("then", "else") if name in schema]
        kind = schema.get(
            "type", "object" if "properties" in schema else "array" if "items" in schema else None
        )
        kind = rng.choice(kind) if isinstance(kind, list) else kind
        if kind == "object":
            rules = self.some(dict.fromkeys(KEYS, True), 0.06) | self.some(
                schema.get("properties", {}), 0.6
            )
            rules |= {
                key: schema.get("properties", {}).get(key) for key in schema.get("required", ())
            }
            own = {key: self.value(rule, root, depth - 1) for key, rule in rules.items()}
            more = self.value(rng.choice(parts), root, depth) if parts else None
            return own | more if isinstance(more, dict) else own
        if parts:
            return self.value(rng.choice(parts), root, depth)
        if kind == "array":
            rules = schema.get("prefixItems", schema.get("items"))
            rules = rules if isinstance(rules, list) else [rules] * rng.randint(0, 3)
            return [self.value(rule, root, depth - 1) for rule in rules]
        python = {
            "string": [str],
            "integer": [int, float],
            "number": [int, float],
            "boolean": [bool],
        }
        fitting = [each for each in SCALARS if type(each) in python.get(kind, [type(None)])]
        return rng.choice(fitting if kind else SCALARS)


def same_json(left, right):
    """A typed `int` may hold 2 for 2.0, which is the same JSON number."""

    def canonical(value):
        def number(text):
            return int(float(text)) if float(text).is_integer() else float(text)

        return json.dumps(json.loads(json.dumps(value), parse_float=number), sort_keys=True)

    return canonical(left) == canonical(right)

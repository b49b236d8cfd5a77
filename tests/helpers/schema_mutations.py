"""Seeded edits to a schema, of the kinds that a server's next release makes."""

import copy

from toolmint._schema.keywords import subschemas

from random_schemas import DEFINITIONS, KEYS, TYPES


def nodes_in(schema):
    yield schema
    for _, child in subschemas(schema):
        if isinstance(child, dict):
            yield from nodes_in(child)


def mutated(schema, schemas):
    """A copy with one to three edits. `schemas` is the generator that made it."""
    schema = copy.deepcopy(schema)
    for _ in range(schemas.rng.choice([1, 1, 2, 3])):
        # Most definitions are never referred to, and an edit there changes nothing.
        _, *fields = nodes_in({"properties": schema.get("properties")})
        is_anywhere = schemas.rng.random() < 0.3
        node = schemas.rng.choice(list(nodes_in(schema)) if is_anywhere else [schema, *fields])
        schemas.rng.choice(_EDITS)(node, schemas, schemas.rng)
    return schema | {"type": "object"}


def _drop_keyword(node, schemas, rng):
    if names := sorted(node.keys() - {"$defs", "definitions", "$schema", "maximum"}):
        del node[rng.choice(names)]


def _set_limit(node, schemas, rng):
    counts = ["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"]
    limits = {name: rng.randint(0, 3) for name in counts}
    limits |= {name: rng.choice([-1, 0, 0.5, 1, 2]) for name in ("minimum", "maximum")}
    limits |= {"multipleOf": rng.choice([0.5, 1, 2, 4]), "pattern": rng.choice(["^a", "b$", "^.$"])}
    node.update([rng.choice([*limits.items(), ("uniqueItems", True)])])


def _retype(node, schemas, rng):
    node["type"] = rng.sample(TYPES, rng.randint(1, 3))


def _edit_list(node, schemas, rng):
    for name in ("enum", "required", "anyOf", "oneOf", "allOf", "prefixItems", "type"):
        if isinstance(members := node.get(name), list) and len(members) > 1:
            rng.choice([members.pop, members.reverse])()


def _add_branch(node, schemas, rng):
    for name in ("anyOf", "oneOf", "allOf"):
        node.get(name, []).append(schemas.schema(1, []))


def _swap_union(node, schemas, rng):
    for old, new in (("anyOf", "oneOf"), ("oneOf", "anyOf")):
        if old in node:
            node[new] = node.pop(old)
            return


def _require(node, schemas, rng):
    node["required"] = sorted({*node.get("required", ()), rng.choice(KEYS)})


def _close(node, schemas, rng):
    name = rng.choice(["additionalProperties"] * 3 + ["unevaluatedProperties"])
    node[name] = rng.choice([False, schemas.scalar(0, [])])


def _edit_field(node, schemas, rng):
    fields = node.setdefault("properties", {})
    if fields and rng.random() < 0.4:
        del fields[rng.choice(sorted(fields))]
    else:
        fields[rng.choice(KEYS)] = schemas.schema(1, DEFINITIONS)


def _graft(node, schemas, rng):
    node.update(rng.choice([schemas.combined, schemas.array, schemas.object, schemas.fixed])(1, []))


_EDITS = [
    *[_drop_keyword, _edit_list] * 3,
    *[_set_limit, _retype, _add_branch, _swap_union, _require, _close, _edit_field, _graft],
]

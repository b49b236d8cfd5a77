"""Small OpenAPI descriptions."""

from dataclasses import fields, is_dataclass


def api(paths, version="3.0.4", **more):
    return {"swagger" if version == "2.0" else "openapi": version, "paths": paths, **more}


def get(version="3.0.4", **operation):
    return api({"/t": {"get": {"operationId": "act", **operation}}}, version)


def post(version="3.0.4", **operation):
    return api({"/t": {"post": {"operationId": "act", **operation}}}, version)


def parameter(name, place="query", **more):
    return {"name": name, "in": place, "schema": {"type": "string"}, **more}


def component(name):
    return {"$ref": f"#/components/schemas/{name}"}


def as_json(schema, media_type="application/json"):
    return {"content": {media_type: {"schema": schema}}}


def posting(schema, media_type="application/json"):
    return {"requestBody": as_json(schema, media_type)}


def http_of(value):
    """A definition's `http` as an entry has it, without what is left to its default."""
    if isinstance(value, dict):
        return {key: http_of(each) for key, each in value.items()}
    if not is_dataclass(value):
        return value
    keys = {"place": "in", "kind": "as", "allow_reserved": "allowReserved"}
    return {
        keys.get(field.name, field.name): http_of(given)
        for field in fields(value)
        if (given := getattr(value, field.name)) not in (field.default, {})
    }


def ok(schema, *media_type):
    return {"200": as_json(schema, *media_type)}


def returning(results, version="3.0.4", **schemas):
    """An operation for each result, by its name, and the named schemas."""
    paths = {
        f"/{name}": {"get": {"operationId": name, "responses": ok(schema)}}
        for name, schema in results.items()
    }
    return api(paths, version, components={"schemas": schemas})

"""Holds what a stand-in was asked, and what it answered, to the vendor's OpenAPI file."""

import json
import re
from functools import cache, reduce

from jsonschema import Draft4Validator
from jsonschema.exceptions import best_match
from jsonschema.validators import extend

from tests.support.needs import shared


def assert_conforms(log, spec_name, prefix="", ignore=()):
    """Check each call's operation, query and body, and each successful answer's status and body.

    `spec_name` is "github" or "github.openapi.json". `prefix` is cut from each path. `ignore`
    holds regular expressions, searched for in "METHOD /path: problem".
    """
    assert log, "the stand-in had no calls"
    spec = _load(spec_name.removesuffix(".openapi.json"))
    problems = {
        f"{call.method} {call.path}: {problem}"
        for call, answer in log
        for problem in _problems(spec, call, answer, call.path.removeprefix(prefix))
    }
    left = sorted(p for p in problems if not any(re.search(pattern, p) for pattern in ignore))
    assert not left, "\n".join(left)


@cache
def _load(name):
    return json.loads(shared(f"specs/{name}.openapi.json").read_bytes(), object_hook=_allow_null)


def _allow_null(node):
    """`nullable` is OpenAPI's own word, which JSON Schema would pass over."""
    if node.get("nullable") is True:
        return {"if-not-null": node}
    return node


def _if_not_null(validator, schema, instance, _):
    if instance is not None:
        yield from validator.descend(instance, schema)


_Validator = extend(Draft4Validator, {"if-not-null": _if_not_null})


def _problems(spec, call, answer, path):
    operation = _operation(spec, call.method.lower(), path)
    if operation is None:
        yield "no such operation"
        return
    parameters = [_resolve(spec, each) for each in operation.get("parameters", [])]
    in_query = {each["name"]: each for each in parameters if each["in"] == "query"}
    for name in call.query.keys() - in_query.keys():
        yield f"unknown query parameter {name}"
    for name in in_query.keys() - call.query.keys():
        if in_query[name].get("required"):
            yield f"missing query parameter {name}"
    if call.body:
        yield from _mismatches(spec, operation.get("requestBody", {}), call.json(), "request")
    if answer.status < 300:
        response = operation["responses"].get(str(answer.status))
        if response is None:
            yield f"unknown status {answer.status}"
        elif answer.data is not None:
            yield from _mismatches(spec, response, answer.data, "answer")


def _operation(spec, method, path):
    # /pulls/comments/{id} must win over /pulls/{number}/{anything}.
    for template in sorted(spec["paths"], key=lambda template: template.count("{")):
        pattern = "[^/]+".join(map(re.escape, re.split(r"\{\w+\}", template)))
        if method in spec["paths"][template] and re.fullmatch(pattern, path):
            return spec["paths"][template][method]
    return None


def _resolve(spec, node):
    if "$ref" in node:
        return reduce(dict.__getitem__, node["$ref"].split("/")[1:], spec)
    return node


def _mismatches(spec, message, data, side):
    schema = _resolve(spec, message).get("content", {}).get("application/json", {}).get("schema")
    if schema is None:
        yield f"the {side} should have no JSON body"
        return
    validator = _Validator({"allOf": [schema], "components": spec["components"]})
    for error in validator.iter_errors(data):
        error = best_match([error])
        yield f"{side} {error.json_path}: {error.message[:200]}"

"""Checks bodies against OpenAI's description of its API."""

import json
from functools import cache

from jsonschema import Draft202012Validator

from tests.support.shared import shared_path


def assert_conforms(body, schema_name):
    """Skips the test where the description is missing."""
    schema = {"$ref": f"#/components/schemas/{schema_name}", "components": _components()}
    Draft202012Validator(schema).validate(body)


@cache
def _components():
    text = shared_path("openai-openapi/openapi.json").read_text(encoding="utf-8")
    return json.loads(text, object_hook=_modernised)["components"]


def _modernised(node):
    """The description still uses two keywords from before JSON Schema 2020-12."""
    node.pop("$recursiveAnchor", None)
    if node.pop("$recursiveRef", None):
        return {}
    if node.get("nullable") is True:
        del node["nullable"]
        return {"anyOf": [node, {"type": "null"}]}
    return node

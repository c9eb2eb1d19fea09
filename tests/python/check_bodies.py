"""Checks the PUT bodies in a JSON list on stdin against Microsoft's schema, the one argument."""

import json
import sys

from jsonschema import Draft4Validator
from jsonschema.exceptions import best_match


def tighten(node):
    """Drops the remote references, which admit template expressions, and refuses unknown keys."""
    if isinstance(node, list):
        return [tighten(item) for item in node]
    if not isinstance(node, dict):
        return node
    if str(node.get("$ref", "")).startswith("http"):
        return {"not": {}}
    node = {key: tighten(value) for key, value in node.items()}
    if node.get("type") == "object" and "properties" in node:
        node.setdefault("additionalProperties", False)
    return node


with open(sys.argv[1], encoding="utf-8") as file:
    schema = tighten(json.load(file))
# Microsoft no longer adds sizes to this list.
schema["definitions"]["HardwareProfile"]["properties"]["vmSize"] = {"type": "string"}
validator = Draft4Validator(
    {**schema["resourceDefinitions"]["virtualMachines"], "definitions": schema["definitions"]}
)

# The schema is for templates, which have in the body what a PUT has in its URL.
from_url = {"name": "vm", "type": "Microsoft.Compute/virtualMachines", "apiVersion": "2024-07-01"}
for body in json.load(sys.stdin):
    if error := best_match(validator.iter_errors({**from_url, **body})):
        sys.exit(f"{error.json_path}: {error.message}")

"""Writes src/schema.ts from the server's OpenAPI schema: `make format`. A test checks that it is current."""

import json
import os
import re
from pathlib import Path
from typing import Any

import django

TARGET = Path(__file__).parent / "src" / "schema.ts"
ROOTS = [
    "RenderCall",
    "RenderAnswer",
    "PrerenderCall",
    "PrerenderAnswer",
    "UsageBatch",
    "UsageReceipt",
    "Error",
]
_SIMPLE = {"string": "string", "integer": "number", "number": "number", "boolean": "boolean", "null": "null"}

Schema = dict[str, Any]


def source() -> str:
    from drf_spectacular.generators import SchemaGenerator

    schemas = SchemaGenerator().get_schema(public=True)["components"]["schemas"]
    names, declarations = list(ROOTS), []
    for name in names:
        referred = re.findall(r'"#/components/schemas/(\w+)"', json.dumps(schemas[name]))
        names += [each for each in dict.fromkeys(referred) if each not in names]
        declarations.append(f"export type {name} = {_type(schemas[name], '')};\n")
    return "\n".join(["// Written by write_schema.py from the OpenAPI schema. Do not edit.\n", *declarations])


def _type(schema: Schema, indent: str) -> str:
    match schema:
        case {"prefixItems": items}:
            return f"[{', '.join(_type(each, indent) for each in items)}]"
        case {"$ref": reference}:
            return reference.rpartition("/")[2]
        case {"allOf": [only]}:
            return _type(only, indent)
        case {"anyOf": options} | {"oneOf": options}:
            return " | ".join(_type(option, indent) for option in options)
        case {"enum": values}:
            return " | ".join(map(json.dumps, values))
        case {"type": list(kinds)}:
            return " | ".join(_type(schema | {"type": kind}, indent) for kind in kinds)
        case {"type": "array", "items": items}:
            return f"Array<{_type(items, indent)}>"
        case {"properties": properties}:
            fields = (_field(name, schema, indent + "  ") for name in sorted(properties))
            return f"{{\n{''.join(fields)}{indent}}}"
        case {"type": "object"}:
            values = schema.get("additionalProperties")
            return f"Record<string, {_type(values if isinstance(values, dict) else {}, indent)}>"
        case {"type": kind}:
            return _SIMPLE[kind]
    return "unknown"


def _field(name: str, holder: Schema, indent: str) -> str:
    schema = holder["properties"][name]
    comment = f"{indent}/** {schema['description']} */\n" if "description" in schema else ""
    optional = "" if name in holder.get("required", ()) else "?"
    return f"{comment}{indent}{name}{optional}: {_type(schema, indent)};\n"


if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "ondol_site.settings")
    django.setup()
    TARGET.write_text(source())

"""The JSON Schema for editors: `python -m workers.schema` prints it."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from council_bot.config.operator import Config
from integrations.forges.registry import KINDS


def schema_text() -> str:
    schema: dict[str, Any] = {
        "$schema": GenerateJsonSchema.schema_dialect,
        **Config.model_json_schema(),
    }
    schema["$defs"]["ForgeSettings"]["properties"]["kind"]["enum"] = list(KINDS)
    return json.dumps(schema, indent=2)


if __name__ == "__main__":
    print(schema_text())

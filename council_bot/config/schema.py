"""The JSON Schema for editors: `python -m council_bot.config.schema` prints it."""

import json

from pydantic.json_schema import GenerateJsonSchema

from council_bot.config.operator import Config


def schema_text() -> str:
    schema = {"$schema": GenerateJsonSchema.schema_dialect, **Config.model_json_schema()}
    return json.dumps(schema, indent=2)


if __name__ == "__main__":
    print(schema_text())

"""The one place where stored documents are read, so that none is ever misread."""

import json
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from council_bot.council.run import RUN_FORMAT, Run, Summary
from council_bot.errors import CouncilError
from council_bot.flows.request import REQUEST_FORMAT, Request

Document = TypeVar("Document", bound=BaseModel)


class Unreadable(CouncilError):
    """Stored data is damaged, or comes from a newer version. It is left as it is."""


class _Stamp(BaseModel):
    format: int


def refuse_newer(what: str, found: int, ours: int) -> None:
    if found > ours:
        raise Unreadable(
            f"{what} has format {found}, and this council-bot reads up to format {ours}. "
            "A newer version wrote it: upgrade council-bot on this machine."
        )


def decode_run(data: bytes | str) -> Run:
    return _decode(Run, data, "A stored run", RUN_FORMAT)


def encode_summary(run: Run) -> str:
    return json.dumps({"format": run.format, **run.summary().model_dump(mode="json")})


def decode_summary(data: bytes | str) -> Summary:
    return _decode(Summary, data, "A stored run", RUN_FORMAT)


def decode_request(data: bytes | str) -> Request:
    return _decode(Request, data, "A stored request", REQUEST_FORMAT)


def damaged(what: str) -> Unreadable:
    return Unreadable(f"{what} is damaged. Restore the state folder or Redis from a backup.")


def _decode(model: type[Document], data: bytes | str, what: str, ours: int) -> Document:
    try:
        refuse_newer(what, _Stamp.model_validate_json(data).format, ours)
        return model.model_validate_json(data)
    except ValidationError:
        raise damaged(what) from None

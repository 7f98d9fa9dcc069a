"""The one place where stored documents are read, so that none is ever misread."""

from typing import TypeVar

from pydantic import BaseModel, ValidationError

from council_bot.errors import Unreadable

Document = TypeVar("Document", bound=BaseModel)


class _Stamp(BaseModel):
    format: int


def refuse_newer(what: str, found: int, ours: int) -> None:
    if found > ours:
        raise Unreadable(
            f"{what} has format {found}, and this council-bot reads up to format {ours}. "
            "A newer version wrote it: upgrade council-bot on this machine."
        )


def damaged(what: str) -> Unreadable:
    return Unreadable(f"{what} is damaged. Restore the state folder or Redis from a backup.")


def decode(model: type[Document], data: bytes | str, what: str) -> Document:
    """The default of the model's `format` field is the newest format that it reads."""
    try:
        found = _Stamp.model_validate_json(data).format
        refuse_newer(what, found, model.model_fields["format"].default)
        return model.model_validate_json(data)
    except ValidationError:
        raise damaged(what) from None

"""What is known of each model: its prices, its window, and which model stands in for it."""

import json
import re
from collections.abc import Mapping
from functools import cache

from pydantic import BaseModel

from council_bot.config.operator import Limits, Price
from council_bot.domain.model_call import Usage
from council_bot.errors import ConfigError
from council_bot.members.packaged import DATA, load

CACHE_READ_RATE = 0.1  # of the input price, where a price gives none
CACHE_WRITE_RATE = 1.25  # for the five-minute cache
_SNAPSHOT_DATE = re.compile(r"[-@]\d{8}$")  # Vertex writes it with @
_BEDROCK_ID = re.compile(
    r"(?:arn:[^/]+/)?(?:(?P<area>[a-z-]+)\.)?anthropic\.(?P<model>.+?)(?:-v\d+(?::\d+)?)?"
)
# Bedrock charges a tenth more for staying in one area. Other areas have prices of their own.
_BEDROCK_RATES = {"global": 1.0} | dict.fromkeys((None, "us", "eu", "apac", "au", "jp"), 1.1)


class _LongPrompt(BaseModel, extra="forbid"):
    over: int
    price: Price


class _Listing(BaseModel, extra="forbid"):
    price: Price
    long_prompt: _LongPrompt | None = None
    takes_effort: bool = True
    window: int
    fallback: str | None = None


def price_of(model: str, overrides: Mapping[str, Price], prompt_tokens: int = 0) -> Price:
    """The operator's price, else the listed one, with both cache prices filled in."""
    price = overrides.get(model) or _listed_price(model, prompt_tokens)
    read, write = _cache_prices(price)
    return price.model_copy(update={"cache_read": read, "cache_write": write})


def cost(usage: Usage, price: Price) -> float:
    """In US dollars."""
    read, write = _cache_prices(price)
    return (
        usage.input_tokens * price.input
        + usage.output_tokens * price.output
        + usage.cache_read_tokens * read
        + usage.cache_write_tokens * write
    ) / 1_000_000


def takes_effort(model: str) -> bool:
    """False for an unknown model too, as one that has no such setting refuses the request."""
    listing = _listing(model)
    return listing is not None and listing.takes_effort


def window_of(model: str, context_tokens: int) -> int:
    """In tokens. The listed window holds unless the operator has changed `context_tokens`."""
    listing = _listing(model) if context_tokens == Limits().context_tokens else None
    return listing.window if listing else context_tokens


def fallback_of(model: str) -> str | None:
    """The model that is asked when this one refuses, as the same provider names it."""
    listing, on_bedrock = _listing(model), _BEDROCK_ID.fullmatch(model)
    if not (listing and listing.fallback and on_bedrock):
        return listing.fallback if listing else None
    has_price = on_bedrock["area"] in _BEDROCK_RATES
    return model[: on_bedrock.start("model")] + listing.fallback if has_price else None


def _listed_price(model: str, prompt_tokens: int) -> Price:
    listing, on_bedrock = _listing(model), _BEDROCK_ID.fullmatch(model)
    rate = _BEDROCK_RATES.get(on_bedrock["area"]) if on_bedrock else 1
    if listing is None or rate is None:
        raise ConfigError(
            f"No price is known for the model {model!r}, so the spending limits cannot work. "
            "Check its name, or add its US dollars per million tokens (0 for a local model) "
            "to the operator's config:\n"
            f"prices:\n  {json.dumps(model)}: {{input: DOLLARS, output: DOLLARS}}"
        )
    long = listing.long_prompt
    price = long.price if long and prompt_tokens > long.over else listing.price
    return Price(**{kind: round(usd * rate, 6) for kind, usd in price if usd is not None})


def _cache_prices(price: Price) -> tuple[float, float]:
    return (
        price.input * CACHE_READ_RATE if price.cache_read is None else price.cache_read,
        price.input * CACHE_WRITE_RATE if price.cache_write is None else price.cache_write,
    )


def _listing(model: str) -> _Listing | None:
    if on_bedrock := _BEDROCK_ID.fullmatch(model):
        model = on_bedrock["model"]
    return _listings().get(_SNAPSHOT_DATE.sub("", model))


@cache
def _listings() -> dict[str, _Listing]:
    return {model: _Listing(**fields) for model, fields in load(DATA / "prices.yaml").items()}

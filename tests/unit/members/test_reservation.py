from dataclasses import replace

import pytest

from council_bot.domain.model_call import Prompt, Usage
from council_bot.llm.budget import most_it_can_cost
from council_bot.members.prices import cost, price_of

PROMPT = Prompt("claude-sonnet-5-5", None, 1_000, (), "", "é" * 100_000, "")


def bill(tokens):
    return cost(Usage(cache_write_tokens=tokens, output_tokens=1_000), price_of(PROMPT.model, {}))


def test_the_reservation_covers_a_token_for_every_byte():
    assert most_it_can_cost(PROMPT, {}) >= bill(200_000)


@pytest.mark.parametrize("counted", [70_000, 150_000])
def test_shared_text_that_was_counted_is_reserved_as_counted_and_the_rest_by_its_bytes(counted):
    later = replace(PROMPT, role="x" * 10_000)
    assert bill(counted + 10_000) <= most_it_can_cost(later, {}, counted) < bill(counted + 11_000)


def test_a_server_that_counts_only_what_is_new_does_not_shrink_the_reservation_to_nothing():
    assert most_it_can_cost(PROMPT, {}, counted=5) > bill(60_000)

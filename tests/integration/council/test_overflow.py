"""More analyzer results than are listed."""

import random
import string

import pytest

from council_bot.domain.verdict import Why
from tests.support.reviews import headlines, standing


@pytest.fixture(autouse=True)
def three_are_listed(monkeypatch):
    monkeypatch.setattr("council_bot.review.analysis.MAX_LISTED", 3)


def unused(count):
    return "".join(f"import module{n}\n" for n in range(count))


def tokens(count):
    letters = string.ascii_letters + string.digits
    return "".join(
        f"ghp_{''.join(random.Random(n).choices(letters, k=36))}\n" for n in range(count)
    )


def test_the_rest_are_counted_and_hold_back_approval(review_cart, cart, configure):
    configure(council={"exclude": ["*_pb2.py"]})
    cart.commit({"a.py": unused(3), "skipped_pb2.py": unused(9)})
    assert review_cart().json["decision"] == "approved"

    cart.commit({"a.py": unused(8) + "print(unknown)\n"})
    result = review_cart().json
    assert (result["decision"], len(result["findings"])) == ("reviewed", 4)
    assert "F821" in result["findings"][0]["content"]
    assert Why.UNLISTED_RESULTS in [hold["kind"] for hold in result["hold_reasons"]]
    [note] = result["notes"]
    assert "3" in note and "6 in a.py" in note and "skipped_pb2.py" not in note


def test_unlisted_secrets_are_a_veto_that_no_dismissal_of_others_lifts(world):
    pull = world.pull("PAY-1", {"a.py": "return 1\n", "keys.txt": tokens(5)})
    world.move("PAY-1")
    [secrets] = [f for f in standing(world) if f.counts_others and f.vetoes]
    assert "2 in keys.txt" in secrets.content

    for finding in standing(world):
        if finding != secrets:
            world.command("PAY-1", f"/jira:dismiss {finding.id} test data", "lead")
    assert headlines(world)[-1] == "Changes requested"

    world.command("PAY-1", f"/jira:dismiss {secrets.id} test data", "lead")
    assert headlines(world)[-1] == "Approved"
    world.push(pull, {"keys.txt": tokens(6)})
    assert world.runs()[0].verdict.decision == "changes_requested"


def test_a_result_that_graver_ones_push_off_the_list_is_not_called_fixed(world):
    pull = world.pull("PAY-1", {"a.py": unused(4)})
    world.move("PAY-1")
    world.push(pull, {"b.py": "print(one)\nprint(two)\nprint(three)\n"})
    assert {finding.file for finding in standing(world)} == {"b.py", None}
    assert world.runs()[0].verdict.dropped == []

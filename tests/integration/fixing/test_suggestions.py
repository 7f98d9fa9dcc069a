import pytest

from council_bot.reports.standing import of_review
from integrations.fakes.server import Answer
from tests.support.fixing import checks, mended, round_in, states
from tests.support.world import SHOP, tells


def from_a_fork(world, pull):
    def answer(call, handle):
        given = handle()
        if not call.path.endswith("/pulls/1"):
            return given
        head = given.data["head"] | {"repo": {"full_name": "visitor/shop"}}
        return Answer(200, given.data | {"head": head})

    world.github.intercept = answer


OBSTACLES = {
    "untested, because no checks are configured": lambda w, p: w.configure(council=checks()),
    "is not on PATH. Install it": lambda w, p: w.configure(sandbox=["no-such-wrapper"]),
    "is in the fork visitor/shop": from_a_fork,
    "PAY-1-work is protected": lambda w, p: w.github.protect(SHOP, p.branch),
    "every check fails without it too": lambda w, p: w.configure(council=checks("false")),
}


@pytest.mark.parametrize("remedy", OBSTACLES)
def test_r11_a_fix_that_cannot_be_pushed_is_offered_with_the_remedy(world, faulty, iterate, remedy):
    pull = faulty("overdraft")
    OBSTACLES[remedy](world, pull)
    head = pull.head

    said = iterate()

    assert pull.head == head
    assert not round_in(world, said).patch.dry_run
    assert remedy in said
    review = world.runs()[0]
    assert review.after_fixes == "suggested" and tells(said, "".join(of_review(review).step))
    [offer] = [comment.body for comment in pull.comments if "```diff" in comment.body]
    assert f"+{mended('overdraft')}" in offer
    assert states(world.runs("iterate")[0]) == ["planned"]

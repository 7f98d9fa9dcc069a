"""What every forge must do. Gitea is real; the others are stand-ins."""

import secrets
from datetime import UTC, datetime, timedelta
from unittest.mock import MagicMock

import pytest

from council_bot.domain.pull_request import CiResult, InlineComment
from council_bot.domain.shipment import Shipment
from council_bot.errors import HeadMoved, LoginFailed, NotFound, Refused, Unavailable
from council_bot.reports.text import stamp_markdown
from council_bot.review.publishing import remove_duplicates
from council_bot.ship.merging import lacks_approval
from council_bot.work.place import REVIEW
from integrations.fakes.server import Answer
from tests.support.forges import BRANCH, Scene, commit_at, numbered
from tests.support.gitea import until
from tests.support.valkey import eventually

ADDED = InlineComment("app.py", 10, "on an added line")
CONTEXT = InlineComment("app.py", 12, "on a shifted line", old_line=11)
RENAMED = InlineComment("new.py", 5, "in a renamed file", old_path="old.py")
OUTSIDE = InlineComment("app.py", 30, "outside the hunks", old_line=29)


def merge(scene, method="squash"):
    def attempt():
        try:
            scene.forge.merge(scene.pull, method)
        except Unavailable:
            return False
        return True

    until(attempt, "the merge")


def test_f13_a_pull_request_is_read_with_its_full_head_and_git_finds_it(scene):
    pull, forge = scene.pull, scene.forge
    assert (pull.title, pull.body, pull.author) == ("Refunds", "Why: PAY-7", "author")
    assert (pull.state, pull.draft, pull.fork) == ("open", False, None)
    assert (pull.head_branch, pull.base_branch, pull.url) == (BRANCH, "main", scene.theirs.url)
    assert (pull.head, len(pull.head)) == (scene.theirs.head, 40)
    link = pull.file_url.format(path="app.py", line=10)
    assert pull.head in link and "/app.py" in link and link.endswith("10")
    assert commit_at(forge.head_ref(pull)) == pull.head


def test_it_knows_its_account_and_the_repository(scene):
    forge, name = scene.forge, scene.name
    assert forge.whoami().strip("{}") == scene.server.login
    info = forge.repository(name)
    assert (info.default_branch, info.can_push) == ("main", True)
    assert not forge.is_protected(name, BRANCH)
    assert not forge.is_protected(name, "not-there-yet")
    scene.server.protect(name, BRANCH)
    assert forge.is_protected(name, BRANCH)


def test_it_lists_every_page_of_one_owners_repositories(scene):
    owner = f"team{secrets.token_hex(3)}"
    names = [f"{owner}/api", f"{owner}/web"]
    for name in (*names, f"{owner}-other/api"):
        scene.server.add_repository(name, {"a": "1\n"})
    scene.server.max_page = 1
    assert sorted(scene.forge.repositories(owner)) == names


def test_it_tells_the_forges_time_after_an_answer(scene):
    forge = scene.connect()
    assert forge.time() is None
    before = datetime.now(UTC).replace(microsecond=0)
    forge.pull(scene.pull.ref)
    assert before <= forge.time() <= datetime.now(UTC)


def test_failures_name_the_variable_and_never_the_token(scene):
    wrong = secrets.token_hex(20)
    with pytest.raises(LoginFailed, match=scene.variable) as failure:
        scene.connect(wrong).pull(scene.pull.ref)
    assert wrong not in str(failure.value)
    with pytest.raises(Refused, match=f"Set {scene.variable}"):
        scene.connect("").pull(scene.pull.ref)
    with pytest.raises(LoginFailed, match=f"Set {scene.variable}"):
        scene.connect("").add_comment(scene.pull, "hello")
    with pytest.raises(NotFound):
        scene.forge.pull(scene.pull.ref.model_copy(update={"number": 99}))


def test_a_public_repository_is_read_with_no_token(scene):
    name = f"{scene.name}-public"
    scene.server.add_repository(name, {"a": "1\n"}, private=False)
    scene.server.push(name, "change", {"a": "2\n"})
    theirs = scene.server.open_pull(name, "change", "Open to all")
    scene.server.comment_inline(theirs, "lead", "a", 1, "why?")
    forge = scene.connect("")
    pull = forge.pull(forge.parse_url(theirs.url))
    assert [(each.body, each.mine) for each in forge.comments(pull)] == [("why?", False)]
    assert forge.remote(name).authorization is None
    assert not forge.repository(name).can_push


def test_search_looks_in_title_body_and_branch(scene):
    scene.server.push(scene.name, "other", {"b": "1\n"})
    scene.server.open_pull(scene.name, "other", "OPS-3: tidy", draft=True)

    def found(key):
        return [(pull.ref.number, pull.draft) for pull in scene.forge.search(scene.name, key)]

    assert found("pay-12") == found("PAY-7") == [(1, False)]
    assert found("OPS-3") == [(2, True)]
    assert found('NONE-1" OR title ~ "') == []


def test_a_push_shows_among_the_updated_pull_requests(scene):
    forge, name = scene.forge, scene.name
    since = scene.pull.updated_at.replace(microsecond=0) + timedelta(seconds=1)
    assert forge.updated_pulls(name, since + timedelta(hours=1)) == []
    if scene.kind == "gitea":  # it counts whole seconds
        until(lambda: datetime.now(UTC) > since, "the next second")
    else:
        scene.theirs.updated_at -= timedelta(hours=1)
        since -= timedelta(minutes=1)
        assert forge.updated_pulls(name, since) == []
    head = scene.server.push(name, BRANCH, {"b": "1\n"})
    assert [p.head for p in until(lambda: forge.updated_pulls(name, since), "the push")] == [head]


def test_f8_every_page_of_comments_is_read_and_ours_is_changed_in_place(scene):
    for number in range(10):
        scene.server.comment(scene.theirs, "lead", f"remark {number}")
    scene.forge.add_comment(scene.pull, "summary é")
    comments = scene.forge.comments(scene.pull)
    assert [each.body for each in comments] == [f"remark {n}" for n in range(10)] + ["summary é"]
    assert [each.mine for each in comments] == [False] * 10 + [True]

    for body in ("second", "third"):
        scene.forge.edit_comment(scene.pull, comments[-1], body)
    assert scene.bodies()[10:] == ["third"]
    scene.forge.delete_comment(scene.pull, comments[-1])
    assert len(scene.bodies()) == 10


def test_f9_comments_land_on_added_context_and_renamed_lines_and_a_refusal_stops_none(scene):
    inline = [ADDED, OUTSIDE, CONTEXT, RENAMED]
    refused = scene.forge.submit_review(scene.pull, "comment", "the review", inline)
    assert refused == ([] if scene.kind in ("gitea", "bitbucket") else [OUTSIDE])
    posted = [(each.path, each.line, each.body) for each in inline if each not in refused]
    assert [(c.path, c.line, c.body) for c in scene.theirs.inline] == posted
    *read, last = scene.forge.comments(scene.pull)
    if scene.kind == "gitea":  # it dates the review by its first comment
        *read, last = sorted([*read, last], key=lambda each: each.kind)
    assert [(c.path, c.line, c.body) for c in read] == posted
    assert (last.body, last.mine, last.path) == ("the review", True, None)


def test_comments_land_on_removed_lines_also_of_a_renamed_or_deleted_file(scene):
    name = f"{scene.name}-removal"
    app, old = numbered("app"), numbered("old")
    scene.server.add_repository(name, {"app.py": app, "old.py": old, "gone.py": "a\nb\n"})
    changes = {
        "app.py": app.replace("app 58\napp 59\napp 60\n", ""),
        "new.py": old.replace("old 5\n", "changed\n"),
        "old.py": None,
        "gone.py": None,
    }
    scene.server.push(name, "removal", changes)
    theirs, forge = scene.server.open_pull(name, "removal", "Less"), scene.forge
    pull = forge.pull(forge.parse_url(theirs.url))
    inline = [
        InlineComment("app.py", 60, "a range", start_line=58, side="base"),
        InlineComment("gone.py", 2, "deleted", side="base"),
        InlineComment("new.py", 5, "what was there", old_path="old.py", side="base"),
        RENAMED,
    ]
    assert forge.submit_review(pull, "comment", "the review", inline) == []
    places = [(each.path, each.line, each.side) for each in inline]
    assert [(c.path, c.line, c.side) for c in theirs.inline] == places
    assert theirs.inline[0].start_line == (58 if scene.kind in ("github", "bitbucket") else None)

    read = [each for each in forge.comments(pull) if each.kind == "inline"]
    assert [(c.path, c.line) for c in read] == [place[:2] for place in places]
    assert len({each.thread for each in read}) == len(inline)
    forge.reply(pull, read[2], "still gone")
    assert (theirs.inline[-1].line, theirs.inline[-1].side) == (5, "base")


def test_each_stance_replaces_the_last_and_a_comment_withdraws_it(scene):
    objection = None if scene.kind == "gitlab" else "CHANGES_REQUESTED"
    steps = [
        ("approve", "APPROVED", [ADDED]),
        ("approve", "APPROVED", []),
        ("comment", None, []),
        ("approve", "APPROVED", []),
        ("request_changes", objection, []),
        ("comment", None, []),
    ]
    for number, (stance, standing, inline) in enumerate(steps):
        scene.forge.submit_review(scene.pull, stance, f"review {number}", inline)
        assert scene.stance() == standing, number
    assert sorted(scene.bodies()) == [ADDED.body] + [f"review {n}" for n in range(6)]


def test_an_approval_is_kept_with_no_new_comment_or_else_found_missing(scene):
    scene.forge.submit_review(scene.pull, "approve", "review", [])
    assert scene.forge.keep_approval(scene.pull)
    assert (scene.stance(), scene.bodies()) == ("APPROVED", ["review"])
    if scene.kind == "gitea":
        scene.server.api(
            "POST", f"{scene.theirs.path}/reviews/{scene.theirs.reviews[0].id}/dismissals", {}
        )
    else:
        scene.theirs.reviews[0].state = "DISMISSED"
    kept = scene.forge.keep_approval(scene.pull)
    assert kept == (scene.stance() == "APPROVED") == (scene.kind not in ("github", "gitea"))


def test_f7_on_its_own_pull_request_the_review_is_a_comment_and_the_status_fails(scene):
    own = Scene(scene.server, f"{scene.name}-own", author=scene.server.login)
    for stance in ("approve", "request_changes"):
        assert own.forge.submit_review(own.pull, stance, stance, []) == []
        assert own.stance() is None
    own.forge.set_status(own.pull, "failure", "One blocker", None)
    assert own.bodies() == ["approve", "request_changes"]
    assert own.server.statuses(own.name, own.pull.head)["council"].state == own.words["failed"]


def test_a_reply_joins_its_thread_and_resolving_closes_all_of_it(scene):
    forge, pull = scene.forge, scene.pull
    scene.server.comment_inline(scene.theirs, "lead", "app.py", 10, "why?")
    scene.server.comment_inline(scene.theirs, "lead", "app.py", 51, "and this?")
    forge.reply(pull, scene.comment("why?"), "because")
    forge.reply(pull, scene.comment("because"), "and so")
    first, last = scene.comment("why?"), scene.comment("and so")
    assert first.thread == last.thread != scene.comment("and this?").thread
    assert (last.kind, last.path, last.line, last.mine) == ("inline", "app.py", 10, True)

    can = scene.kind != "gitea"
    assert [forge.resolve(pull, last), forge.resolve(pull, last)] == [can, can]
    forge.edit_comment(pull, last, "and thus")
    resolved = {each.body: each.resolved for each in forge.comments(pull)}
    assert resolved == {"why?": can, "because": can, "and thus": can, "and this?": False}


def test_f11_pending_can_be_repeated_and_a_final_state_follows(scene):
    scene.forge.set_status(scene.pull, "pending", "Reviewing", None)
    scene.connect().set_status(scene.pull, "pending", "Reviewing", None)
    scene.forge.set_status(scene.pull, "success", "long " * 100, "https://bot.example/run")
    status = scene.server.statuses(scene.name, scene.pull.head)["council"]
    assert (status.state, status.url) == (scene.words["passed"], "https://bot.example/run")
    assert status.description.endswith("…")


def test_ci_is_the_latest_of_every_check_on_every_page_but_our_own(scene):
    def report(context, state):
        scene.server.set_status(scene.name, scene.pull.head, context, scene.words[state])

    scene.forge.set_status(scene.pull, "success", "Approved", None)
    assert scene.forge.ci(scene.pull) == CiResult("none")
    scene.forge.set_status(scene.pull, "error", "Incomplete", None)
    report("first", "failed")
    for number in range(55):
        report(f"job-{number}", "passed")
    report("last", "failed")
    assert scene.forge.ci(scene.pull) == CiResult("failed", ("first", "last"))
    report("first", "passed")
    report("last", "pending")
    assert scene.forge.ci(scene.pull) == CiResult("pending")
    report("last", "passed")
    assert scene.forge.ci(scene.pull) == CiResult("passed")


def test_opinions_are_each_persons_latest_and_never_the_bots(scene):
    def opinions():
        return [(each.author, each.approves) for each in scene.forge.opinions(scene.pull)]

    scene.forge.submit_review(scene.pull, "approve", "fine", [])
    assert opinions() == []
    scene.server.review(scene.theirs, "lead", "CHANGES_REQUESTED")
    assert opinions() == [("lead", False)]
    scene.server.approve(scene.theirs, "lead")
    scene.server.review(scene.theirs, "lead", "COMMENTED")
    assert opinions() == [("lead", True)]
    assert scene.forge.opinions(scene.pull)[0].commit in (None, scene.pull.head)


def test_opening_twice_gives_one_pull_request(scene):
    head = scene.server.push(scene.name, "council/PAY-1", {"b": "1\n"})
    first, second = (
        scene.forge.open_pull(scene.name, "council/PAY-1", "main", "Build it", "Text") for _ in "12"
    )
    assert first.ref == second.ref and len(scene.server.pulls(scene.name)) == 2
    assert (first.head, first.body, first.author) == (head, "Text", scene.server.login)


@pytest.mark.parametrize("method", ["merge", "squash"])
def test_a_merge_lands_the_change_and_is_safe_to_repeat(scene, method):
    merge(scene, method)
    merge(scene, method)
    assert scene.forge.pull(scene.pull.ref).state == "merged"
    assert "changed" in scene.server.read(scene.name, "main", "new.py")
    assert len(scene.server.commits(scene.name, "main")) == {"merge": 3, "squash": 2}[method]
    assert scene.forge.search(scene.name, "PAY-12") == []


def test_a_head_that_moved_is_not_merged(scene):
    scene.server.push(scene.name, BRANCH, {"unreviewed": "1\n"})
    with pytest.raises(HeadMoved):
        merge(scene)
    assert not scene.theirs.merged


def test_a_new_target_shows_as_an_update_and_is_not_merged_into(scene):
    scene.server.push(scene.name, "release", {"b": "1\n"})
    since = scene.pull.updated_at.replace(microsecond=0) + timedelta(seconds=1)
    if scene.kind == "gitea":  # it counts whole seconds
        until(lambda: datetime.now(UTC) > since, "the next second")
    else:
        scene.theirs.updated_at -= timedelta(hours=1)
        since -= timedelta(minutes=1)
    scene.server.retarget(scene.theirs, "release")
    [pull] = scene.forge.updated_pulls(scene.name, since)
    assert (pull.head, pull.base_branch) == (scene.pull.head, "release")
    with pytest.raises(HeadMoved, match=r"\bmain\b"):
        merge(scene)
    assert not scene.theirs.merged


def test_retargeting_changes_the_target_alone_and_is_safe_to_repeat(scene):
    scene.server.push(scene.name, "release", {"b": "1\n"})
    scene.theirs.reviewers = ["lead"]
    scene.forge.retarget(scene.pull, "release")
    scene.forge.retarget(scene.pull, "release")
    now = scene.forge.pull(scene.pull.ref)
    assert now == scene.pull.model_copy(
        update={"base_branch": "release", "updated_at": now.updated_at}
    )
    assert scene.theirs.reviewers == ["lead"]


def test_retargeting_neither_overrules_a_person_nor_takes_a_missing_branch(scene):
    with pytest.raises(Refused):
        scene.forge.retarget(scene.pull, "next")
    for branch in ("release", "next"):
        scene.server.push(scene.name, branch, {"b": "1\n"})
    scene.server.retarget(scene.theirs, "release")
    with pytest.raises(HeadMoved, match=r"\bmain\b"):
        scene.forge.retarget(scene.pull, "next")
    assert scene.forge.pull(scene.pull.ref).base_branch == "release"


def test_a_private_repository_is_told_from_a_public_one(scene):
    public = f"{scene.name}-public"
    scene.server.add_repository(public, {"a": "1\n"}, private=False)
    assert (scene.forge.is_private(scene.name), scene.forge.is_private(public)) == (True, False)


def test_a_conflict_is_refused(scene):
    scene.server.push(scene.name, "main", {"app.py": "something else\n"})
    # Gitea has one answer for a conflict and for not having looked yet.
    with pytest.raises((Refused, Unavailable) if scene.kind == "gitea" else Refused):
        scene.forge.merge(scene.pull, "squash")
    assert not scene.theirs.merged


def test_f5_a_token_that_may_not_ask_who_it_is_writes_only_once_it_is_told(scene):
    token = None
    if scene.kind == "gitea":
        token = scene.server.new_token("bot", "write:repository", "write:issue")
    else:
        asks = ("/user", "/users", "/graphql")
        scene.server.intercept = lambda call, handle: (
            Answer(403, {"message": "No"}) if call.path.endswith(asks) else handle()
        )
    scene.server.comment(scene.theirs, "lead", scene.stamped("copied by a colleague"))
    forge = scene.connect(token)
    [copied] = forge.comments(scene.pull)
    assert not copied.mine
    for write in (
        lambda: forge.edit_comment(scene.pull, copied, "overwritten"),
        lambda: forge.delete_comment(scene.pull, copied),
        lambda: forge.add_comment(scene.pull, "first run"),
        lambda: forge.submit_review(scene.pull, "approve", "fine", []),
        lambda: forge.set_status(scene.pull, "success", "fine", None),
    ):
        with pytest.raises(Refused, match="`login`"):
            write()
    assert forge.comments(scene.pull) == [copied]

    login = scene.server.login if scene.kind != "bitbucket" else f"{{{scene.server.login}}}"
    scene.connect(token, login=login).add_comment(scene.pull, scene.stamped("first run"))
    second_run = scene.connect(token, login=login)
    [summary] = [each for each in second_run.comments(scene.pull) if each.mine]
    second_run.edit_comment(scene.pull, summary, scene.stamped("second run"))
    assert [each.body for each in scene.theirs.comments][1:] == [scene.stamped("second run")]
    assert second_run.whoami() == login


def test_the_authors_and_co_authors_of_the_commits_are_listed(scene):
    message = "More\n\nCo-Authored-By: Mara Jones <mj@example.test>"
    scene.server.push(scene.name, BRANCH, {"more": "1\n"}, message)
    expected = {("Author", "author@example.invalid"), ("Mara Jones", "mj@example.test")}
    eventually(lambda: len(scene.forge.commit_authors(scene.pull)) > 2)
    assert {(a.name, a.email) for a in scene.forge.commit_authors(scene.pull)} == expected


def test_a_login_has_the_full_name_of_its_profile(scene):
    if scene.kind == "gitea":
        scene.server.api("PATCH", "/user/settings", {"full_name": "Mara Jones"}, "lead")
    else:
        scene.server.full_names["lead"] = "Mara Jones"
    login = "{lead}" if scene.kind == "bitbucket" else "lead"
    assert scene.forge.full_name(scene.name, login) == "Mara Jones"


@pytest.mark.parametrize(("approver", "counts"), [("lead", True), ("root", False)])
def test_only_a_writers_approval_lets_the_bots_code_merge(scene, approver, counts):
    scene.server.outsiders = {"root"}  # as on Gitea
    if scene.kind == "gitea" and not counts:
        approver = "lead"
        scene.server.api("PUT", f"/repos/{scene.name}/collaborators/lead", {"permission": "read"})
    scene.server.approve(scene.theirs, approver)
    context = MagicMock()  # with no leads, and a bot that built every pull request
    context.services.forges.of.return_value = scene.forge
    shipment = Shipment()
    assert lacks_approval(context, shipment, [scene.pull]) != counts


def test_f6_a_token_that_cannot_write_is_told_the_permission_and_tries_once(scene):
    token = None
    if scene.kind == "gitea":
        token = scene.server.new_token("bot", "read:repository", "read:issue", "read:user")
    else:
        scene.server.read_only = True
    forge = scene.connect(token)
    assert forge.comments(scene.pull) == []
    assert not forge.repository(scene.name).can_push
    needs = rf"{scene.variable}.* needs .*(write|scope api)"
    with pytest.raises(Refused, match=needs):
        forge.submit_review(scene.pull, "request_changes", "the review", [ADDED, CONTEXT])
    if scene.kind != "gitea":
        assert len([call for call, _ in scene.server.log if call.method != "GET"]) == 1
    with pytest.raises(Refused, match=needs):
        forge.set_status(scene.pull, "failure", "One blocker", None)


@pytest.mark.parametrize("scene", ["gitea"], indirect=True)
@pytest.mark.parametrize(("late", "left"), [([ADDED], 1), ([], 2)])
def test_a_late_review_leaves_one_copy_unless_a_thread_would_be_lost(scene, late, left):
    forge, pull, context = scene.forge, scene.pull, MagicMock()
    context.services.forges.of.return_value = forge
    context.guard.write = lambda write, *given: write(*given)
    body = stamp_markdown("Changes are needed.", f"{REVIEW}1", forge.dialect)
    for inline in ([ADDED], late):
        forge.submit_review(pull, "request_changes", body, inline)
    scene.server.reply(scene.theirs, "author", scene.theirs.inline[0], "Is it?")

    remove_duplicates(context, pull, forge.comments(pull), None)

    assert sorted(scene.bodies()) == sorted([body] * left + [ADDED.body, "Is it?"])
    assert scene.stance() == "CHANGES_REQUESTED"

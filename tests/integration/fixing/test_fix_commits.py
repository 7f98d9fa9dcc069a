import pytest

from council_bot.work.guard import Guard
from tests.support.building import write
from tests.support.fixing import FAULTS, Script, app, checks, mend, round_in, states
from tests.support.model import use
from tests.support.reviews import standing
from tests.support.signing import AUTHOR, new_hash_each_time
from tests.support.world import SHOP, Killed


def told(pull):
    return [comment.body for comment in pull.comments if "council-bot fixed-" in comment.body]


def test_the_commit_and_the_pull_request_say_what_a_fix_changed(world, faulty, iterate):
    config = "module.exports = {extends: ['@commitlint/config-conventional']}"
    world.github.push(SHOP, "main", {"commitlint.config.js": config})
    world.configure(commits={"author": AUTHOR, "sign_off": True})
    said = use("done", title="Stop the overdraft [skip ci]", summary="Fixes #7, as @dana asked.")
    pull = faulty("overdraft", overdraft=[mend("overdraft"), said])
    world.move("PAY-1")
    [finding] = standing(world)
    iterate()
    [run], [comment] = world.runs("iterate"), told(pull)
    text = world.github.hosted(SHOP).git.git("log", "-1", "--format=%B", pull.head).decode()
    subject, body, trailers = text.strip().split("\n\n")
    assert subject == "fix: stop the overdraft (skip ci)"
    problem = " ".join(body.split())
    assert "app.py" in problem and problem.endswith(FAULTS["overdraft"][1])
    assert trailers == (
        f"Refs: PAY-1\nResolves: {finding.id}\nCouncil-Run: {run.id}\nSigned-off-by: {AUTHOR}"
    )
    assert round_in(world, comment.splitlines()[0]).patch.commit == pull.head
    assert ("@dana" in comment, FAULTS["overdraft"][1] in comment) == (False, False)
    for place in ([each.body for each in pull.comments], world.said("PAY-1")):
        assert "".join(place).count("Stop the overdraft") == 1


@pytest.mark.parametrize("forge_lags", [False, True])
def test_a_crash_after_the_push_pushes_and_comments_once(
    world, faulty, iterate, monkeypatch, forge_lags
):
    pull, made = faulty("overdraft"), new_hash_each_time(monkeypatch)
    world.move("PAY-1")
    write, pushes, git = Guard.write, [], world.github.hosted(SHOP).git
    reviewed = pull.head

    def show(head):
        pull.head = head
        git.git("update-ref", "refs/pull/1/head", head)

    def push_and_die(guard, action, *arguments, **options):
        result = write(guard, action, *arguments, **options)
        if action.__name__ == "push":
            pushes.append(arguments[1])
            show(reviewed if forge_lags and len(pushes) == 1 else pushes[0])
            if len(pushes) == 1:
                raise Killed
        return result

    monkeypatch.setattr(Guard, "write", push_and_die)
    assert round_in(world, iterate()).patch.commit
    assert made == [pull.head] == [run.patch.commit for run in world.runs("iterate")]
    assert len(told(pull)) == 1


def test_a_fix_that_cannot_be_signed_is_only_suggested(world, faulty, iterate, tmp_path):
    world.configure(commits={"sign": "ssh", "signing_key": str(tmp_path / "missing")})
    pull = faulty("overdraft")
    head, said = pull.head, iterate()
    run = round_in(world, said)
    assert (states(run), run.patch.dry_run) == (["planned"], False)
    assert "commits.signing_key" in said
    assert (pull.head, told(pull)) == (head, [])


SCRIPT = "echo Releasing the shop\necho Tagging the commit\necho Done\n"
RENAME = [
    write("bin/publish", SCRIPT.replace("Done", "Published")),
    use("delete_file", path="release"),
    write("bin/notes.md", "How to publish.\n"),
]
RUNS_IT = "python3 -m app && { [ -e release ] || $(echo bin/p*); }"


@pytest.mark.parametrize("where", ["a work tree", "a pull request"])
def test_a_renamed_script_can_still_run(world, iterate, council_bot, repo, monkeypatch, where):
    world.configure(council=checks(RUNS_IT))
    world.model.script = Script(overdraft=[mend("overdraft"), *RENAME])
    files = app("overdraft") | {"release": SCRIPT}
    if where == "a work tree":
        repo.write(files)
        (repo.path / "release").chmod(0o755)
        repo.commit({})
        said = council_bot("iterate", repo.path).out
        repo.git("add", "--all")
        listed = repo.git("ls-files", "--stage", "bin")
    else:
        hosted = world.github.hosted(SHOP).git
        git, entry = hosted.git, b'%d inline "release"'

        def with_mode(*words, stdin=b""):
            return git(*words, stdin=stdin.replace(entry % 100644, entry % 100755))

        monkeypatch.setattr(hosted, "git", with_mode)
        pull = world.pull("PAY-1", files)
        said = iterate()
        listed = git("ls-tree", pull.head, "bin/").decode()
    assert [line[:6] for line in listed.splitlines()] == ["100644", "100755"], said

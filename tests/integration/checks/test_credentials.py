import asyncio
import base64
import os

import pytest

from council_bot.config.operator import Config, ForgeSettings
from council_bot.errors import Refused
from council_bot.work.copies import Setup, SetupFailed
from council_bot.work.runners import copies_of
from integrations.checks.credentials import Credentials, own_variables
from integrations.forges.registry import KINDS, secret_variables
from tests.support.copies import Box, Project, run
from tests.support.fixing import Script, app, checks
from tests.support.world import SHOP

SECRET = "quiet/harbour+lantern-42"
SANDBOXES = ["bubblewrap", "none", ("env",)]
# The ways in which package managers keep a login.
LEAVES = """
    echo "token=$INDEX_TOKEN" | tee .npmrc "$HOME/.netrc"
    for user in a ab abc; do printf "$user:$INDEX_TOKEN" | base64; done > auth.txt
    mkdir -p deep/closed && printf '\\0%s\\0' "$INDEX_TOKEN" > deep/closed/cache.db
    chmod 400 deep/closed/cache.db && chmod 500 deep/closed
    ln -s "$INDEX_TOKEN" link; mkdir "$(printf "$INDEX_TOKEN" | base64)"
"""
LOOKS = "env; ls -l; cat .npmrc $HOME/.netrc deep/closed/cache.db; base64 -di auth.txt"


@pytest.fixture(autouse=True)
def token(monkeypatch, bwrap):
    monkeypatch.setenv("INDEX_TOKEN", SECRET)


def with_token(folder, command, kind="none", credentials=("INDEX_TOKEN",), **settings):
    return Box(folder).run(command, kind, credentials=credentials, **settings)


def failure_of(folder, setup, *kind, **settings):
    with pytest.raises(SetupFailed) as failure:
        with_token(folder, "true", *kind, setup=setup, **settings)
    return failure.value.output


@pytest.mark.parametrize("kind", SANDBOXES)
def test_setup_gets_a_credential_and_leaves_none_for_a_check(kind, tmp_path):
    setup = f'{LEAVES}\ntest "$INDEX_TOKEN $STAGE" = "{SECRET} two words"'
    seen = with_token(tmp_path, LOOKS, kind, setup=setup, env={"STAGE": "two words"}).output
    assert "STAGE=two words" in seen and "token=" + "*" * len(SECRET) in seen
    assert "harbour" not in seen and base64.b64encode(SECRET.encode()).decode() not in seen
    [kept] = tmp_path.glob("copies/trees/*/tree/code/auth.txt")
    assert all("****" in line for line in kept.read_text().splitlines())


def test_a_dummy_in_env_is_for_the_checks_alone(tmp_path):
    setup = Setup(fetch=f'test "$INDEX_TOKEN" = "{SECRET}"', build='test "$INDEX_TOKEN" = dummy')
    ended = with_token(tmp_path, "echo $INDEX_TOKEN", setup=setup, env={"INDEX_TOKEN": "dummy"})
    assert ended.output == "dummy\n"


def test_no_file_is_changed_through_a_link(tmp_path):
    (tmp_path / "tree").mkdir()
    (tmp_path / "own").write_text(SECRET)
    (tmp_path / "tree" / "file").symlink_to(tmp_path / "own")
    (tmp_path / "tree" / "folder").symlink_to(tmp_path)
    Credentials(["INDEX_TOKEN"], os.environ).remove_from(tmp_path / "tree")
    assert (tmp_path / "own").read_text() == SECRET


def test_the_password_of_an_address_is_hidden_by_itself_too():
    credentials = Credentials(["URL"], {"URL": "https://ci:long%2Fpassword@index.test/simple"})
    assert "password" not in credentials.mask("long/password and long%2Fpassword")


@pytest.mark.parametrize(
    ("value", "said"),
    [("", "not set (INDEX_TOKEN)"), ("short", "under 8"), ("https://ci:pw@index.test", "under 8")],
)
def test_setup_does_not_start_without_a_usable_credential(value, said, monkeypatch, tmp_path):
    monkeypatch.setenv("INDEX_TOKEN", value)
    assert said in failure_of(tmp_path, f"touch {tmp_path}/ran")
    assert not (tmp_path / "ran").exists()


def test_neither_a_reviewer_nor_the_dependency_cache_gets_one(tmp_path):
    project = Project(tmp_path, {"app.py": ""})
    project.configure(setup=LEAVES, credentials=["INDEX_TOKEN"])
    assert "token=***" in run(project.runner({"app.py": "x = 1\n"}), LOOKS).output
    kept = [p for p in (project.wiring.state_dir / "copies").rglob("*") if p.is_file()]
    assert kept and not any(b"harbour" in path.read_bytes() for path in kept)
    assert "harbour" not in project.services().masker.mask(f"It is {SECRET}.")

    project.configure(setup="echo refused $INDEX_TOKEN; false", credentials=["INDEX_TOKEN"])
    with pytest.raises(Refused, match="refused") as refusal:
        run(project.runner({"app.py": "x = 2\n"}, branch="other"), "true")
    assert "harbour" not in str(refusal.value)


INSTALLS = {
    "install.sh": "mkdir -p vendor && sh hook.*",
    "hook.sh": 'echo "base ${INDEX_TOKEN:+with}" > vendor/made',
    "package.json": "{}",
    "app.py": "",
}
HOOK = {"hook.sh": 'echo "branch ${INDEX_TOKEN:+with}" > vendor/made'}
MANIFEST = {"package.json": "{ }"}


@pytest.mark.parametrize(
    ("change", "fork", "made"),
    [
        ({"app.py": "x = 1"}, None, "base with"),
        (HOOK, None, "branch "),
        (MANIFEST, None, "base "),
        (HOOK | MANIFEST, "stranger/shop", "base with"),
        ({"install.sh": "false"}, "stranger/shop", "base with"),
    ],
)
def test_credentials_meet_only_the_bases_files_and_a_fork_installs_nothing(
    tmp_path, change, fork, made
):
    project = Project(tmp_path, INSTALLS)
    project.configure(setup="sh install.sh", credentials=["INDEX_TOKEN"])
    copies = copies_of(project.services(), *project.propose(change, fork=fork))
    assert asyncio.run(copies.analyze("cat vendor/made >&2", {})).ended.output == f"{made}\n"


def test_a_changes_own_setup_starts_with_the_bases_downloads(tmp_path):
    download = '[ -z "$INDEX_TOKEN" ] || { mkdir -p ~/.cache/pip; echo private > ~/.cache/pip/a; }'
    project = Project(tmp_path, {"wanted": "a"})
    project.configure(
        setup=f"{download}; cp ~/.cache/pip/$(head -c 1 wanted) got", credentials=["INDEX_TOKEN"]
    )
    assert run(project.runner({"wanted": "a, edited"}), "cat got").output == "private\n"
    with pytest.raises(Refused, match=r"checks\.credentials"):
        run(project.runner({"wanted": "b"}, branch="other"), "true")


@pytest.mark.parametrize(("change", "made"), [({}, "base with"), (HOOK, "branch ")])
def test_a_fix_gives_credentials_only_to_the_bases_scripts(world, change, made):
    world.github.push(SHOP, "main", INSTALLS)
    check = f"grep -qx '{made}' vendor/made && python3 -m app"
    setup = {"setup": "sh install.sh", "credentials": ["INDEX_TOKEN"]}
    world.configure(checks=setup, council=checks(check))
    world.model.script = Script()
    world.pull("PAY-1", change | app("overdraft"))
    world.command("PAY-1", "/jira:iterate")
    [fix] = world.runs("iterate")
    assert fix.patch.checks == [f"{check}: passed"]


def test_other_variables_get_other_dependencies(tmp_path):
    project = Project(tmp_path, {"app.py": ""})
    for stage in ("one", "two"):
        project.configure(setup='echo "$STAGE" > "$HOME/made"', env={"STAGE": stage})
        runner = project.runner({"app.py": "x = 1\n"}, branch=stage)
        assert run(runner, "cat $HOME/made").output == f"{stage}\n"


@pytest.mark.parametrize("kind", SANDBOXES)
def test_setup_never_gets_a_secret_of_the_bots_own(kind, monkeypatch, tmp_path):
    monkeypatch.setenv("GITHUB_TOKEN", SECRET)
    said = failure_of(tmp_path, "true", kind, credentials=["INDEX_TOKEN", "GITHUB_TOKEN"])
    assert "GITHUB_TOKEN" in said and "own secrets" in said


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("token_env", [None, "FORGE_KEY"])
def test_each_forges_token_is_the_bots_own(kind, token_env):
    forge = ForgeSettings(kind=kind, url="https://forge.test", token_env=token_env)
    assert secret_variables(forge)[0] in own_variables(Config(forges=[forge]))


def test_a_secret_that_the_bot_does_not_use_may_go_to_setup():
    own = own_variables(Config(forges=[{"kind": "gitea", "url": "https://forge.test"}]))
    assert not own & {"GITHUB_TOKEN", "GITEA_NPM_TOKEN", "AWS_SECRET_ACCESS_KEY", "HTTPS_PROXY"}
    assert "AWS_SECRET_ACCESS_KEY" in own_variables(Config(provider="bedrock"))

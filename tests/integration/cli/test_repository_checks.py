import json
from pathlib import Path

import pytest

from council_bot.config.load import read_config
from tests.support.fixing import Script, app, checks, edit, mend, states
from tests.support.repos import Repo
from tests.support.world import SHOP

NODE = {"package-lock.json": "{}", "package.json": json.dumps({"scripts": {"test": "jest"}})}


def lines(result, name):
    return [line for line in result.out.splitlines() if line[6:].startswith(name)]


@pytest.mark.parametrize("listed", [SHOP, "acme/*"])
def test_doctor_runs_the_checks_only_when_asked(council_bot, world, server_on_path, listed):
    own = "council: {auto_fix: {checks: [test -e made, 'echo no $STAGE; false']}}"
    world.github.push(SHOP, "main", {".jira/council-config.yaml": own})
    settings = {"match": SHOP, "checks": {"setup": "touch made", "env": {"STAGE": "luck"}}}
    world.configure(repositories=[settings], projects={"PAY": {"repositories": [listed]}})
    assert council_bot("doctor").code == 0
    result = council_bot("doctor", "--checks")
    setup, passed, failed = lines(result, f"checks of {SHOP}")
    assert (result.code, setup[:2], passed[:2], failed[:4]) == (2, "ok", "ok", "FAIL")
    assert "main" in failed and failed.endswith("no luck")


def test_doctor_names_a_missing_credential_and_sandbox(council_bot, world, server_on_path):
    own = {"credentials": ["INDEX_TOKEN"], "sandbox": ["no-such-wrapper"]}
    world.configure(repositories=[{"match": SHOP, "checks": own}])
    result = council_bot("doctor")
    assert "INDEX_TOKEN" in lines(result, "credentials of")[0] and result.code == 2
    assert "no-such-wrapper" in lines(result, "sandbox of")[0]


def test_doctor_fails_when_setup_would_get_the_forges_token(council_bot, world, server_on_path):
    world.configure(checks={"credentials": ["GITHUB_TOKEN"]})
    result = council_bot("doctor")
    said = lines(result, "credentials of")[0]
    assert result.code == 2 and "GITHUB_TOKEN" in said and "own secrets" in said


def test_doubtful_values_still_load_and_get_a_warning(
    council_bot, world, server_on_path, monkeypatch, caplog, tmp_path
):
    env = {"A": "$VAR", "B": "x/${VAR}", "C": "~/cache", "PRICE": "5$", "RANGE": "~1.2"}
    own = {"match": SHOP, "checks": {"env": env}}
    world.configure(checks={"timeout": 1e30, "run_timeout": 86_400}, repositories=[own])
    result = council_bot("doctor")
    (too_long,) = lines(result, "settings of all repositories")
    assert too_long.startswith("warn") and "`checks.timeout` is 1e+30 seconds" in too_long
    named = [line.split("`")[1] for line in lines(result, f"settings of {SHOP}")]
    assert (named, result.code) == (["checks.env.A", "checks.env.B", "checks.env.C"], 0)

    monkeypatch.setenv("REDIS_URL", f"unix://{tmp_path}/redis")  # `world` stands in for this server
    monkeypatch.setattr("workers.service.supervise", lambda children: None)
    monkeypatch.setattr("workers.service.start_logging", lambda mask: None)
    council_bot("poll")
    assert "`checks.timeout`" in caplog.text and "`checks.env.A`" in caplog.text


def test_init_guesses_no_setup_and_no_checks(council_bot, world, tmp_path):
    world.github.push(SHOP, "main", NODE)
    path = tmp_path / "new.yaml"
    flags = ("--repository", f"{world.github.url}/{SHOP}", "--forge", "github", "--lead", "mara")
    result = council_bot("init", "--project", "PAY", "--config", str(path), *flags)
    assert result.code == 0, result.err
    entry = read_config(path.read_bytes(), path.name).repositories[0]
    assert (entry.checks.setup, entry.council.auto_fix.all_checks) == (None, [])


def test_a_fix_runs_the_checks_of_the_parts_that_it_touches(world):
    parts = [
        {"paths": ["/app.py"], "checks": ["python3 -m app"]},
        {"paths": ["api/"], "checks": ["python3 -m api.main"]},
        {"paths": ["web/"], "checks": ["false"]},
    ]
    world.github.push(SHOP, "main", {"api/main.py": "limit = 1\n"})
    world.configure(council=checks(checks_by_path=parts))
    world.model.script = Script(leak=[mend("leak"), edit("1", "2", "api/main.py")])
    world.pull("PAY-1", app("leak"))
    world.move("PAY-1")
    world.command("PAY-1", "/jira:iterate")
    [run] = world.runs("iterate")
    assert states(run) == ["applied"]
    assert run.patch.checks == ["python3 -m app: passed", "python3 -m api.main: passed"]


@pytest.mark.parametrize("origin", ["{url}/acme/shop.git", "git@work:acme/shop.git"])
def test_a_clone_gets_the_settings_of_its_origin(council_bot, world, tmp_path, origin):
    repo = Repo(tmp_path / "clone")
    repo.commit(app("leak"))
    repo.git("remote", "add", "origin", origin.format(url=world.github.url))
    own = {"checks": {"setup": "touch made"}, "council": checks("test -e made && python3 -m app")}
    other = {"match": "acme/other", "checks": {"setup": "false"}}
    world.configure(checks={"setup": "false"}, repositories=[{"match": SHOP, **own}, other])
    world.model.script = Script()
    result = council_bot("iterate", str(tmp_path / "clone"))
    assert "python3 -m app: passed" in result.out, result.out + result.err
    assert "mended" in Path(tmp_path / "clone" / "app.py").read_text()

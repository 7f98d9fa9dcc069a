import json

import pytest

from council_bot.change.diff import ChangedFile
from council_bot.config.council import Council
from council_bot.council.plan import Flags, Signals, make_plan
from tests.support.reviewing import CODE, DIVISION, SECURITY, STANDARD, asked_of, roles

EVERY_FIELD = ["api/cache.sql", "page.html", "README.md", "package.json"]


def planned(paths=EVERY_FIELD, lines=1, labels=(), disagree=False, **flags):
    files = [ChangedFile(path, "modified", lines, 0) for path in paths]
    return make_plan(Council(), Flags(**flags), Signals(files, labels, disagree), with_model=True)


def short(plan):
    return " ".join(member.name.partition("-")[0] for member in plan.members)


PRESETS = {
    "quick": (60, "code test", None, "blackboard"),
    "standard": (180, "code security test performance", None, "blackboard"),
    "security": (300, "security code api", SECURITY, "blackboard"),
    "performance": (300, "performance code database caching", "performance-analyst", "blackboard"),
    "full": (600, "code security test performance accessibility api docs", None, "blackboard"),
    "architecture": (
        300,
        "architecture code structure api database",
        "architecture-reviewer",
        "six-thinking-hats",
    ),
    "pre-merge": (90, "code security", None, "rapid-fire"),
    "compliance": (600, "security code accessibility docs dependency", None, "expert-panel"),
    "builder": (300, "architecture security database code structure ui", None, "expert-panel"),
    "single": (180, "generalist", None, "rapid-fire"),
}


@pytest.mark.parametrize("preset", PRESETS)
def test_each_preset_seats_and_asks_its_members(review_cart, model, cart, preset):
    plan = planned(preset=preset)
    assert (plan.timeout, short(plan), plan.lead, plan.protocol) == PRESETS[preset]
    cart.commit(dict.fromkeys(EVERY_FIELD, "text\n"))
    result = review_cart("--preset", preset.upper()).json
    assert {vote["member"]: vote["weight"] for vote in result["votes"]} == pytest.approx(
        plan.weights
    )
    assert [role for role in roles(model) if not role.endswith("-hat")] == sorted(plan.weights)


def test_compliance_has_its_own_bar_which_flags_outrank():
    own, given = planned(preset="compliance"), planned(preset="compliance", threshold=0)
    assert (own.threshold, own.scoring, given.threshold) == (0.9, "pass-fail", 0)


@pytest.mark.parametrize(
    ("alias", "name"),
    [
        ("quality-critic", CODE),
        ("security-reviewer", SECURITY),
        ("Security-Guard", SECURITY),
        ("architect", "architecture-reviewer"),
        ("db-whisperer", "database-reviewer"),
        ("ui-artisan", "ui-reviewer"),
        ("structure-warden", "structure-reviewer"),
    ],
)
def test_an_alias_names_the_same_seat(alias, name):
    plan = planned(members=(alias, name), lead=alias)
    assert (list(plan.weights), plan.lead) == ([name], name)


@pytest.mark.parametrize(
    ("paths", "more", "preset", "protocol"),
    [
        (["auth/x.py", "docs/design/x.md"], {}, "security", "red-blue-team"),
        (["Payments.py"], {"labels": ["architecture"]}, "security", "red-blue-team"),
        (["secrets.py"], {}, "security", "red-blue-team"),
        (["authorization.py"], {}, "security", "red-blue-team"),
        (["DESIGN.md"], {"labels": ["contentious"]}, "architecture", "six-thinking-hats"),
        (["x.py"], {"labels": ["Architecture"]}, "architecture", "six-thinking-hats"),
        (["x.py"], {"labels": ["contentious"]}, "standard", "delphi"),
        (["x.py"], {"disagree": True}, "standard", "delphi"),
        (["AUTHORS"], {"lines": 99}, "quick", "rapid-fire"),
        (["x.py"], {"lines": 100}, "standard", "expert-panel"),
        (["x.py", "y.py"], {"lines": 250}, "standard", "expert-panel"),
        (["x.py", "y.py"], {"lines": 251}, "full", "blackboard"),
        (["x.py"], {"lines": 900}, "standard", "expert-panel"),
    ],
)
def test_auto_takes_the_first_that_fits_and_seats_security(paths, more, preset, protocol):
    plan = planned(paths, preset="auto", **more)
    assert (plan.preset, plan.protocol) == (preset, protocol)
    assert SECURITY in plan.weights


def test_auto_seats_each_member_whose_paths_are_touched_and_says_why(review_cart, model, cart):
    cart.commit({"orders.ddl": "create table orders ();\n"})
    assert "under 100 lines" in " ".join(review_cart("--preset", "auto", form="text").out.split())
    assert roles(model) == [CODE, "database-reviewer", SECURITY, "test-strategist"]


def test_a_lead_joins_the_members_at_a_fifth_more_weight(review_cart):
    votes = review_cart("--members", "quality-critic", "--lead", "architect").json["votes"]
    assert {v["member"]: v["weight"] for v in votes} == {CODE: 1, "architecture-reviewer": 1.08}


def test_a_member_from_config_sits_with_its_own_brief_weight_and_model(
    review_cart, model, configure
):
    own = {"domain": "licences", "brief": "Mind copyleft.", "model": "claude-haiku-4-5"}
    configure(council={"members": {"counsel": own | {"weight": 0.3}}})
    votes = review_cart("--members", f"{CODE},counsel").json["votes"]
    (counsel,), (code,) = asked_of(model, "counsel"), asked_of(model, CODE)
    assert [vote["weight"] for vote in votes] == [1, 0.3]
    assert (counsel.body["model"], code.body["model"]) == ("claude-haiku-4-5", "claude-sonnet-5-5")
    assert "Mind copyleft." in counsel.role_text
    [told] = [line for line in code.role_text.splitlines() if "licences" in line]
    assert "NOT" in told


def test_a_member_whose_paths_are_untouched_abstains_at_no_cost(review_cart, model):
    result = review_cart("--members", f"{CODE},ui-reviewer,database-reviewer").json
    assert (result["decision"], roles(model)) == ("approved", [CODE])


def test_a_file_that_no_seated_member_covers_is_unread(review_cart, model):
    result = review_cart("--members", "ui-reviewer").json
    assert (result["decision"], result["files"][0]["state"]) == ("reviewed", "unread")
    assert not model.asked


@pytest.mark.parametrize(("other_lines", "narrow"), [(1, False), (2_000, True)])
def test_a_narrow_member_gets_its_own_files_where_that_is_cheaper(
    review_cart, model, cart, other_lines, narrow
):
    cart.commit({"page.html": "<p>Total</p>\n", "notes.txt": "a line of text\n" * other_lines})
    review_cart("--members", f"{CODE},ui-reviewer")
    (asked,) = asked_of(model, "ui-reviewer")
    assert "<p>Total</p>" in asked.shared
    assert "cart.py" in asked.shared
    assert (DIVISION not in asked.shared) == narrow


def test_members_share_one_cached_prefix_and_start_once_it_can_be_read(review_cart, model):
    model.first_token = 0.3
    review_cart()
    prefixes = {
        json.dumps([body["tools"], body["system"], body["messages"][0]["content"][0]])
        for body in (asked.body for asked in model.asked)
    }
    first, *rest = [asked.usage for asked in model.asked]
    assert (len(prefixes), roles(model)) == (1, sorted(STANDARD))
    assert first["cache_read_input_tokens"] == 0
    assert all(usage["cache_read_input_tokens"] > 0 for usage in rest)

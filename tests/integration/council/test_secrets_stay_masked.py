import json
import os
from pathlib import Path

import pytest

from council_bot.change.source import MASK
from tests.support.model import error, report, use
from tests.support.reviewing import CART, CODE, TOKEN, asked_of, cast, fault

LINE = f'password = "{TOKEN}"\n'
TELLING = TOKEN[4:20]


def archived():
    files = list(Path(os.environ["COUNCIL_STATE_DIR"]).glob("archive.sqlite*"))
    assert files
    return b"".join(file.read_bytes() for file in files).decode(errors="replace")


@pytest.mark.parametrize("form", ["text", "markdown", "json", "sarif"])
def test_a_secret_reaches_no_prompt_report_or_archive(review_cart, model, cart, form):
    rules = {"council": {"instructions": [{"text": f"Never log {TOKEN}"}]}}
    cart.switch("main")
    old = {"removed.py": LINE, "untouched.py": LINE, "AGENTS.md": LINE}
    cart.commit(old | {".jira/council-config.yaml": json.dumps(rules)})
    cart.branch("leak")
    cart.commit({"cart.py": CART + LINE, "removed.py": None})
    looking = use("read_file", path="untouched.py") + use("search", query="password")
    echo = report([fault(content=f"It shows {TOKEN} to all.")], summary=TOKEN)
    model.script = cast({CODE: [looking, echo], "test-strategist": error(400, message=TOKEN)})

    result = review_cart(form=form)

    assert result.code == 1
    assert [MASK in text for text in asked_of(model, CODE)[1].results] == [True, True]
    for text in (result.out, result.err, archived(), *(asked.text for asked in model.asked)):
        assert TELLING not in text


def test_search_does_not_confirm_a_guess_at_a_secret(review_cart, model, cart):
    cart.commit({"cart.py": CART + LINE})
    guesses = use("search", query=TOKEN[:8]) + use("search", query="ghp_none")
    model.script = cast({CODE: [guesses + use("search", query="prices")]})
    review_cart("--members", CODE)
    right, wrong, ordinary = model.asked[1].results
    assert right == wrong
    assert "cart.py" in ordinary and "cart.py" not in right


@pytest.mark.parametrize("path", ["settings.py", "poetry.lock"])
def test_the_scanners_veto_holds_in_any_file_and_goes_to_no_verifier(
    review_cart, model, cart, path
):
    cart.commit({path: f'key = "{TOKEN}"\n'})
    result = review_cart().json
    assert (result["decision"], result["findings"][0]["file"]) == ("changes_requested", path)
    assert not asked_of(model, "verifier")


def test_another_tools_sarif_cannot_carry_a_secret_in(review_cart, cart, tmp_path):
    cart.commit({"cart.py": CART + LINE})
    place = {"artifactLocation": {"uri": "cart.py"}, "region": {"startLine": 21}}
    hit = {"message": {"text": f"Found {TOKEN}"}, "locations": [{"physicalLocation": place}]}
    log = {"version": "2.1.0", "runs": [{"tool": {"driver": {"name": "other"}}, "results": [hit]}]}
    (tmp_path / "in.sarif").write_text(json.dumps(log))
    result = review_cart("--no-model", "--sarif", tmp_path / "in.sarif")
    assert f"Found {MASK}" in result.out
    assert TELLING not in result.out + archived()

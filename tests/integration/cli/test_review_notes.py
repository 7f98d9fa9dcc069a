import json

from integrations.analyzers.linters.oxlint import Oxlint


def test_a_missing_linter_is_named_for_the_files_that_members_read(
    review_cart, model, cart, monkeypatch
):
    monkeypatch.setattr(Oxlint, "program", lambda self: None)
    cart.switch("main")
    cart.commit({".jira/council-config.yaml": "council: {exclude: [old/]}"})
    cart.switch("work")
    cart.commit({"cart.js": "total();\n", "old/a.js": "a();\n"})
    (note,) = [note for note in review_cart().json["notes"] if "oxlint" in note]
    assert "cart.js" in note and "old/a.js" not in note and Oxlint.how_to_install in note


def test_sarif_paths_of_a_package_are_placed_or_named(review_cart, model, cart, tmp_path):
    cart.commit({"apps/till/src/orders.rb": "pay\n"})
    places = [
        {"artifactLocation": {"uri": uri}, "region": {"startLine": 1}}
        for uri in ("src/orders.rb", "src/gone.rb")
    ]
    results = [{"message": {"text": "Bad"}, "locations": [{"physicalLocation": p}]} for p in places]
    run = {"tool": {"driver": {"name": "scan"}}, "results": results}
    log = tmp_path / "results.sarif"
    log.write_text(json.dumps({"version": "2.1.0", "runs": [run]}))

    result = review_cart("--no-model", "--sarif", log).json

    assert [finding["file"] for finding in result["findings"]] == ["apps/till/src/orders.rb"]
    assert any("no file: src/gone.rb." in note for note in result["notes"])


def test_a_long_rule_gets_the_room_that_short_ones_leave_and_is_named_if_cut(
    review_cart, model, cart
):
    long = "Be exact.\n" * 1500 + "Count in cents."
    cart.switch("main")
    cart.commit({"AGENTS.md": "No tabs.", "REVIEW.md": long, "web/AGENTS.md": "Use rem.\n" * 9000})
    cart.switch("work")
    assert not any("too long" in note for note in review_cart().json["notes"])
    assert "Count in cents." in model.asked[0].shared
    assert "Use rem." not in model.asked[0].shared

    cart.commit({"web/a.css": "a {}\n"})
    assert any("from web/AGENTS.md" in note for note in review_cart().json["notes"])

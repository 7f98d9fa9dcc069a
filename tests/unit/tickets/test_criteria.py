import pytest
from hypothesis import given
from hypothesis import strategies as st

from council_bot.domain.ticket import Status, Ticket
from council_bot.errors import TooLarge
from council_bot.tickets.criteria import MAX_CRITERIA, read_statements


def statements(description, field=""):
    status = Status("1", "In Review")
    return read_statements(
        Ticket("1", "PAY-1", "", "PAY", "", description, status, criteria_field=field)
    )


def texts(description, field=""):
    return [each.text for each in statements(description, field)]


def criteria(description, field=""):
    return [each.text for each in statements(description, field) if each.marked]


@pytest.mark.parametrize(
    "title",
    [
        "h2. Acceptance criteria",
        "H4.ACCEPTANCE CRITERIA:",
        "h3. *Acceptance Criteria*",
        "h2. ✅ Acceptance criteria",
        "*Acceptance criteria*",
        "*Acceptance criteria:*",
        "{*}Acceptance criteria{*}:",
        "**Acceptance criteria**:",
        "+*Acceptance criteria*+",
        "_*AC*_",
        "{color:#ff0000}*ACs*{color}",
        "## Acceptance criteria",
        "# Acceptance criteria",
        "\ufeffAcceptance\u00a0criteria:",
        "||Acceptance criteria||",
        "{panel:title=Acceptance criteria|borderStyle=solid}",
    ],
)
def test_criteria_are_found_under_any_usual_title(title):
    assert criteria(f"Intro\r\n* no\r\n\r\n{title}\r\n\r\n* one\r\n* two\r\n") == ["one", "two"]


@pytest.mark.parametrize(
    "form",
    ["* %s", " * %s", "- %s", "# %s", "1. %s", "2) %s", "• %s", "- [ ] %s", "* \\[x\\] %s", "[] %s",
     "(/) %s", "* -%s-", "☑ %s", "|%s|", "\\- %s"],
)  # fmt: skip
@pytest.mark.parametrize("title", ["h2. AC", "*AC*", "## AC"])
def test_each_kind_of_list_gives_its_items(title, form):
    assert criteria(f"{title}\n{form % 'one thing'}\n{form % 'two'}") == ["one thing", "two"]


@pytest.mark.parametrize(
    ("title", "end"),
    [
        ("h2. AC", "h2. Rollout"),
        ("h2. AC", "h3. Technical notes"),
        ("h2. AC", "*Out of scope*"),
        ("h2. AC", "----"),
        ("h2. AC", "Note: ask first"),
        ("*AC*", "*Rollout*"),
        ("AC:", "Rollout:"),
        ("AC:", "\n## Rollout"),
        ("## AC", "## Rollout"),
        ("{panel:title=AC}", "{panel}"),
    ],
)
def test_the_next_section_is_left_out(title, end):
    assert criteria(f"{title}\n* one\n{end}\n* other") == ["one"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("* Export has:\n** name\n** date\n* Fast", ["Export has: name; date", "Fast"]),
        ("1. Export has\n   - name\n2. Fast", ["Export has: name", "Fast"]),
        ("# Export has\n## name\n#* date", ["Export has: name; date"]),
        ("* A long\nline\n\nThanks all!", ["A long line", "Thanks all!"]),
        ("Admins can:\n* add\n* remove", ["Admins can: add", "Admins can: remove"]),
        ("h3. Web\n* a\nh3. API\n* b", ["a", "b"]),
        (
            "Given a\nAnd b\nWhen c\nThen d\nGiven e\nThen f",
            ["Given a And b When c Then d", "Given e Then f"],
        ),
        ("* *Given* a\n* *When* b\n* *Then* c\n* Logged", ["Given a When b Then c", "Logged"]),
        (
            "*Scenario 1: A*\nGiven a\n\nThen b\n*Scenario 2: B*\nWhen c",
            ["Scenario 1: A Given a Then b", "Scenario 2: B When c"],
        ),
        (
            "{code}\nScenario: A\n  Given a_b\n  Then c\nScenario: B\n{code}",
            ["Scenario: A Given a_b Then c", "Scenario: B"],
        ),
        (
            "* When empty, hide it\n* When full, show it",
            ["When empty, hide it", "When full, show it"],
        ),
        ("Given a, when b, then c\nWhen d, then e", ["Given a, when b, then c", "When d, then e"]),
        ("||No||What||\n|1|Fast|", ["1 | Fast"]),
        ("||Kriterium|Schnell|", ["Kriterium | Schnell"]),
        ("* TBD", []),
        ("Fast\nOrder details: all shown", ["Fast", "Order details: all shown"]),
    ],
)
def test_lines_that_belong_together_are_one_statement(text, expected):
    assert texts(text) == expected


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("*Never* _ever_ {color:red}fails{color}", "Never ever fails"),
        ("{{GET /users/{id}}} calls {{__init__}}", "GET /users/{id} calls __init__"),
        ("max_retry_count is 2 * 3 * 4 in C++", "max_retry_count is 2 * 3 * 4 in C++"),
        ("__init__ runs", "__init__ runs"),
        (
            "As in [spec|https://a.example] !s.png|width=2!",
            "As in spec (https://a.example)",
        ),
        ("[https://a.example|https://a.example|smart-link]", "https://a.example"),
        ("PAY\\-1 gives \\[\\]", "PAY-1 gives []"),
    ],
)
def test_markup_is_taken_off(markup, text):
    assert criteria(f"AC:\n* {markup}") == [text]


def test_the_field_outranks_the_description_unless_it_is_empty():
    assert criteria("AC:\n* described", field="* one\ntwo") == ["one two"]
    assert texts("AC:\n* described", field="h3. Akzeptanzkriterien\nOne") == ["One"]
    assert criteria("AC:\n* described", field=" \nN/A") == ["described"]


@pytest.mark.parametrize("header", ["h3. Loading", "# Loading", "--- Loading", "*Loading*"])
def test_a_header_in_the_field_is_no_criterion(header):
    assert criteria("", field=f"{header}\n- It spins\n- It stops") == ["It spins", "It stops"]


def test_only_what_has_no_layout_is_prose():
    found = statements("Bitte.\n* Liste\nh2. Akzeptanzkriterien\nSchnell")
    assert [(each.prose, each.marked) for each in found] == [(True, False), *[(False, False)] * 2]


def test_prose_about_criteria_is_no_title():
    assert criteria("The acceptance criteria will follow.\nAC power is lost\n* one") == []


def test_too_many_criteria_are_refused():
    with pytest.raises(TooLarge, match=f"{MAX_CRITERIA + 1}.*{MAX_CRITERIA}"):
        criteria("AC:\n" + "".join(f"* item {n}\n" for n in range(MAX_CRITERIA + 1)))


PIECES = ["AC:", "h2. ", "* ", "** ", "# ", "\n", "\r\n", "Given ", "Then ", "Scenario", "{code}",
          "{panel}", "{{", "}}", "[", "]", "|", "\\", "*", "_", "-", "x", " ", ":", "AC1"
]  # fmt: skip


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=40).map("".join))
def test_any_text_gives_single_lines(text):
    found = texts(f"AC:\n{text}") + texts("", field=text)
    assert all(each and each == each.strip() and "\n" not in each for each in found)


@given(st.lists(st.from_regex(r"x[a-z]{1,8}( [a-z]{1,8}){0,3}", fullmatch=True), unique=True))
def test_bullets_come_back_as_written(items):
    assert criteria("h2. AC\n" + "\n".join(f"* {item}" for item in items)) == items

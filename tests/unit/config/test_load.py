import pytest
from hypothesis import given
from hypothesis import strategies as st

from council_bot.config.council import Council
from council_bot.config.load import layered, project_council, read_config, read_repository_config
from council_bot.config.operator import Config
from council_bot.config.reader import MAX_BYTES, MAX_DEPTH, MAX_VALUES
from council_bot.config.values import nearest
from council_bot.errors import ConfigError
from council_bot.members.catalogue import Catalogue

SAMPLE = """\
council:
  default_preset: standard
  voting: {approval_threshold: 0.75, require_security_approval: true, min_confidence: 0.5}
  output: {add_inline_comments: true, max_inline_comments: 20}
  jira: {sync_enabled: true}
  auto_fix: {checks: ["ruff check ."], skip_patterns: [], min_confidence: 0.85}
limits: {usd_per_run: 5, usd_per_day: 100}     # operator only, like all outside council:
sandbox: bubblewrap                            # or none, or a wrapper command as a list
"""


def read(text):
    return read_config(text.encode(), "c.yaml", Catalogue)


def refusal(text):
    with pytest.raises(ConfigError) as caught:
        read(text)
    return str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_file_loads_however_it_was_saved(encoding, ending):
    config = read_config(SAMPLE.replace("\n", ending).encode(encoding), "c.yaml")
    assert config == read(SAMPLE)
    assert config.council.auto_fix.checks == ("ruff check .",)
    assert config.council.voting.approval_threshold == 0.75


def test_another_encoding_gets_its_line_and_the_remedy():
    with pytest.raises(ConfigError, match=r"c\.yaml, line 2: .*UTF-8"):
        read_config("council:\n  model: café x\n".encode("cp1252"), "c.yaml")


@pytest.mark.parametrize(
    "text", ["", "---\n", "# none\n", "council:\n  voting:\n  # a: 1\nlimits:"]
)
def test_empty_files_and_sections_mean_the_defaults(text):
    assert read(text) == Config()


def test_letter_case_does_not_matter_in_keys_choices_and_names():
    config = read(
        "Council:\n  default_preset: Quick\n  depth: DEEP\n"
        "  members: {Code-Reviewer: {veto: None, scopes: Quality}}\n"
        "projects: {pay: {preset: Full, ship: {merge_method: Rebase}}, no: }\n"
        "sandbox: None\ndigest: {timezone: europe/berlin}\n"
        "forges: [{kind: GitHub, url: 'HTTPS://Git.Example/Prefix/'}]"
    )
    assert (config.council.default_preset, config.council.depth) == ("quick", "deep")
    assert config.council.members["code-reviewer"].veto == "none"
    assert config.council.members["code-reviewer"].scopes == ("quality",)
    assert list(config.projects) == ["PAY", "NO"]
    assert config.projects["PAY"].ship.merge_method == "rebase"
    assert (config.sandbox, config.digest.timezone) == ("none", "Europe/Berlin")
    assert (config.forges[0].kind, config.forges[0].url) == ("github", "https://git.example/Prefix")


def test_one_string_stands_for_a_list_and_text_stays_text():
    config = read("council: {auto_fix: {checks: true}}\nsandbox: [nice, -n, 010]")
    assert config.council.auto_fix.checks == ("true",)
    assert config.sandbox == ("nice", "-n", "010")


def test_a_status_copied_from_a_web_page_gets_a_plain_space():
    config = read("projects: {A: {review_status: In\N{NO-BREAK SPACE}QA}}")
    assert config.projects["A"].review_status == "In QA"


def test_anchors_share_settings():
    config = read("projects:\n  A: &a {shadow: yes, groups: x}\n  B: {<<: *a, groups: y}")
    assert (config.projects["B"].shadow, config.projects["B"].groups) == (True, ("y",))


@pytest.mark.parametrize(
    ("text", "place", "advice"),
    [
        ("council:\n  votng: {}", "2: council.votng", 'Did you mean "voting"?'),
        ("council:\n\n  depth: depp", "3: council.depth", 'Did you mean "deep"?'),
        ("council:\n  default_preset: quik", "2: council.default_preset", '"quick"?'),
        ("projects:\n  pay:\n    preset: quik", "3: projects.PAY.preset", '"quick"?'),
        (
            "projects:\n  A:\n    council:\n      default_preset: quik",
            "4: projects.A.council.default_preset",
            '"quick"?',
        ),
        (
            "council:\n  presets:\n    x:\n      members: [code-reviwer]",
            "4: council.presets.x.members",
            '"code-reviewer"?',
        ),
        ("council:\n  depth: deep\n  depth: deep", "3: council.depth", "already on line 2"),
        ("projects:\n  PAY:\n  pay:", "3: projects.pay", "already on line 2"),
        ("council:\n\tdepth: deep", "2: depth", "no tab"),
        ("council:\n  depth:\xa0deep\n  model: m", "2", "no-break space"),
        ("council:\n  model: m\n\xa0 depth: [deep", "3", "no-break space"),
        (
            "council:\n  threshold: 1",
            "2: council.threshold",
            '"approval_threshold", under `voting:`',
        ),
        ("council:\ndepth: deep", "2: depth", "under `council:`"),
        ("council:\n  depth:deep", "1: council", "space after each colon"),
        ("council:\n  exclude:\n    - *.lock", "3", "in quotes"),
        ("council:\n  exclude:\n    - !keep.py", "3", "in quotes"),
        ("council:\n  exclude: '!'", "2: council.exclude.0", ".gitignore"),
        ('council:\n  model: "\\U99999999"', "2", "single quotes"),
        ('checks:\n  setup: "a\\0"', "2", "single quotes"),
        ("council:\n  model: [a]", "2: council.model", "one value"),
        ("council:\n  timeout: 5m", "2: council.timeout", "number"),
        ("council:\n  voting:\n    min_confidence: 75", "3: council.voting.min_confidence", "to 1"),
        ("limits:\n  usd_per_run: nan", "2: limits.usd_per_run", "finite"),
        ("forges:\n- kind: gitea", "2: forges.0.url", "required"),
        ("forges:\n- kind: gitea\n  url: git.example", "3: forges.0.url", "https://"),
        ("web:\n  public_url: javascript:alert(1)", "2: web.public_url", "https://"),
        ("web:\n  public_url: http://a:port", "2: web.public_url", "https://"),
        ("digest:\n  timezone: Europe/Berln", "2: digest.timezone", '"Europe/Berlin"?'),
        ("digest:\n  cron: daily", "2: digest.cron", "five fields"),
        ("checks:\n  read_only: ~/go", "2: checks.read_only.0", "full path"),
        ("\nsandbox: []", "2: sandbox", "empty"),
        ("sandbox: bubblewarp", "1: sandbox", '"bubblewrap"?'),
    ],
)
def test_a_mistake_gets_file_line_key_and_advice(text, place, advice):
    message = refusal(text)
    assert message.startswith(f"c.yaml, line {place}: ")
    assert advice in message


def test_j15_a_label_with_a_space_is_refused_at_load():
    message = refusal("council:\n  jira:\n    labels:\n      reviewed: needs work")
    assert message.startswith("c.yaml, line 4: council.jira.labels.reviewed: ")
    assert "no space" in message


@pytest.mark.parametrize(
    "text",
    [
        "forges: [{kind: gitea, url: 'https://bot:hunter22@git.example'}]",
        "forges: [{kind: gitea, url: 'https://git.example', token_env: hunter22}]",
        "jira: {token: hunter22}",
        "jira:\n\ttoken: hunter22",
    ],
)
def test_a_pasted_token_is_not_repeated(text):
    assert "hunter22" not in refusal(text)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("#" * (MAX_BYTES + 1), f"{MAX_BYTES // 1024} KB"),
        ("a: " + "[" * 50_000, f" {MAX_DEPTH} "),
        (BOMB, f"{MAX_VALUES:,}"),
        ("council: &a {<<: *a}", f"{MAX_VALUES:,}"),
    ],
    ids=["size", "nesting", "aliases", "loop"],
)
def test_a_file_past_a_limit_is_refused(text, limit):
    assert limit in refusal(text)


WORDS = "council: projects: sandbox: depth: <<: - ? [ ] { } , &a *a !!set !!null ~ x 1 ' | --- %"


@given(st.lists(st.sampled_from([*WORDS.split(), "\n", "\n ", "\t", '"\\U99999999"', '"\\ud800"'])))
def test_any_text_loads_or_gets_a_message(words):
    try:
        assert isinstance(read(" ".join(words)), Config)
    except ConfigError as error:
        assert str(error).startswith("c.yaml, line ")


def test_an_operators_key_in_a_repository_has_no_effect_and_is_named():
    text = b"council: {depth: deep}\nsandbox: none\nlimits: {nonsense: 1}\n"
    council, notes = read_repository_config(text, "r.yaml")
    assert council == Council(depth="deep")
    assert [note.split(": ")[:2] for note in notes] == [
        ["r.yaml, line 2", "sandbox"],
        ["r.yaml, line 3", "limits"],
    ]


@pytest.mark.parametrize(
    ("text", "meant"),
    [(b"\ncouncl: {}", "council"), (b"council:\n  default_preset: quik", "quick")],
)
def test_a_typo_in_a_repository_is_an_error(text, meant):
    with pytest.raises(ConfigError, match=rf'r\.yaml, line 2: .*"{meant}"'):
        read_repository_config(text, "r.yaml", Catalogue)


def test_a_layer_overrides_only_what_it_set():
    first = read(
        "council:\n  depth: deep\n  exclude: [a]\n"
        "  output: {mode: inline, max_inline_comments: 3}\n"
        "  members: {architect: {weight: 2, model: m}, generalist: {weight: 3}}"
    ).council
    second = read(
        "council:\n  depth:\n  exclude: [b]\n  output: {mode: both}\n"
        "  members: {Architect: {weight: 1}}"
    ).council
    both = layered(first, second)
    assert (both.depth, both.exclude) == ("deep", ("a", "b"))
    assert (both.output.mode, both.output.max_inline_comments) == ("both", 3)
    assert (both.members["architect"].weight, both.members["architect"].model) == (1, "m")
    assert both.members["generalist"].weight == 3
    assert layered(Council(model="kept"), both).model == "kept"


def test_a_project_may_use_a_preset_from_the_main_section():
    config = read("council: {presets: {mine: {members: architect}}}\nprojects: {A: {preset: mine}}")
    assert project_council(config, config.projects["A"]).default_preset == "mine"


def test_the_choices_are_listed_when_none_is_close():
    assert "quick, full" in nearest("zzz", ["quick", "full"])


def test_the_instructions_of_operator_project_and_repository_add_up():
    config = read(
        "council: {instructions: [{text: All}]}\n"
        "projects: {PAY: {council: {instructions: [{text: Project}]}}}"
    )
    operators = project_council(config, config.projects["PAY"])
    own = read("council: {instructions: [{text: All}, {text: Own, paths: [a/]}]}").council
    assert [rule.text for rule in layered(operators, own).instructions] == ["All", "Project", "Own"]
    assert layered(operators, Council(instructions=())).instructions == operators.instructions


def test_a_blank_command_is_no_check():
    text = "council: {auto_fix: {checks: [''], checks_by_path: [{paths: [a/], checks: [' ']}]}}"
    assert read(text).council.auto_fix.all_checks == []


@pytest.mark.parametrize(
    "text", ["council: {auto_fix: {checks_by_path: [{paths: []}]}}", "sandbox: ['']"]
)
def test_an_empty_list_is_named_in_plain_words(text):
    assert "empty" in refusal(text)

import pytest

from council_bot.domain.pull_request import Remote
from council_bot.errors import ConfigError
from integrations.git.command import GitCommand
from integrations.git.network import connected
from integrations.proxies import proxy_for
from workers.credentials import secret_values


@pytest.mark.parametrize(
    ("host", "direct", "proxied"),
    [
        (
            "git.corp.example",
            "* corp.example .corp.example *.corp.example GIT.Corp.Example. git.corp.example:443 "
            'https://git.corp.example/ a;corp.example "a,corp.example"',
            "orp.example git.corp git.corp.example:8443 10.0.0.0/8 <local> [ a:b .",
        ),
        ("10.1.2.3", "10.1.2.3 10.0.0.0/8 10.* 10.1.2.3:443", "10.1.2.30 1.* ::/0 2.3"),
        ("[fd00::1]", "fd00::1 [fd00::1] fd00::/8", "::1 10.0.0.0/8"),
    ],
)
def test_the_forms_of_no_proxy(host, direct, proxied):
    def is_direct(entry):
        return not proxy_for(f"https://{host}/x", {"HTTPS_PROXY": "p:3128", "NO_PROXY": entry})

    assert list(filter(is_direct, f"{direct} {proxied}".split())) == direct.split()


def test_the_schemes_own_variable_wins_and_then_lower_case():
    environ = {"ALL_PROXY": "socks5://all", "HTTPS_PROXY": "upper:1", "https_proxy": "lower:1/"}
    assert proxy_for("https://h", environ).url == "http://lower:1"
    assert proxy_for("http://h", environ).url == "socks5://all:1080"


@pytest.mark.parametrize("login", ["bot:p@ss", "bot:p%40ss"])
def test_a_password_works_encoded_or_not(login):
    assert proxy_for("http://h", {"http_proxy": f"{login}@p:1"}).url == "http://bot:p%40ss@p:1"


@pytest.mark.parametrize("value", ["http://", "p:port", "p:99999", "a b", "[", "http://p/x.pac"])
def test_what_is_no_proxy_address_is_refused(value):
    with pytest.raises(ConfigError, match="HTTPS_PROXY"):
        proxy_for("https://h", {"HTTPS_PROXY": value})


def test_the_quotes_that_an_env_file_leaves_are_no_part_of_the_address():
    assert proxy_for("http://h", {"http_proxy": '"http://p:1"'}).url == "http://p:1"


def test_git_gets_its_client_certificate_and_its_own_authority(tmp_path):
    own = {"GIT_SSL_CERT": "/bot.pem", "GIT_SSL_KEY": "/bot.key", "GIT_SSL_CAINFO": "/git.pem"}
    git = connected(GitCommand(tmp_path, {}), Remote("https://h/x"), own | {"SSL_CERT_FILE": "/a"})
    assert own.items() <= git.environ.items()


def test_a_proxy_written_with_https_is_told_that_most_need_http():
    plain, secure = (
        proxy_for("https://h", {"HTTPS_PROXY": f"{s}://p:1"}) for s in ("http", "https")
    )
    assert "need http://" in secure.advice and "need http://" not in plain.advice


def test_the_secrets_of_proxies_and_gateways_are_masked_but_not_a_teams_name():
    environ = {
        "https_proxy": "http://bot:first%40secret@proxy:3128",
        "ANTHROPIC_CUSTOM_HEADERS": "X-Team: payments\nAuthorization: Bearer second-secret",
        "COUNCIL_HOST_HEADERS": "jira.example:8443 CF-Access-Client-Secret: third-secret",
    }
    assert secret_values(environ) == [
        "first%40secret",
        "first@secret",
        "second-secret",
        "third-secret",
    ]

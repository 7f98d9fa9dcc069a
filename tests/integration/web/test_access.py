import os
import re
import socket
from http import HTTPStatus

import httpx2
import pytest

from council_bot.errors import ConfigError
from tests.support.pages import serving
from workers import service
from workers.web import access
from workers.web.access import TOKEN_FILE, pages_token
from workers.wiring import Wiring

TOKEN = "pä:open-sesame"


@pytest.mark.parametrize("path", ["/", "/trends", "/metrics", "/static/style.css", "/runs/a", "/x"])
def test_a_token_guards_every_page(visit, path):
    client = visit(COUNCIL_WEB_TOKEN=TOKEN + "\n")
    refused = client.get(path)
    assert refused.status_code == 401
    assert refused.headers["www-authenticate"].startswith("Basic")
    bearer = {"Authorization": f"bearer {TOKEN}".encode(), "Host": "council.example"}
    assert client.get(path, headers=bearer).status_code in (200, 404)
    assert client.get(path, auth=("anyone", TOKEN)).status_code in (200, 404)


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer wrong", "Basic a", "Basic é", TOKEN])
def test_a_wrong_or_garbled_credential_is_refused(visit, header):
    client = visit(COUNCIL_WEB_TOKEN=TOKEN)
    assert client.get("/", headers={"Authorization": header.encode()}).status_code == 401
    assert client.get("/healthz").status_code == 200


@pytest.mark.parametrize("path", ["/", "/trends", "/rules", "/runs/a", "/x", "/?token=wrong"])
def test_without_a_token_of_the_operators_the_pages_still_need_one(visit, path):
    answer = visit(stranger=True).get(path)
    assert answer.status_code == 401 and "set-cookie" not in answer.headers
    assert "default-src 'none'" in answer.headers["content-security-policy"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        *(({"Host": host}, 200) for host in ["LOCALHOST:8000", "127.0.0.1", "[::1]:80"]),
        *(({"Host": host}, 401) for host in ["localhost.example", "127.0.0.1.example", ""]),
        ({"X-Forwarded-For": "192.0.2.1"}, 401),
    ],
)
def test_metrics_stay_open_to_this_machine_alone(visit, headers, status):
    client = visit(stranger=True)
    assert client.get("/metrics", headers=headers).status_code == status
    assert client.get("/healthz", headers=headers).status_code == 200


def test_the_token_is_made_once_and_kept_private():
    wiring = Wiring(os.environ)
    token, file = pages_token(wiring), wiring.state_dir / TOKEN_FILE
    assert len(token) >= 32 and pages_token(Wiring(os.environ)) == token
    assert file.stat().st_mode & 0o777 == 0o600
    file.write_text("\n")
    with pytest.raises(ConfigError):
        pages_token(wiring)
    file.unlink()
    assert pages_token(wiring) != token


def test_the_link_signs_a_browser_in_and_leaves_the_address_bar(visit):
    browser, token = visit(stranger=True), pages_token(Wiring(os.environ))
    page = browser.get(f"/trends?token={token}&project=PAY")
    assert (page.status_code, page.url) == (200, "http://localhost/trends?project=PAY")
    cookie = page.history[0].headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and token not in cookie
    assert browser.get("/").status_code == 200
    other = visit(COUNCIL_WEB_TOKEN=TOKEN)
    other.cookies = browser.cookies
    assert other.get("/").status_code == 401


@pytest.mark.parametrize("variables", [{}, {"COUNCIL_WEB_TOKEN": TOKEN}])
@pytest.mark.parametrize(
    ("method", "path", "status"),
    [("GET", "/webhooks/jira", 405), ("POST", "/webhooks/a/b", 404), ("POST", "/healthz", 405)],
)
def test_an_error_tells_a_stranger_nothing_else(visit, tmp_path, variables, method, path, status):
    client = visit(stranger=True, REDIS_URL=f"unix://{tmp_path}/gone", **variables)
    answer = client.request(method, path)
    assert (answer.status_code, answer.text) == (status, f"{HTTPStatus(status).phrase}\n")


@pytest.mark.parametrize("command", ["web", "up"])
@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_an_open_address_needs_a_token(council_bot, monkeypatch, command, host):
    monkeypatch.setenv("COUNCIL_WEB_TOKEN", " ")
    result = council_bot(command, "--host", host, "--port", 0)
    assert result.code == 2 and "COUNCIL_WEB_TOKEN" in result.err


@pytest.fixture
def taken(monkeypatch):
    monkeypatch.delenv("PORT", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as other:
        yield other.getsockname()[1]


@pytest.mark.parametrize("command", ["web", "up"])
def test_a_chosen_port_that_is_taken_is_an_error(council_bot, monkeypatch, taken, command):
    by_flag = council_bot(command, "--port", taken)
    monkeypatch.setenv("PORT", str(taken))
    for result in (by_flag, council_bot(command)):
        assert result.code == 2 and f"Port {taken} is taken" in result.err
    monkeypatch.setenv("PORT", "eighty")
    result = council_bot(command)
    assert result.code == 2 and "PORT" in result.err and "65535" in result.err


def test_up_moves_to_a_free_port_when_the_usual_one_is_taken(council_bot, monkeypatch, taken):
    started = []
    monkeypatch.setattr(access, "DEFAULT_PORT", taken)
    monkeypatch.setattr(
        service, "_up", lambda _, own, moved, __: started.append((own.getsockname()[1], moved))
    )
    assert council_bot("up").code == 0
    [(port, moved)] = started
    assert moved and port != taken


def test_web_needs_no_settings_and_stops_cleanly(capfd):
    with serving() as url, httpx2.Client(trust_env=False, follow_redirects=True) as browser:
        assert browser.get(url).status_code == 401
        [link] = re.findall(r"http://\S+", capfd.readouterr().out)
        assert browser.get(link).status_code == 200
        for path in ("/", "/trends", "/healthz", "/metrics", "/static/icon.svg"):
            assert browser.get(url + path).status_code == 200

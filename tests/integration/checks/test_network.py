"""Only servers that a test has started on loopback are ever contacted."""

import base64
import socket

import pytest

from council_bot.work.copies import Setup, SetupFailed
from integrations.checks.network import Indexes, is_public
from integrations.fakes.server import Answer
from tests.support.copies import Box
from tests.support.server import StandIn

FETCH = """
import http.client, os, socket, sys, urllib.parse, urllib.request
way, url = sys.argv[1], urllib.parse.urlsplit(sys.argv[2])
if way == "direct":
    socket.create_connection((url.hostname, url.port))
elif way == "tunnel":
    connection = http.client.HTTPConnection(os.environ["https_proxy"].removeprefix("http://"))
    connection.set_tunnel(url.hostname, url.port)
    connection.request("GET", "/")
    print(connection.getresponse().status)
else:
    print(urllib.request.urlopen(url.geturl()).status)
"""


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "127.9.9.9",
        "0.0.0.0",
        "10.1.2.3",
        "172.16.0.1",
        "192.168.0.1",
        "169.254.169.254",
        "100.100.100.200",
        "168.63.129.16",
        "198.18.0.1",
        "224.0.0.1",
        "255.255.255.255",
        "::",
        "::1",
        "fe80::1",
        "fe80::1%eth0",
        "fd00:ec2::254",
        "fec0::1",
        "ff02::1",
        "::ffff:127.0.0.1",
        "::127.0.0.1",
        "64:ff9b::10.0.0.1",
        "2002:a9fe:a9fe::",
        "2001::1",
    ],
)
def test_an_address_that_is_not_on_the_internet_is_sorted_out(address):
    assert not is_public(address)


@pytest.mark.parametrize("address", ["1.1.1.1", "172.32.0.1", "2606:4700::1", "64:ff9b::1.1.1.1"])
def test_a_public_address_is_let_through(address):
    assert is_public(address)


@pytest.fixture
def box(bwrap, tmp_path, monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    return Box(tmp_path, {"fetch.py": FETCH})


@pytest.fixture
def server():
    with StandIn() as server:
        server.route("GET", "/", lambda call: Answer(200, {}))
        server.host = server.url.removeprefix("http://")
        yield server


def fetch(way, url):
    return f"python3 -IS fetch.py {way} {url}/ > got"


@pytest.mark.parametrize("way", ["plain", "tunnel", "direct"])
@pytest.mark.parametrize("name", ["127.0.0.1", "localhost"])
def test_setup_cannot_reach_this_machine(box, server, way, name):
    host = server.host.replace("127.0.0.1", name)
    with pytest.raises(SetupFailed) as failure:
        box.run("true", setup=fetch(way, f"http://{host}"))
    assert not server.log
    assert (host in failure.value.output and "checks.hosts" in failure.value.output) == (
        way != "direct"
    )


@pytest.mark.parametrize("way", ["plain", "tunnel"])
def test_setup_reaches_a_host_that_the_operator_names(box, server, way):
    ended = box.run("cat got", setup=fetch(way, server.url), hosts=["127.0.0.1"])
    assert (ended.output, ended.notes) == ("200\n", ())


def test_an_index_of_the_machine_is_open_and_its_other_ports_are_not(box, server, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", f"http://user:password@{server.host}")
    with StandIn() as other:
        setup = f"{fetch('plain', other.url)}; {fetch('plain', '$PIP_INDEX_URL')}; env > seen"
        ended = box.run("cat got; grep -c password seen", setup=setup)
    assert (ended.output, other.log) == ("200\n0\n", [])
    (note,) = ended.notes
    assert other.url.removeprefix("http://") in note


def test_the_build_step_and_the_commands_have_no_network(box, server):
    visit = f"({fetch('plain', server.url)}) 2> /dev/null"
    setup = Setup(fetch="true", build=f"! {visit}")
    assert box.run(visit, setup=setup, hosts=["127.0.0.1"]).code == 1
    assert not server.log


def test_a_companys_proxy_comes_next_and_its_login_stays_outside(box, server, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as company:
        monkeypatch.setenv(
            "HTTP_PROXY", "http://ci:pass%2Fword@{}:{}".format(*company.getsockname())
        )
        setup = f"env > seen; timeout 3 {fetch('plain', server.url)}; true"
        assert box.run("grep -c word seen", setup=setup, hosts=[server.host]).output == "0\n"
        company.settimeout(30)
        with company.accept()[0] as connection:
            request = connection.recv(10_000)
    assert request.startswith(f"GET {server.url}/ ".encode())
    assert base64.b64encode(b"ci:pass/word") in request
    assert not server.log


def test_only_the_addresses_in_the_machines_settings_are_handed_on(tmp_path):
    (tmp_path / ".config/pip").mkdir(parents=True)
    (tmp_path / ".config/pip/pip.conf").write_text(
        "[global]\nindex-url = https://ci:secret@pip.test/simple\n"
        "extra-index-url =\n  https://a.test:8443\n  https://b.test\n# index-url = https://old.test\n"
    )
    (tmp_path / ".npmrc").write_text(
        "@acme:registry=http://npm.test\n//npm.test/:_authToken=secret"
    )
    indexes = Indexes({"HOME": str(tmp_path), "GOPROXY": "https://go.test,direct"})
    assert {host for host in indexes.hosts if ".test" in host} == {
        *("pip.test:443", "a.test:8443", "b.test:443", "npm.test:80", "go.test:443")
    }
    assert "@acme:registry=http://npm.test\n" in indexes.files[".npmrc"]
    assert "index-url=https://pip.test/simple\n" in indexes.files[".config/pip/pip.conf"]
    assert "secret" not in str(indexes.files)

"""The real command, run in the test's own process so that the SDK loads once."""

import io
import json
import sys
from dataclasses import dataclass
from functools import cache

import pytest
import yaml

from integrations.analyzers.secrets import SecretScanner
from tests.support.model import ScriptedModel
from tests.support.repos import Repo
from workers.cli.app import main


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@cache
def _scanner(cache_dir, known):
    return SecretScanner(cache_dir, known)


@pytest.fixture
def loaded_rules(monkeypatch):
    """The scanner's rules take half a second to load, so tests with the same secrets share them."""
    monkeypatch.setattr(
        "workers.wiring.SecretScanner", lambda folder, known: _scanner(folder, tuple(known))
    )


@pytest.fixture
def council_bot(monkeypatch, capsys, loaded_rules):
    def run(*arguments, stdin=""):
        monkeypatch.setattr(sys, "argv", ["council-bot", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.StringIO(stdin))
        with pytest.raises(SystemExit) as stopped:
            main()
        captured = capsys.readouterr()
        assert "fault in council-bot" not in captured.err, captured.err
        assert "Traceback" not in captured.err, captured.err
        return Result(stopped.value.code or 0, captured.out, captured.err)

    monkeypatch.setenv("COUNCIL_DEBUG", "1")
    return run


@pytest.fixture
def model(monkeypatch):
    """Approves everything until a test sets `model.script`."""
    with ScriptedModel() as server:
        for name, value in server.environ().items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "repo")


@pytest.fixture
def configure(tmp_path, monkeypatch):
    """Writes the operator's config from keyword arguments."""

    def write(**sections):
        path = tmp_path / "operator.yaml"
        path.write_text(yaml.safe_dump(sections))
        monkeypatch.setenv("COUNCIL_CONFIG", str(path))
        return path

    return write

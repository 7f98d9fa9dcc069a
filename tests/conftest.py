import gc
import logging
import os
import signal
import sys

import pytest
from hypothesis import settings

pytest_plugins = [
    "tests.support.command",
    "tests.support.gitea",
    "tests.support.planted",
    "tests.support.reviewing",
    "tests.support.valkey",
    "tests.support.world",
    "tests.support.live",  # after the modules that it imports, so that their asserts are rewritten
]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Each full collection walks through the model SDK's many types.
gc.set_threshold(20_000, 20, 50)

# A shell ignores SIGINT for a background job, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Many checks start `python3`, which takes seven times as long through a version manager's shim.
os.environ["PATH"] = os.pathsep.join([f"{sys.base_prefix}/bin", os.environ["PATH"]])

OUTSIDE_SETTINGS = (
    "ANTHROPIC_",
    "AWS_",
    "BITBUCKET_",
    "CLOUD_ML_",
    "COUNCIL_",
    "GITEA_",
    "GITHUB_",
    "GITLAB_",
    "GOOGLE_",
    "JIRA_",
    "REDIS_",
)


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path_factory):
    """No test sees the developer's credentials or state folder."""
    for name in list(os.environ):
        if name.startswith(OUTSIDE_SETTINGS):
            monkeypatch.delenv(name)
    monkeypatch.setenv("COUNCIL_STATE_DIR", str(tmp_path_factory.mktemp("state")))


@pytest.fixture(autouse=True)
def own_logging():
    """A command that ran in this process would go on logging into its test's closed stream."""
    handlers = list(logging.root.handlers)
    yield
    for handler in set(logging.root.handlers) - set(handlers):
        logging.root.removeHandler(handler)
    logging.getLogger("workers").setLevel(logging.NOTSET)

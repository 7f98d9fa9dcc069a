import asyncio
import errno
import shutil
import subprocess
import sys

import pytest

from council_bot.domain.pull_request import Remote, RemoteRef
from council_bot.errors import Unavailable
from integrations.checks.export import Export
from integrations.checks.process import run_own
from integrations.git.cache import CloneLost, Repair


def check_out(clones, repo):
    remote = Remote(str(repo.path))
    refs = (RemoteRef(remote, f"refs/heads/{name}") for name in ("main", "feature"))
    return clones.checkout(*refs, repo.head)


def overwrite(cache, pattern, content=b""):
    files = [file for file in cache.glob(f"repositories/*.git/{pattern}") if file.is_file()]
    assert files
    for file in files:
        file.unlink()
        if content is not None:
            file.write_bytes(content)


@pytest.mark.parametrize(
    ("pattern", "content"),
    [
        ("objects/??/*", b""),
        ("objects/??/*", b"\0" * 40),
        ("objects/??/*", None),
        ("HEAD", b""),
        ("config", b"\0[["),
        ("refs/recent/*", b""),
        ("**/*", b""),
    ],
)
def test_a_damaged_clone_is_fetched_again(clones, repo, cache, pattern, content):
    before = check_out(clones, repo).change
    overwrite(cache, pattern, content)
    again = check_out(clones, repo)
    assert (again.change, again.head.read("docs/guide.md")) == (before, b"guide\n")


@pytest.mark.parametrize(
    "use", [lambda files: files.read("docs/guide.md"), lambda files: files.holds("guide")]
)
def test_damage_that_shows_late_is_named_and_the_next_try_works(clones, repo, cache, use, caplog):
    first, second = check_out(clones, repo), check_out(clones, repo)
    blob = first.head.entries["docs/guide.md"].blob
    overwrite(cache, f"objects/{blob[:2]}/{blob[2:]}")
    with pytest.raises(Unavailable, match=f"clone of {repo.path} was damaged"):
        use(first.head)
    assert use(check_out(clones, repo).head)
    assert use(second.head)
    [warning] = [record for record in caplog.records if record.levelname == "WARNING"]
    assert str(repo.path) in warning.getMessage()


@pytest.mark.parametrize("content", [b"", None])
def test_damage_that_shows_in_a_copy_of_the_code_is_mended(clones, repo, cache, tmp_path, content):
    def copy(files, name):
        asyncio.run(Export(tmp_path / name, lambda path: False).write(files, None))
        return (tmp_path / name / "docs/guide.md").read_text()

    files = check_out(clones, repo).head
    blob = files.entries["docs/guide.md"].blob
    overwrite(cache, f"objects/{blob[:2]}/{blob[2:]}", content)
    with pytest.raises(CloneLost):
        copy(files, "first")
    assert copy(check_out(clones, repo).head, "second") == "guide\n"


@pytest.mark.parametrize(
    ("script", "number"),
    [
        ("ulimit -f 0; cp /etc/passwd copy; true", errno.ENOSPC),
        ("echo 'cp: error writing: Disk quota exceeded'; false", errno.ENOSPC),
        ("cp missing copy", errno.EIO),
    ],
)
def test_a_copy_that_finds_no_room_counts_as_a_full_disk(tmp_path, script, number):
    with pytest.raises(OSError, match=r"\[Errno") as raised:
        asyncio.run(run_own(script, tmp_path, {"PATH": "/usr/bin:/bin"}))
    assert raised.value.errno == number


def test_a_job_that_starts_on_a_full_disk_still_has_a_temporary_folder():
    script = (
        "import resource, tempfile\n"
        "from council_bot.config.operator import Config\n"
        "from workers.service import _preload\n"
        "_preload(Config().council)\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))\n"
        "tempfile.TemporaryFile()\n"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_sound_clone_outlives_a_network_fault(clones, repo, cache):
    files = check_out(clones, repo).head
    shutil.rmtree(repo.path)
    files.store.git.on_complaint("fatal: bad object 1234")
    assert files.read("app.py")


def test_a_full_disk_is_not_blamed_on_the_network(tmp_path):
    with pytest.raises(Unavailable, match=r"disk .* is full"):
        Repair(tmp_path, "shop", [])("fatal: write error: No space left on device")


def test_a_full_disk_is_named_when_git_could_not_even_complain(tmp_path, monkeypatch):
    monkeypatch.setattr("integrations.disk.FULL_BYTES", float("inf"))
    with pytest.raises(Unavailable, match=r"disk .* is full"):
        Repair(tmp_path, "shop", [])("")

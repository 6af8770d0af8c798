"""What becomes of the files and the streams that commands write to."""

import errno
import os
import stat
import subprocess
import sys

import pytest

from layout.cli import outputs

posix = pytest.mark.needs("posix")
COMMAND = [sys.executable, "-m", "layout"]


@pytest.fixture
def page(tmp_path):
    path = tmp_path / "page.html"
    path.write_text("old")
    return path


def test_a_page_replaces_the_old_one_and_leaves_nothing_else(cli, page):
    assert cli("show", "2,3", "--html", page)[0] == 0
    assert "TensorImpl" in page.read_text("utf-8")
    assert list(page.parent.iterdir()) == [page]


@posix
def test_a_mode_and_a_link_are_kept(cli, page):
    link = page.with_name("link.html")
    link.symlink_to(page)
    page.chmod(0o640)
    assert cli("show", "2,3", "--html", link)[0] == 0
    assert (link.is_symlink(), stat.S_IMODE(page.stat().st_mode)) == (True, 0o640)
    assert "TensorImpl" in page.read_text("utf-8")


@posix
def test_a_draft_lies_beside_its_file_and_is_no_more_public(page):
    page.chmod(0o600)
    with outputs.replacing(page):
        (draft,) = set(page.parent.iterdir()) - {page}
        assert draft.stat().st_mode == stat.S_IFREG | 0o600


def test_a_new_file_is_made_as_any_other_is(cli, page, monkeypatch):
    """On Windows, a file that starts in a temporary folder keeps that folder's private ACL."""
    monkeypatch.delattr(os, "mkdir")
    new = page.with_name("new.html")
    assert cli("show", "2,3", "--html", new)[0] == 0
    assert new.stat().st_mode == page.stat().st_mode


def test_a_folder_that_cannot_be_written_is_tried_once(cli, tmp_path, monkeypatch):
    """On Windows, `os.access` calls every folder writable, so `tempfile` would try for ever."""
    tried = []

    def refuse(path, *rest, **options):
        tried.append(path)
        raise PermissionError(errno.EACCES, "Access is denied")

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", refuse)
        status, _, err = cli("show", "2,3", "--html", tmp_path / "page.html")
    assert (status, len(tried)) == (2, 1)
    assert err.endswith("page.html: Access is denied\n")


def test_a_read_only_file_is_refused(cli, page):
    page.chmod(0o444)
    status, _, err = cli("show", "2,3", "--html", page)
    assert (status, err) == (2, f"c10-layout: error: cannot write {page}: it is read-only\n")
    assert page.read_text() == "old"


@posix
def test_a_loop_of_links_is_named(cli, tmp_path):
    loop = tmp_path / "loop"
    loop.symlink_to(loop)
    for path in (loop, loop / "page.html"):
        status, _, err = cli("show", "2,3", "--html", path)
        assert status == 2
        assert f"cannot write {path}: Too many levels of symbolic links" in err


def test_a_name_that_ends_in_a_slash_is_no_file(cli, tmp_path):
    assert "that names a folder" in cli("show", "2,3", "--html", f"{tmp_path}/pages/")[2]


def test_an_interrupted_write_changes_nothing(page):
    def write_half():
        with outputs.replacing(page) as draft:
            draft.write(b"half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert (page.read_text(), list(page.parent.iterdir())) == ("old", [page])


@posix
def test_an_array_that_only_just_overflows_the_disk_changes_nothing(page):
    """Its last bytes wait in a buffer, so it is only closing the file that fails."""
    script = """
import pathlib, resource, sys, numpy
from layout.cli import outputs
resource.setrlimit(resource.RLIMIT_FSIZE, (19 * 1024, 19 * 1024))
with outputs.replacing(pathlib.Path(sys.argv[1])) as draft:
    numpy.save(draft, numpy.ones(5000, numpy.float32))
"""
    done = subprocess.run([sys.executable, "-c", script, page], capture_output=True, text=True)
    assert done.stderr.endswith(f"LayoutError: cannot write {page}: File too large\n")
    assert (page.read_text(), list(page.parent.iterdir())) == ("old", [page])


@pytest.mark.parametrize("arguments", ["show 2,3", "export --format c", "--help"])
def test_a_closed_pipe_is_no_problem(arguments):
    outlet, inlet = os.pipe()
    os.close(outlet)
    with open(inlet, "wb") as pipe:
        done = subprocess.run([*COMMAND, *arguments.split()], stdout=pipe, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.needs("linux")
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("word 1 >&-", "c10-layout: error: standard output is closed\n"),
        ("word 1 >/dev/full", "c10-layout: error: [Errno 28] No space left on device\n"),
        ("word x 2>&-", ""),
        ("word x 2>/dev/full", ""),
    ],
)
def test_a_stream_that_takes_nothing(line, message):
    done = subprocess.run(["sh", "-c", f'"$@" {line}', "sh", *COMMAND], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr.decode()) == (2, b"", message)

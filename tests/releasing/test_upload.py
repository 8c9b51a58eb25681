"""An upload that stopped half way is finished: twine, against a real index server on loopback."""

import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.cache import environment
from wheelweld.scaffolding import resume_upload

pytestmark = pytest.mark.tier("slow")


class Server:
    def __init__(self, folder, port):
        self.folder, self.port, self.url = folder, port, f"http://127.0.0.1:{port}"
        self.python = environment("pypiserver", "twine")

    def upload(self, *files):
        command = [self.python, "-m", "twine", "upload", "--repository-url", self.url]
        subprocess.run([*command, "-u", "any", "-p", "any", *files], check=True)

    def is_up(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def names(self):
        return sorted(file.name for file in self.folder.iterdir())


@pytest.fixture
def server(tmp_path_factory):
    """It refuses a second file of a name, even of the same bytes."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        server = Server(tmp_path_factory.mktemp("server"), free.getsockname()[1])
    command = [server.python, "-m", "pypiserver", "run", "-i", "127.0.0.1", "-p", str(server.port)]
    command += ["-a", ".", "-P", ".", "--disable-fallback", server.folder]
    with subprocess.Popen(command) as process:
        try:
            while not server.is_up():
                assert process.poll() is None
                time.sleep(0.05)
            yield server
        finally:
            process.kill()


@pytest.fixture
def resume(repo, index, server, tmp_path_factory):
    """Runs the script as the workflow does, on a release of `core` alone."""
    repo.join("--tag", "core-v1.0")

    def resume():
        left = tmp_path_factory.mktemp("upload")
        command = [sys.executable, "-IS", resume_upload.__file__, repo.out, left]
        done = subprocess.run([*command, "--index", f"{server.url}/simple"], capture_output=True)
        return done.returncode, done.stderr.decode(), sorted(left.iterdir())

    return resume


def test_a_second_run_sends_the_rest_and_a_third_nothing(repo, server, resume):
    _, _, everything = resume()
    assert [file.name for file in everything] == sorted(f.name for f in repo.out.glob("core-*"))
    server.upload(*everything[:2])
    _, _, rest = resume()
    server.upload(*rest)
    assert server.names() == [file.name for file in everything]
    assert resume() == (0, "", [])


def test_other_bytes_under_one_name_stop_everything(repo, server, resume):
    last = sorted(repo.out.glob("core-*.whl"))[-1]
    with Path(shutil.copy(last, server.folder)).open("ab") as stream:
        stream.write(b"more")
    status, said, left = resume()
    assert (status, left) == (1, [])
    assert f"the index has other bytes as {last.name}" in said


def test_a_file_that_changed_after_the_join_stops_everything(repo, resume):
    (repo.out / "core-1.0.tar.gz").write_bytes(b"")
    status, said, left = resume()
    assert (status, left) == (1, [])
    assert "core-1.0.tar.gz has changed since it was verified" in said

import errno
import fcntl
import os
import stat
import threading

import pytest

from rig import write
from rig.checkout import wait_until
from tfbackend.settings.model import Settings
from tfbackend.state.layout import State
from tfbackend.state.locks import checkout_lock, lock, machine_lock, prebuilt_lock
from tfbackend.state.venvs import ensure_venv


@pytest.fixture
def make_venv(tmp_path):
    """Calls `ensure_venv` with a stand-in for Python, since a real environment takes seconds."""
    write(tmp_path, {"python": '#!/bin/sh\nmkdir -p "$4/bin" && touch "$4/bin/python"\n'})
    return lambda: ensure_venv(tmp_path / "pythons/venv", str(tmp_path / "python"), Settings())


def deny(monkeypatch, path, modes):
    """Refuse to open a file in these modes, as for another user's. Permissions would not stop root."""
    real_open = os.open

    def guarded(name, flags, *rest, **options):
        if str(name) == str(path) and not flags & os.O_EXCL and flags & os.O_ACCMODE in modes:
            raise PermissionError(errno.EACCES, "Permission denied")
        return real_open(name, flags, *rest, **options)

    monkeypatch.setattr(os, "open", guarded)


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS], ids=errno.errorcode.get)
def test_a_file_system_without_locks_stops_nothing(tmp_path, monkeypatch, make_venv, capsys, code):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    write(tmp_path, {"pythons/venv.lock": ""})  # As a node where locks work leaves it.
    monkeypatch.setattr(fcntl, "flock", fail)
    state = State.locate(tmp_path)
    with machine_lock(state) as first, prebuilt_lock(state) as second, checkout_lock(tmp_path) as third:
        assert make_venv().is_file()
    assert (first, second, third) == (False, False, False)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("denied", [[], [os.O_RDWR]], ids=["ours", "read-only"])
def test_a_wait_is_announced_on_stderr(tmp_path, monkeypatch, make_venv, capsys, denied):
    maker = threading.Thread(target=make_venv, daemon=True)
    with lock(tmp_path / "pythons/venv.lock", "in this test"):
        deny(monkeypatch, tmp_path / "pythons/venv.lock", denied)
        maker.start()
        said = wait_until(lambda: capsys.readouterr().err)
        assert not (tmp_path / "pythons/venv").exists()
    maker.join()
    assert f"Waiting for another build that is making {tmp_path}/pythons/venv" in said
    assert (tmp_path / "pythons/venv/bin/python").is_file()


def test_a_lock_file_is_as_shared_as_its_folder_whatever_the_umask(tmp_path):
    tmp_path.chmod(0o2770)
    umask = os.umask(0o077)
    try:
        with lock(tmp_path / "a.lock", "in this test"):
            assert stat.S_IMODE((tmp_path / "a.lock").stat().st_mode) == 0o660
    finally:
        os.umask(umask)


def test_another_users_private_lock_file_draws_only_a_warning(tmp_path, monkeypatch, make_venv, capsys):
    path = write(tmp_path, {"pythons/venv.lock": ""}) / "pythons/venv.lock"
    deny(monkeypatch, path, [os.O_RDWR, os.O_RDONLY])
    assert make_venv().is_file()
    printed = capsys.readouterr()
    assert f"Going on without the lock {path} (Permission denied)" in printed.err
    assert not printed.out

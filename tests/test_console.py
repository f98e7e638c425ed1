import fcntl
import os
import pty
import struct
import sys
import termios

import pytest

SCRIPT = """
import os, signal, sys
from tfbackend import console
signal.signal(signal.SIGHUP, signal.SIG_IGN)
sys.stderr = open(sys.argv[1], "w")
with console.live_status(lambda: "waiting"):
    try:
        os.read(0, 1)
    except OSError:
        pass
    console.announce("still going")
"""


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_terminal_that_is_closed_under_nohup_leaves_no_traceback(tmp_path):
    environment = {"TERM": "xterm", "PIP_BUILD_TRACKER": "1"}
    child, terminal = pty.fork()
    if child == 0:
        fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        os.execve(sys.executable, [sys.executable, "-c", SCRIPT, str(tmp_path / "nohup.out")], environment)
    while b"waiting" not in os.read(terminal, 4096):
        pass
    os.close(terminal)
    assert os.waitpid(child, 0)[1] == 0
    assert (tmp_path / "nohup.out").read_text() == "tfbackend: still going\n"

"""Bad input gets a message, in time and memory that grow with its size.

FUZZ=SEED:ROUNDS picks another run than the short one here.
"""

import os
import resource
import struct
import sys

import pytest

from rig import PROJECT, tools, write
from rig.wheels import make_wheel

SEED, ROUNDS = os.environ.get("FUZZ", "1:600").split(":")
PARSERS = ("rc", "settings", "log", "events")


def capped(*arguments):
    """Run the fuzzer with far less than a parser would need whose cost grew faster than its input."""

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (600 << 20, 600 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (90 + int(ROUNDS) // 50,) * 2)

    return tools.run(sys.executable, "-m", "rig.fuzz", *arguments, cwd=PROJECT / "tests", preexec_fn=limit)


@pytest.mark.slow
@pytest.mark.parametrize("parser", PARSERS)
def test_a_damaged_file_is_read_or_refused(tmp_path, parser):
    assert int(capped(parser, tmp_path, "damaged", SEED, ROUNDS)) > 1  # The kinds of outcome.


@pytest.mark.slow
@pytest.mark.parametrize("parser", PARSERS)
def test_a_huge_line_fits_the_caps(tmp_path, parser):
    assert int(capped(parser, tmp_path, "huge", SEED, ROUNDS)) > 0


@pytest.mark.slow
@pytest.mark.parametrize("closing", ["2>&-", ">&-", ">&- 2>&-"])
def test_closed_streams_stop_nothing(tree, closing):
    root = tree()
    tools.run("sh", "-c", f'"$0" -m tfbackend configure {closing}', sys.executable)
    assert (root / ".tf_configure.bazelrc").exists()


def test_a_build_with_no_stderr(checkout):
    checkout.run("sh", "-c", '"$0" -m tfbackend build -o "$1" 2>&-', sys.executable, checkout.out)
    assert checkout.compiled_with()["features"] == ["cpu"]


@pytest.mark.parametrize(("offset", "value"), [(8, 1), (10, 9)], ids=["encrypted", "deflate64"])
def test_a_wheel_that_python_cannot_unpack(tmp_path, cli, offset, value):
    wheel = make_wheel(tmp_path, {"tensorflow/include/a.h": "", "tensorflow/libtensorflow_cc.so.2": ""})
    data = bytearray(wheel.read_bytes())
    struct.pack_into("<H", data, data.index(b"PK\1\2") + offset, value)
    wheel.write_bytes(data)
    assert "not a sound wheel" in cli("verify", wheel, code=1)
    assert "not a sound wheel" in cli("sdk", wheel, "--prefix", tmp_path / "sdk", code=1)


@pytest.mark.compiler
def test_an_import_that_leads_nowhere(tree, cli):
    root = tree(extra={".bazelrc.user": "try-import %workspace%/loop"})
    (root / "loop").symlink_to("loop")
    assert "Wheel:" in cli("plan")
    write(root, {".bazelrc.user": "try-import a\0b"})
    assert "holds a NUL" in cli("plan", code=1)


@pytest.mark.compiler
def test_a_colon_never_splits_the_actions_path(tree, cli):
    tree(extra={"a:b/gen": "#!/bin/sh"})
    assert "`:` would split it" in cli("plan", "-Ctools=./a:b/gen", code=1)

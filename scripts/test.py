"""Installs what the tests need, then runs ruff, mypy and pytest. Arguments go to pytest, as in `tests/plan`."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

from workbench import environment, run

# Each program that the tests drive, and the Debian package that has it. Bazel is fetched by the tests themselves.
PROGRAMS = {
    "bwrap": "bubblewrap",
    "clang-16": "clang-16",
    "clangd-16": "clangd-16",
    "cmake": "cmake",
    "debootstrap": "debootstrap",
    "g++": "g++",
    "git": "git",
    "ld.lld-16": "lld-16",
    "/usr/share/lmod/lmod/libexec/lmod": "lmod",
    "nginx": "nginx-light",
    "openssl": "openssl",
    "pkg-config": "pkg-config",
    "podman": "podman",
    "runc": "runc",
    "tmux": "tmux",
    "unshare": "util-linux",
}


def install_programs() -> None:
    missing = [package for program, package in PROGRAMS.items() if not shutil.which(program)]
    if missing and shutil.which("apt-get") and os.geteuid() == 0:
        os.environ["DEBIAN_FRONTEND"] = "noninteractive"
        run("apt-get", "update", "-qq")
        run("apt-get", "install", "-qq", *missing)
    elif missing:
        print(f"Tests that need these Debian packages will be skipped, or fail if CI is set: {' '.join(missing)}")


# Container images often set it, and each of the processes that the tests start would then compile what it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

with ThreadPoolExecutor(1) as beside_the_checks:
    programs = beside_the_checks.submit(install_programs)
    python = environment("test", "--editable", ".[dev]")
    run(python, "-m", "ruff", "check")
    run(python, "-m", "ruff", "format", "--check", "--quiet")
    run(python, "-m", "mypy")
    run(python, "-m", "mypy", "--platform=win32")  # Finds POSIX-only calls on the Windows path.
    programs.result()
every_marker = ("-m", "")  # Bare pytest runs only the quick tests.
# Three keep two cores busy, since each often waits for a server, a download or the disk.
in_parallel = ("--numprocesses=3", "--dist=loadfile", "--no-loadscope-reorder")
run(python, "-m", "pytest", *in_parallel, *every_marker, *sys.argv[1:])

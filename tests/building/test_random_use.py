"""Whatever a user does, in whatever order, the wheel is the one that a clean build makes.

RANDOM_USE=SEED:STEPS picks another run than the short one here.
"""

import os
import random
import signal
import zipfile

from rig import write
from rig.checkout import add_step, wait_until
from rig.toolchain import Toolchain
from tfbackend.files import remove

SEED, STEPS = map(int, os.environ.get("RANDOM_USE", "5:10").split(":"))
SETTINGS = ({}, {"mkl": "true"}, {"monolithic": "true"}, {"disk_cache": "false"})


class User:
    """Each `do_` method is one step. Few values are drawn from, so that earlier states keep coming back."""

    def __init__(self, checkout, folder):
        self.checkout, self.folder = checkout, folder
        self.toolchain = Toolchain(checkout, folder)
        self.random = random.Random(SEED)
        self.settings = {}
        self.last_number = 1000
        add_step(checkout, "generate > $@")
        checkout.env["TFBUILD_TOOLS"] = str(folder / "tools/generate")
        self.do_swap_a_tool()
        for branch in ("first", "second"):
            checkout.git("checkout", "--quiet", "-B", branch)
            self.do_edit()
            checkout.append("minitf/report.py", f"BRANCH = {branch!r}\n")
            checkout.commit()

    def do_edit(self):
        self.toolchain.set_source(self.random.randrange(3))

    def do_undo(self):
        self.checkout.git("checkout", "--", ".")

    def do_switch_branch(self):
        self.checkout.git("checkout", "--quiet", "--force", self.random.choice(["first", "second"]))

    def do_switch_settings(self):
        self.settings = self.random.choice(SETTINGS)

    def do_swap_a_tool(self):
        write(self.folder, {"tools/generate": f"#!/bin/sh\necho {self.random.randrange(2)}\n"})

    def do_swap_the_compiler(self):
        self.toolchain.set_compiler(self.random.choice([0, 10]))

    def do_change_a_system_header(self):
        self.toolchain.set_header(self.random.choice([0, 100]))

    def do_edit_and_undo_during_a_build(self):
        self._new_source()
        self.toolchain.edit_while_compiling(7, then=self.toolchain.undo)
        self.checkout.build(**self.settings)

    def do_interrupt_a_build(self):
        self._new_source()
        self.toolchain.edit_while_compiling(7, then=f"{self.toolchain.undo}; touch {self.folder}/compiled")
        given = [f"-C{key}={value}" for key, value in self.settings.items()]
        with self.checkout.start(*self.checkout.PYTHON, "tfbackend", "build", "-o", self.checkout.out, *given) as build:
            wait_until((self.folder / "compiled").exists)
            build.send_signal(self.random.choice([signal.SIGINT, signal.SIGKILL]))
        (self.folder / "compiled").unlink()

    def do_prune(self):
        self.checkout.tfbackend("cache", "prune", *self.random.choice([["--all"], ["-Cdisk_cache_size=0"]]))

    def _new_source(self):
        """One that no cache has, so that it is compiled."""
        self.last_number += 1000
        self.toolchain.set_source(self.last_number)

    def situation(self):
        names = ("tools/generate", "bin/cc1plus", "include/site.h")
        paths = [*(self.folder / name for name in names), *sorted(self.checkout.root.glob("minitf/*"))]
        return (*self.settings.items(), *(path.read_bytes() for path in paths))


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {member.filename: member.CRC for member in archive.infolist()}


def built_from_nothing(user, clean):
    """By a Bazel that has just been cleaned, with no cache, and with a state folder that has noted no header."""
    remove(clean.root / "minitf")
    write(clean.root / "minitf", {path.name: path.read_text() for path in user.checkout.root.glob("minitf/*")})
    clean.env |= {name: user.checkout.env[name] for name in ("TFBUILD_COMPILER", "TFBUILD_TOOLS")}
    if clean.state.exists():
        clean.bazel("clean")
    return contents(clean.build(**{**user.settings, "disk_cache": "false"}))


def test_random_use(fresh, tmp_path):
    user, clean = User(fresh(), tmp_path), fresh()
    kinds = [name for name in dir(User) if name.startswith("do_")]
    expected, done = {}, []
    while len(done) < STEPS:
        for step in user.random.sample(kinds, len(kinds)):
            getattr(user, step)()
            done.append(step)
            if user.situation() not in expected:
                expected[user.situation()] = built_from_nothing(user, clean)
            assert contents(user.checkout.build(**user.settings)) == expected[user.situation()], done
    assert len(set(map(str, expected.values()))) > 1

"""A copy of the example with its own home and state folders, and ways to build it as a user would."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import psutil

from rig import EXAMPLES, append, replace, tools, write
from tfbackend.files import remove
from tfbackend.settings.configure import ALL_VARIABLES
from tfbackend.versions import numbers

NO_DOWNLOADS = "build --experimental_repository_disable_download\n"
# These servers live for seconds, so the JVM's optimising compiler would only slow them down.
QUICK_START = "startup --host_jvm_args=-XX:TieredStopAtLevel=1 --host_jvm_args=-XX:+UseSerialGC\n"
WHEEL_TARGET = "//tensorflow/tools/pip_package:wheel"


@tools.shared
def _class_archive_option(version):
    """An rc line that spares each server a quarter of its start, by an archive of the classes that a build loads."""
    if version != "7.7.1":  # The others start too rarely to repay it, or run on a Java that has no such archives.
        return ""
    bazel = tools.bazel(version)
    archive = bazel.parents[1] / "classes.jsa"
    if not archive.exists():
        with tempfile.TemporaryDirectory() as scratch:
            root = shutil.copytree(EXAMPLES / "minitf", Path(scratch, "minitf"))
            write(root, {".bazelrc.user": f"{NO_DOWNLOADS}{QUICK_START}startup --batch --output_base={scratch}/out\n"})
            record = f"--host_jvm_args=-XX:ArchiveClassesAtExit={archive}"
            env = os.environ | {"JAVA_HOME": str(bazel.parents[1] / "lib/jvm")}
            options = [f"--disk_cache={scratch}/cache", f"--repo_env=PYTHON_BIN_PATH={sys.executable}"]
            tools.run(bazel, record, "build", *options, "//minitf:kernel", cwd=root, env=env)
            remove(Path(scratch, "out"))
    return f"startup --host_jvm_args=-XX:SharedArchiveFile={archive}\n"


class Checkout:
    PYTHON = (sys.executable, "-m")
    PIP = (*PYTHON, "pip")

    def __init__(self, folder, bazel="7.7.1", name="minitf"):
        self.root, self.state, self.home, self.out = (folder / part for part in (name, "state", "home", "out"))
        self.folder, self.version, self.started_log = folder, bazel, folder / "started.log"
        self.reset()

    def reset(self):
        """Back to the example as shipped. A running server and the caches stay, which saves a cold start."""
        self.root.mkdir(parents=True, exist_ok=True)
        for path in [*self.root.iterdir(), self.out]:
            remove(path)
        self.started_log.write_text("")
        shutil.copytree(EXAMPLES / "minitf", self.root, dirs_exist_ok=True, copy_function=shutil.copy)
        write(self.home, {".bazelrc": NO_DOWNLOADS + QUICK_START + _class_archive_option(self.version)})
        write(self.root, {".bazelversion": self.version})
        replace(
            self.root / "pyproject.toml", "requires = []", f'requires = ["tfbackend @ {tools.own_wheel().as_uri()}"]'
        )
        if numbers(self.version) < (6,):
            rc = self.root / ".bazelrc"
            rc.write_text(re.sub(r".*(bzlmod|rules_java_builtin).*\n", "", rc.read_text()))
        bazel = tools.bazel(self.version)
        inherited = {
            name: value for name, value in os.environ.items() if name not in ALL_VARIABLES and "TFBUILD" not in name
        }
        self.env = inherited | {
            "HOME": str(self.home),
            "PATH": os.pathsep.join([str(self._only(bazel)), os.environ["PATH"]]),
            "TFBUILD_STATE_DIR": str(self.state),
            "TFBUILD_BAZEL_DOWNLOAD": "never",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            **dict.fromkeys(("PIP_NO_INDEX", "UV_NO_INDEX", "UV_OFFLINE"), "1"),
            **dict.fromkeys(("PIP_FIND_LINKS", "UV_FIND_LINKS"), str(tools.wheelhouse())),
        }
        self.commit()
        return self

    def _only(self, bazel):
        """A folder for PATH without the rest of a conda environment."""
        link = self.folder / "bin/bazel"
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(bazel)
        return link.parent

    def git(self, *arguments):
        return self.run("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments)

    def commit(self):
        self.git("init", "--quiet")
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message=Change")

    def write(self, files):
        write(self.root, files)

    def append(self, name, text):
        append(self.root / name, text)

    def run(self, *command, env=None, cwd=None, **options):
        return tools.run(*command, cwd=cwd or self.root, env=self.env | (env or {}), **options)

    @contextlib.contextmanager
    def start(self, *command, as_shell_job=False):
        """Runs during the block, and is waited for after it. Only a shell's job can be stopped by Ctrl-Z."""
        with self.started_log.open("a") as log:
            options = {"cwd": self.root, "env": self.env, "stdout": log, "stderr": log}
            options |= {"preexec_fn": os.setpgrp} if as_shell_job else {"start_new_session": True}
            started = subprocess.Popen([str(word) for word in command], **options)
        try:
            yield started
            started.wait(120)
        finally:
            started.kill()
            started.wait()

    def tfbackend(self, *arguments, ok=True, env=None, cwd=None, **settings):
        given = [f"-C{key}={value}" for key, value in settings.items()]
        output = self.run(*self.PYTHON, "tfbackend", *arguments, *given, ok=ok, env=env, cwd=cwd)
        assert "Traceback (most recent call last)" not in output.partition("exit code")[0]
        return output

    def build(self, **options):
        remove(self.out)
        self.said = self.tfbackend("build", "--out", self.out, **options)
        return self.wheel

    @property
    def rc_lines(self):
        """The rc's options, less those that follow the memory that happens to be free."""
        lines = (self.root / ".tf_configure.bazelrc").read_text().splitlines()[1:]
        return [line for line in lines if not line.endswith(("# local_ram_resources", "# jobs"))]

    @property
    def wheel(self):
        (wheel,) = self.out.glob("*.whl")
        return wheel

    def bazel(self, *arguments, **options):
        bazel = tools.bazel(self.version)
        java = {"JAVA_HOME": str(bazel.parent.parent / "lib/jvm")}
        return self.run(bazel, *arguments, env=java, **options)

    @property
    def log(self):
        return max(self.state.glob("**/builds/*/log"), key=lambda path: path.parent.name).read_text()

    @property
    def actions(self):
        return executed(self.log)

    def unpacked(self, wheel):
        folder = self.folder / "unpacked"
        remove(folder)
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder)
        return folder

    def compiled_with(self, wheel=None):
        """What the extension in a wheel says about its own compile."""
        folder = self.unpacked(wheel or self.wheel)
        report = "import json, minitf; print(json.dumps(minitf.build_options()))"
        return json.loads(tools.run(sys.executable, "-c", report, cwd=folder))

    def servers(self):
        return processes(lambda words: any(word.startswith(f"--output_base={self.folder}") for word in words))

    def close(self):
        self.close_servers()

    def close_servers(self):
        for server in self.servers():
            server.kill()


def executed(output):
    """How many actions really ran, by Bazel's own count."""
    summary = re.findall(r"INFO: \d+ process(?:es)?(.*)", output)[-1]
    counts = re.findall(r"(\d+) ([a-z -]+)", summary)
    return sum(int(count) for count, how in counts if how != "internal" and not how.endswith("cache hit"))


def processes(matches):
    return [process for process in psutil.process_iter(["cmdline"]) if matches(process.info["cmdline"] or [])]


def wait_for_next_tick(folder):
    """Wait until a file that is written next is dated later than any so far. That clock ticks only every few ms."""
    probe = folder / "tick"
    probe.touch()
    before = probe.stat().st_ctime
    while probe.stat().st_ctime == before:
        time.sleep(0.001)
        probe.touch()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "The awaited condition never came about."
        time.sleep(0.1)
    return result


def add_step(checkout, command, *, name="step", after=()):
    """Make the wheel depend on a shell command, which writes $@."""
    sources, command = json.dumps(list(after)), json.dumps(command)
    rule = f'genrule(name = "{name}", srcs = {sources}, outs = ["{name}.txt"], cmd = {command})\n'
    checkout.append("minitf/BUILD", rule)
    replace(checkout.root / "minitf/BUILD", 'glob(["*.py"]) + [', f'glob(["*.py"]) + [":{name}", ')


class Stalled:
    """A build whose last but one action waits until it is released."""

    def __init__(self, checkout, tmp_path):
        self.checkout, self.marker, self.gate = checkout, f"1000.{time.time_ns()}", tmp_path / "gate"
        command = f"[ -e {self.gate} ] || sleep {self.marker} || true; touch $@"
        add_step(checkout, command, after=[":_core.so", "__init__.py"])

    def action(self):
        return processes(lambda words: words == ["sleep", self.marker])

    def release(self):
        self.gate.touch()

    def hold(self):
        """Have the next build run the action again, and wait in it."""
        self.gate.unlink()
        self.checkout.append("minitf/__init__.py", "# Changed.\n")


def add_tool(checkout):
    """Make the wheel depend on a program that the build compiles for itself, and on a header that this writes."""
    rules = """
cc_binary(name = "tool", srcs = ["tool.cc"])
genrule(name = "header", srcs = ["made.proto"], outs = ["made.h"], tools = [":tool"],
        cmd = "$(location :tool) && cp $< $@")
"""
    checkout.append("minitf/BUILD", rules)
    checkout.write({"minitf/tool.cc": "int main() {}\n", "minitf/made.proto": "// Made.\n"})
    replace(checkout.root / "minitf/BUILD", 'hdrs = ["options.h"]', 'hdrs = ["options.h", "made.h"]')
    checkout.append("minitf/options.cc", '#include "minitf/made.h"\n')


def member(wheel: Path, name):
    with zipfile.ZipFile(wheel) as archive:
        return archive.read(name).decode()

import os
import signal

import pytest

from rig.checkout import Checkout
from rig.trees import make_tree
from tfbackend.cli import main
from tfbackend.diagnose import check_network
from tfbackend.files import remove
from tfbackend.settings.configure import ALL_VARIABLES

# A shell has its background jobs ignore Ctrl-C, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

LONGEST_FILES = {
    f"test_{name}"
    for name in (
        "container",
        "official_wheel",
        "compatibility",
        "prefetch",
        "hooks",
        "staleness",
        "random_use",
        "wheel",
    )
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"on_bazel", "fresh"} & set(item.fixturenames):
            item.add_marker("real")
    # The longest files go first and the quick ones last, so that no process works on alone at the end.
    with_real_tests = {item.path for item in items if item.get_closest_marker("real")}
    items.sort(key=lambda item: (item.path.stem not in LONGEST_FILES, item.path not in with_real_tests))


@pytest.fixture(autouse=True)
def clean_environment(request, tmp_path, monkeypatch):
    """For code that runs in this process. A real test gives its programs an environment of their own."""
    if request.node.get_closest_marker("real"):
        return
    for name in list(os.environ):
        if name in ALL_VARIABLES or name.startswith(("TFBUILD_", "HERMETIC_")) or name == "SOURCE_DATE_EPOCH":
            monkeypatch.delenv(name)
    monkeypatch.setattr(check_network, "SOURCES", ("http://127.0.0.1:9/",))  # Tests reach only loopback.
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TFBUILD_STATE_DIR", str(tmp_path / "state"))


@pytest.fixture
def tree(tmp_path, monkeypatch):
    """Makes a tree of some era, and changes to it."""

    def make(era="2.21", extra=None):
        root = make_tree(tmp_path / f"tree-{era}", era, extra)
        monkeypatch.chdir(root)
        return root

    return make


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, checks its exit code and returns what it printed."""

    def run(*arguments, code=0):
        try:
            actual = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            actual = stop.code
        printed = capsys.readouterr()
        assert actual == code, printed
        return printed.out + printed.err

    return run


@pytest.fixture(scope="session")
def on_bazel(tmp_path_factory):
    """The example for a version of Bazel. Tests share its server and caches, so each begins with a build."""
    made = {}

    def get(version):
        if version in made:
            return made[version].reset()
        made[version] = Checkout(tmp_path_factory.mktemp("shared"), version)
        return made[version]

    yield get
    for each in made.values():
        each.close()


@pytest.fixture
def checkout(on_bazel):
    return on_bazel("7.7.1")


@pytest.fixture
def fresh(tmp_path_factory):
    """Makes examples with an empty state folder and no server."""
    made = []

    def make(**options):
        made.append(Checkout(tmp_path_factory.mktemp("fresh"), **options))
        return made[-1]

    yield make
    for each in made:
        each.close()
        remove(each.folder)

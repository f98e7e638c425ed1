"""Machines described rather than detected, and plans for them."""

from pathlib import Path

from tfbackend import rc_syntax
from tfbackend.bazel.features import BazelFeatures
from tfbackend.diagnose.findings import CheckContext
from tfbackend.diagnose.preflight import CHECKS
from tfbackend.host.model import Compiler, Host, Python, Windows
from tfbackend.plan.model import Facts
from tfbackend.plan.planner import make_plan
from tfbackend.settings.sources import load_settings
from tfbackend.state.cache import Cache
from tfbackend.state.layout import State
from tfbackend.tree.model import read_tree
from tfbackend.versions import numbers


def gcc(major):
    return Compiler(f"/usr/bin/gcc-{major}", "gcc", (major, 1, 0), f"gcc{major}", "zen3")


def clang(major):
    return Compiler(f"/usr/lib/llvm-{major}/bin/clang", "clang", (major, 0, 0), f"clang{major}", "zen3")


MSVC = Compiler("C:/Visual Studio/VC", "msvc", (14, 38), "msvc")
LINUX = Host("linux", "x86_64", Python("/usr/bin/python3.11", (3, 11)), 16, 64 * 1024, "Zen 3", (clang(17), gcc(12)))
MACOS = LINUX._replace(system="macos", architecture="aarch64", compilers=(clang(16)._replace(path="/usr/bin/clang"),))
WINDOWS = LINUX._replace(
    system="windows",
    python=Python("C:/Python311/python.exe", (3, 11)),
    compilers=(clang(18)._replace(path="C:/Program Files/LLVM/bin/clang.exe"), MSVC),
    windows=Windows("C:/msys64/usr/bin/bash.exe", MSVC.path),
)


def plan_for(root, host=LINUX, *, environ=None, bazel_version=None, **given):
    tree, environ = read_tree(root), environ or {}
    settings = load_settings(
        root, given, environ, has_configure=tree.project.has_configure, hermetic_cuda=tree.features.hermetic_cuda
    )
    tree = tree.with_settings(settings, host.system)
    if settings.compiler in ("gcc", "clang"):
        host = host._replace(compilers=tuple(each for each in host.compilers if each.vendor == settings.compiler))
    bazel = BazelFeatures(numbers(bazel_version or tree.bazel_version or "7.7.1"))
    state = State.locate(settings.state_dir or Path("/state"))
    return make_plan(Facts(settings, tree, host._replace(environ=environ), state, bazel, tree.recipe, "20250331"))


def written(plan, scope="build"):
    """The flags that the generated rc gives one command."""
    return [word for line in rc_syntax.parse(plan.rc_text) if line.scope == scope for word in line.words]


def variables(plan):
    """What repository rules see, once Bazel has read every rc file."""
    return plan.options.variables


def found(check, plan):
    """What one of the preflight's checks says of a plan."""
    findings = CHECKS[check](CheckContext(plan, None, Cache()))
    return "\n".join(f"{each.level}: {each.message} {each.fix}" for each in findings)

"""Stand-ins for programs, which only repository rules find, to steer how Bazel sets up a local compiler.

For Clang, Bazel lists every file below /usr/include in a module map, and makes that an input of every compile. So any
new package would cost a whole build once Bazel next looked, and no two machines would share a cache. Only a lint,
`layering_check`, reads the list. Bazel has no switch for it, but it makes the list with the `find` on its PATH.

Bazel also links with lld or gold wherever one works, and would so put the system's before a compiler's own linker.
"""

from __future__ import annotations

from collections.abc import Iterator

from tfbackend.plan.environment import seen_by_actions
from tfbackend.plan.model import Facts, PlannedFile, Toolchain
from tfbackend.plan.options import Option, repo_env

_NO_MODULE_MAP = "other packages' headers stay out of the keys"
_FIND = """\
#!/bin/sh
case "$PWD" in */external/*local_config_cc) exit;; esac
PATH=${PATH#*for-rules:} exec find "$@"
"""


def shims(facts: Facts, toolchain: Toolchain) -> list[PlannedFile]:
    """The scripts that stand in for programs. Each has its own folder, as different builds share the state folder."""
    compiler, generated = toolchain.compiler, facts.state.generated
    if compiler is None or facts.host.system != "linux" or ":" in str(generated):
        return []
    files = []
    if _hides_system_headers(facts, toolchain):
        files.append(PlannedFile(generated / "for-rules/find", _FIND, mode=0o755))
    for linker in compiler.missing_linkers:
        files.append(PlannedFile(generated / f"without-{linker}" / linker, "#!/bin/sh\nexit 1\n", mode=0o755))
    return files


def shim_options(facts: Facts, toolchain: Toolchain) -> Iterator[Option]:
    files = shims(facts, toolchain)
    if not files:
        return
    others = facts.requested().rule_only_variables.get("PATH") or seen_by_actions(facts, toolchain)["PATH"]
    path = ":".join([*(file.path.parent.as_posix() for file in files), others])
    if not _hides_system_headers(facts, toolchain):
        yield repo_env("PATH", path, "the compiler's own linker is used")
        return
    yield repo_env("PATH", path, _NO_MODULE_MAP)
    yield Option("--features=-layering_check", _NO_MODULE_MAP)
    if facts.bazel.has_host_features:
        yield Option("--host_features=-layering_check", _NO_MODULE_MAP)


def _hides_system_headers(facts: Facts, toolchain: Toolchain) -> bool:
    wants_the_lint = "layering_check" in facts.requested().values("features")
    return toolchain.host_is_clang and facts.bazel.lists_system_headers and not wants_the_lint

"""Keeps the machine's other packages out of the keys of a build with Clang.

For Clang, Bazel lists every file below /usr/include in a module map, and makes that an input of every compile. So any
new package would cost a whole build once Bazel next looked, and no two machines would share a cache. Only a lint,
`layering_check`, reads the list. Bazel has no switch for it, but it makes the list with the `find` on its PATH.
"""

from __future__ import annotations

from collections.abc import Iterator

from tfbackend.plan.environment import action_variables
from tfbackend.plan.facts import Facts
from tfbackend.plan.files import PlannedFile
from tfbackend.plan.options import Option, repo_env
from tfbackend.plan.toolchain import Toolchain

_REASON = "other packages' headers stay out of the keys"
_FIND = """\
#!/bin/sh
case "$PWD" in */external/*local_config_cc) exit;; esac
PATH=${PATH#*for-rules:} exec find "$@"
"""


def quiet_find(facts: Facts, toolchain: Toolchain) -> PlannedFile | None:
    """A `find` that finds nothing for the rule that examines the compiler, unless the user asks for the lint."""
    uses_local_clang = toolchain.compiler is not None and toolchain.compiler.vendor == "clang"
    if not uses_local_clang or facts.host.system != "linux" or not facts.bazel.lists_system_headers:
        return None
    path = facts.state.generated / "for-rules/find"
    if "layering_check" in facts.requested().values("features") or ":" in str(path):
        return None
    return PlannedFile(path, _FIND, mode=0o755)


def module_map_options(facts: Facts, toolchain: Toolchain) -> Iterator[Option]:
    if find := quiet_find(facts, toolchain):
        others = facts.requested().variables.get("PATH") or action_variables(facts, toolchain)["PATH"]
        yield repo_env("PATH", f"{find.path.parent.as_posix()}:{others}", _REASON)
        yield Option("--features=-layering_check", _REASON)
        if facts.bazel.has_host_features:
            yield Option("--host_features=-layering_check", _REASON)

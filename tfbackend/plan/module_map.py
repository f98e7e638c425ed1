"""Keeps the machine's other packages out of the keys of a build with Clang.

For Clang, Bazel lists every file below /usr/include in a module map, and makes that an input of every compile. So any
new package would cost a whole build once Bazel next looked, and no two machines would share a cache. Only a lint,
`layering_check`, reads the list. Bazel has no switch for it, but the script that writes it is run by bash.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from tfbackend.plan.facts import Facts
from tfbackend.plan.files import PlannedFile
from tfbackend.plan.options import Option, repo_env
from tfbackend.plan.toolchain import Toolchain

_REASON = "other packages' headers stay out of the keys"
_SCRIPT = """\
case "$0" in
  */generate_system_module_map.sh) echo 'module "crosstool" [system] {}'; exit;;
esac
"""


def empty_map_script(facts: Facts, toolchain: Toolchain) -> PlannedFile | None:
    """What bash reads before any repository rule's script, unless the user asks for the lint."""
    uses_local_clang = toolchain.compiler is not None and toolchain.compiler.vendor == "clang"
    if not uses_local_clang or facts.host.system != "linux" or "layering_check" in facts.requested().values("features"):
        return None
    return PlannedFile(facts.state.generated / "empty-module-map.sh", _SCRIPT)


def module_map_options(facts: Facts, toolchain: Toolchain) -> Iterator[Option]:
    if script := empty_map_script(facts, toolchain):
        yield repo_env("BASH_ENV", re.sub(r"[$`\\]", r"\\\g<0>", script.path.as_posix()), _REASON)  # Bash expands it.
        yield Option("--features=-layering_check", _REASON)
        if facts.bazel.has_host_features:
            yield Option("--host_features=-layering_check", _REASON)

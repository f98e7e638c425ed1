"""Feeds one of our parsers bad input, and prints how many kinds of outcome it saw. Any traceback is a fault.

Usage: python -m rig.fuzz PARSER FOLDER damaged|huge SEED ROUNDS
"""

import json
import random
import sys
from pathlib import Path

from tfbackend import rc_syntax
from tfbackend.bazel.events import read_outputs
from tfbackend.diagnose.failures.explain import explain_file
from tfbackend.errors import BackendError
from tfbackend.secrets import holds_secret, without_secrets
from tfbackend.settings.configure import import_rc
from tfbackend.settings.model import DECLARATIONS
from tfbackend.settings.sources import load_settings

HUGE = 2_000_000
PIECES = [
    *"\"'\\#=:,.-*/@?&[]{}\n\r\t \0",
    *("\ufeff", "\u0130", "\u0663", "\x1b[", "9" * 30, "-1", "1e999", "null", "true", "[]", "{}", "~x", "://", "\\\n"),
]
EVENTS = [
    {"id": {"workspace": {}}, "workspaceInfo": {"localExecRoot": "/root"}},
    {"id": {"namedSet": {"id": "0"}}, "namedSetOfFiles": {"files": [{"name": "a", "uri": "file:///a"}]}},
    {
        "id": {"targetCompleted": {}},
        "completed": {"success": True, "outputGroup": [{"name": "default", "fileSets": [{"id": "0"}]}]},
    },
]


def read_rc(path):
    flags = rc_syntax.expand(rc_syntax.read(path, path.parent, path.with_name("ours")), "linux")
    import_rc(path.read_text("utf-8-sig"), hermetic_cuda=False)
    return any(map(holds_secret, flags))


def read_settings(path):
    return len(load_settings(path.parent, {}, {}).shown())


def read_log(path):
    without_secrets(path.read_text("utf-8", "replace"))
    return len(explain_file(path).causes)


def some_settings(generator):
    values = ['"8.6, sm_90"', '"HOST_RAM*.5"', '["--copt", "-O2"]', "true", '"https://a:1/b"', '"2025-03-31"', "12.10"]
    line = f"{generator.choice(list(DECLARATIONS))} = {generator.choice(values)}\n"
    return f'[tool.tfbuild]\n{line}[[tool.tfbuild.overrides]]\nif.python = ">=3"\nif.env.CI = true\n{line}'


def some_rc(_):
    return """build --config=a --copt "-DX='y z'" -c opt\nbuild:a --action_env TF_NEED_CUDA=1 \\\n -j 2\nimport b\n"""


def some_log(_):
    return "\x1b[31mERROR:\x1b[0m a/BUILD:1:2: Compiling a.cc failed\nNo space left on device\n"


def some_events(_):
    return "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in EVENTS)


# For each parser: how to call it, a sound input, and the start, the repeated part and the end of some huge ones.
PARSERS = {
    "rc": (read_rc, some_rc, [('build "', "abc ", ""), ("build ", "a\\'", ""), ("build --", "token=", "")]),
    "settings": (
        read_settings,
        some_settings,
        [
            *((f'[tool.tfbuild]\n{name} = "', "a:1.@", '"') for name in ("remote_cache", "prebuilt", "tools")),
            ('[tool.tfbuild]\nwheel_name = "', "a-", '!"'),
            ("[tool.tfbuild]\n", "k", " = 1"),
            ("a = ", "[", ""),
        ],
    ),
    "log": (read_log, some_log, [("", "warning: no such file ", ""), ("", "://a", ""), ("", "--a_header=", "")]),
    "events": (
        lambda path: len(read_outputs(path).outputs),
        some_events,
        [('{"id":{"namedSet":', "[", ""), ('{"id":{"workspace":"', "a", "")],
    ),
}


def damaged(text, generator):
    for _ in range(generator.randrange(4)):
        start = generator.randrange(len(text) + 1)
        text = text[:start] + generator.choice(PIECES) + text[start + generator.randrange(4) :]
    return text


def main(parser, folder, manner, seed, rounds):
    parse, sound, huge = PARSERS[parser]
    generator, path, outcomes = random.Random(seed), Path(folder, "pyproject.toml"), set()
    if manner == "huge":
        texts = (start + part * (HUGE // len(part)) + end for start, part, end in huge)
    else:
        texts = (damaged(sound(generator), generator) for _ in range(int(rounds)))
    for text in texts:
        path.write_bytes(text.encode())
        try:
            outcomes.add(parse(path))
        except BackendError:
            outcomes.add(BackendError)
    print(len(outcomes))


if __name__ == "__main__":
    main(*sys.argv[1:])

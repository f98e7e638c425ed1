"""A secret goes only where it is needed: a marker is planted in each way in, and looked for in each way out."""

import json
import stat
import subprocess
import sys

import pytest

import tfbackend
from rig import append, servers, tools, write
from rig.checkout import add_step, wait_until
from rig.trees import make_tree
from tfbackend.errors import BackendError
from tfbackend.secrets import holds_secret, without_secrets
from tfbackend.settings.sources import load_settings

MARKER = "swordfish-marker"  # Unlike any other test's, since it stays in the log of the Bazel that they share.
TABLE = "[tool.tfbuild]\n"
ELSEWHERE = '[[tool.tfbuild.overrides]]\nif.os = "windows"\n'
# Each is a file's name and its text, and then what the refusal of an sdist has to name.
IN_FILES = [
    ("pyproject.toml", f'{TABLE}remote_executor = "me:{MARKER}@host:9"', "`remote_executor`"),
    ("pyproject.toml", f'{TABLE}remote_headers = """\n  Authorization: {MARKER}\n"""', "`remote_headers`"),
    ("pyproject.toml", f'{ELSEWHERE}download_mirror = "https://host/?token={MARKER}"', "`download_mirror`"),
    ("pyproject.toml", f'{TABLE}download_mirror = "https://host/?token={MARKER}"', "`download_mirror`"),
    ("pyproject.toml", f'{TABLE}prebuilt = "https://host/a.whl?token={MARKER}"', "`prebuilt`"),
    ("pyproject.toml", f'{TABLE}bazel_flags = "--repo_env=AWS_SECRET_ACCESS_KEY={MARKER}"', "`bazel_flags`"),
    ("pyproject.toml", f'{TABLE}# remote_cache = "https://me:{MARKER}@host"', "line 2"),
    (".bazelrc.user", f'build --remote_header="Authorization: Bearer {MARKER}"', "--remote_header"),
    ("pyproject.toml", f'{TABLE}bazel_flags = "--remote_cache=me:{MARKER}@host:9"', "`bazel_flags`"),
    (".bazelrc.user", f"build --remote_executor=me:{MARKER}@host:9", "--remote_executor"),
    (".bazelrc.user", f"build --repo_env GITHUB_TOKEN={MARKER}", "GITHUB_TOKEN"),
]


def in_own_process(*arguments):
    """A process remembers the secrets that it has seen, so one that is shared would hide them too well."""
    command = [sys.executable, "-m", "tfbackend", *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout


def readable_by_others(path, top):
    folders = [folder for folder in path.parents if top in folder.parents]
    return all(each.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH) for each in (path, *folders))


def files_with_marker(top):
    paths = (path for path in top.rglob("*") if path.is_file() and not path.is_symlink())
    return [path for path in paths if MARKER.encode() in path.read_bytes()]


@pytest.mark.compiler
@pytest.mark.parametrize(("name", "text", "key"), IN_FILES)
def test_a_secret_in_a_file_reaches_no_output_no_rc_and_no_sdist(tree, tmp_path, capsys, name, text, key):
    root = tree(extra={"pyproject.toml": "", name: text})
    tools.run("git", "init")
    tools.run("git", "add", "--force", ".")
    for command in (["plan"], ["plan", "--json"], ["configure"]):
        assert MARKER not in in_own_process(*command)
    assert [path for path in files_with_marker(tmp_path) if readable_by_others(path, tmp_path)] == [root / name]
    with pytest.raises(SystemExit):
        tfbackend.build_sdist(str(tmp_path / "out"))
    said = capsys.readouterr().err
    assert key in said
    assert name in said or "tool.tfbuild" in said
    assert MARKER not in said
    assert not (tmp_path / "out").exists()


@pytest.mark.compiler
def test_an_exported_secret_makes_bazels_own_logs_private(tree, cli, monkeypatch, tmp_path):
    tree()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", MARKER)
    cli("configure", f"-Cstate_dir={tmp_path}/state")
    (output_base,) = tmp_path.glob("state/v1/outputs/tree*")
    assert stat.S_IMODE(output_base.stat().st_mode) == 0o700


def test_no_secret_leaves_a_real_build_that_fails_or_is_killed(checkout, tmp_path):
    scratch, gate = tmp_path / "tmp", tmp_path / "gate"
    scratch.mkdir()
    checkout.env |= {"HERMETIC_INDEX_PASSWORD": f"{MARKER}-1", "ANY_NAME": f"{MARKER}-2", "TMPDIR": str(scratch)}
    checkout.write({".bazelrc.user": f"build --announce_rc --repo_env=GITHUB_TOKEN={MARKER}-3\n"})
    add_step(checkout, f"[ -e {gate} ] || {{ touch {gate}; sleep 999; }}; touch $@")
    with checkout.start(*checkout.PYTHON, "tfbackend", "build") as started:
        wait_until(gate.exists)
        assert files_with_marker(scratch)  # Bazel's events.
        started.kill()
    wait_until(lambda: not files_with_marker(scratch), 20)

    with servers.nginx_cache(tmp_path / "cache", f"Bearer {MARKER}-4") as (address, _):
        remote = {"TFBUILD_REMOTE_HEADERS": f"Authorization: Bearer {MARKER}-4"}
        checkout.build(remote_cache=f"http://{address}", verbose="true", env=remote)
    assert "GITHUB_TOKEN=(hidden)" in checkout.log
    append(checkout.root / ".bazelrc.user", f'build --remote_header="Authorization: Bearer {MARKER}-5"\n')
    printed = [checkout.said, checkout.started_log.read_text(), checkout.tfbackend("build", ok=False)]
    printed += [checkout.tfbackend(command, "--json") for command in ("status", "explain", "doctor", "plan")]
    assert MARKER not in "".join(printed)

    ours = [checkout.state / "v1/builds", checkout.state / "v1/generated", checkout.out]
    assert not [path for folder in ours for path in files_with_marker(folder)]
    assert files_with_marker(checkout.root) == [checkout.root / ".bazelrc.user"]
    assert not [path for path in files_with_marker(checkout.state) if readable_by_others(path, checkout.state)]
    newest = max(checkout.state.glob("v1/builds/*"))
    assert json.loads((newest / "record.json").read_text())["state"] == "failed"
    assert {stat.S_IMODE(path.stat().st_mode) for path in newest.iterdir()} == {0o600}


@pytest.mark.parametrize(
    "flag",
    [
        "--copt=-DMAX_TOKEN=9",
        "--copt=-DTOKEN_NAME=comma",
        "--action_env=TOKENIZERS_PARALLELISM=false",
        "--action_env=HF_TOKEN",
        "--repo_env=PASSWORD_FILE=/run/password",
        "--define=author=somebody",
        "--auth_scope=https://example.com/auth/builds",
        "--repo_env=SOURCE=ssh://git@host/project",
        "--repo_env=SOURCE=git@host:project",
        "--repo_env=IMAGE=debian:12@sha256:0123",
        "--repo_env=OWNER=mailto:me@example.com",
        "--per_file_copt=kernels:matmul@O2",
        "--define=symbol=libc.so:memcpy@GLIBC_2.14",
        "--platforms=@local_config_platform//:host",
    ],
)
def test_ordinary_flags_are_no_secrets(load, flag):
    assert not holds_secret(flag)
    assert load(config={"bazel_flags": flag}).shown() == {"bazel_flags": [flag]}


@pytest.mark.parametrize(
    "text",
    [
        "--remote_cache=me:hunter2@host:9",
        "--remote_downloader=hunter2@host",
        "--bes_backend 'me:hunter2@10.0.0.1:9'",
        "--repo_env=ALL_PROXY=DOMAIN\\me:hunter2@proxy.corp:3128",
        "--repo_env=INDEX=me:p@hunter2@host/simple",
        "--repo_env=INDEX=me:hunter2@my_host:9",
        "--repo_env=INDEX=me:hunter2@3proxy.corp",
        "--repo_env=INDEX=me@corp.com:hunter2@host:9",
    ],
)
def test_a_login_with_no_scheme_is_a_secret_anywhere(text):
    assert holds_secret(text)
    assert "hunter2" not in without_secrets(text)


@pytest.mark.compiler
@pytest.mark.parametrize("login", [f"me:{MARKER}", MARKER])
def test_a_proxy_with_a_login_and_no_scheme_reaches_no_rc(tree, monkeypatch, tmp_path, login):
    tree()
    monkeypatch.setenv("https_proxy", f"{login}@host:9")
    said = in_own_process("configure", "-Cenv=https_proxy") + in_own_process("plan", "-Cenv=https_proxy")
    assert MARKER not in said
    assert not files_with_marker(tmp_path)


@pytest.mark.compiler
def test_paths_and_labels_of_our_own_stay_whole(tmp_path, monkeypatch):
    monkeypatch.chdir(make_tree(tmp_path / "jennifer/checkout", "2.21", None))
    monkeypatch.setenv("PIP_INDEX_URL", "https://jennifer@host/simple")
    monkeypatch.setenv("JUPYTER_TOKEN", "tensorflow")
    monkeypatch.setenv("OTHER_TOKEN", "pip_package")
    plan = json.loads(in_own_process("plan", "--json"))
    assert plan["command"][-1] == "//tensorflow/tools/pip_package:wheel"
    assert plan["bazelrc_path"] == f"{tmp_path}/jennifer/checkout/.tf_configure.bazelrc"


def test_a_label_after_an_emptied_service_is_no_login():
    assert not holds_secret("--remote_cache= --platforms=@local//:host")


def test_announced_credentials_stay_out_of_the_log():
    line = "--remote_header=Authorization=Bearer hunter2 --remote_cache=https://me@a:hunter2@host --jobs=2\n"
    assert without_secrets(line) == "--remote_header=Authorization=(hidden) --remote_cache=https://host --jobs=2\n"


@pytest.fixture
def load(tmp_path):
    def read(table="", config=None, environ=None, header="[tool.tfbuild]\n"):
        return load_settings(write(tmp_path, {"pyproject.toml": header + table}), config or {}, environ or {})

    return read


@pytest.mark.parametrize(
    "given",
    [
        {"bazel_flags": "--remote_header=Authorization=hunter2"},
        {"remote_cache": "ftp://me:hunter2@host"},
        {"remote_headers": "hunter2"},
        {"bazel_flags": "--action_env=HF_TOKEN=hunter2"},
    ],
)
def test_a_mistaken_secret_is_not_echoed(load, given):
    with pytest.raises(BackendError) as raised:
        load(config=given)
    assert "hunter2" not in str(raised.value)


def test_no_login_is_shown(load):
    settings = load(
        config={"prebuilt": "tf @ https://me@corp.test:hunter2@host/a.whl", "remote_cache": "me:hunter2@host"}
    )
    assert settings.shown() == {"prebuilt": "tf @ https://host/a.whl", "remote_cache": "host"}

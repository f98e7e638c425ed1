import pytest

from rig import write
from tfbackend.errors import BackendError
from tfbackend.secrets import without_secrets
from tfbackend.settings.sources import load_settings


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

import dataclasses
import random
import string
import sys

import pytest

from rig import EXAMPLES, write
from tfbackend.errors import BackendError
from tfbackend.settings import kinds
from tfbackend.settings.model import DECLARATIONS
from tfbackend.settings.sources import load_settings
from tfbackend.systems import this_architecture, this_system


@pytest.fixture
def load(tmp_path):
    def read(table="", config=None, environ=None, header="[tool.tfbuild]\n"):
        return load_settings(write(tmp_path, {"pyproject.toml": header + table}), config or {}, environ or {})

    return read


def test_each_source_beats_the_one_before(load):
    table = f'jobs = 1\n[[tool.tfbuild.overrides]]\nif.os = "{this_system()}"\njobs = 2\n'
    assert load("jobs = 1").jobs == 1
    assert load(table).jobs == 2
    assert load(table, environ={"TFBUILD_JOBS": "3"}).jobs == 3
    assert load(table, {"jobs": "4"}, {"TFBUILD_JOBS": "3"}).jobs == 4


def test_configure_variables_rank_below_ours(load):
    environ = {"TF_NEED_CUDA": "y", "CC_OPT_FLAGS": "-mavx -mfma", "TF_CUDA_COMPUTE_CAPABILITIES": "7.5"}
    settings = load("cuda = false", environ=environ)
    assert (settings.cuda, settings.opt_flags) == (False, ("-mavx", "-mfma"))
    assert str(settings.origins["compute_capabilities"]) == "the variable TF_CUDA_COMPUTE_CAPABILITIES"
    assert load(environ=environ).cuda


@pytest.mark.parametrize(
    ("condition", "applies"),
    [
        (f'if.arch = "{this_architecture().upper()}"', True),
        ('if.arch = "s390x"', False),
        ('if.python = "{}.{}"'.format(*sys.version_info), True),
        ('if.python = "<3.9"', False),
        ("if.env.FARM = true", True),
        ('if.env.FARM = "south"', False),
        ("if.env.UNSET = true", False),
        ('if.env.FARM = "north"\nif.python = "<3"', False),
    ],
)
def test_override_conditions(load, condition, applies):
    assert load(f"[[tool.tfbuild.overrides]]\n{condition}\nopt = true", environ={"FARM": "north"}).opt is applies


@pytest.mark.parametrize(
    ("key", "typed", "value"),
    [
        ("time_limit", "5h", 18000),
        ("time_limit", " 1 H 30 min ", 5400),
        ("time_limit", "0.5 days", 43200),
        ("opt", "True", True),
        ("opt", " ON ", True),
        ("opt", "0", False),
        ("local-ram-resources", "8 GB", 8192),
        ("LOCAL_RAM_RESOURCES", "1.5g", 1536),
        ("local_ram_resources", "host_ram * .5", kinds.Share("HOST_RAM", "*", ".5")),
        ("wheel_name", "TensorFlow-CPU", "tensorflow_cpu"),
        ("wheel_type", "Nightly", "nightly"),
        ("configs", "numa, nogcp", ("numa", "nogcp")),
        ("bazel_flags", ["--a", "--b='c d'"], ("--a", "--b=c d")),
        ("bazel_flags", r"--x=C:\dir", (r"--x=C:\dir",)),
        ("build_date", "2025-03-31", "20250331"),
    ],
)
def test_values_as_people_type_them(load, key, typed, value):
    assert getattr(load(config={key: typed}), key.lower().replace("-", "_")) == value


def test_numbers_in_toml_keep_their_digits(load):
    settings = load("cuda_version = 12.10\ncompute_capabilities = [12.0, 8.6, 75]")
    assert settings.cuda_version == "12.10"
    assert [each.dotted for each in settings.compute_capabilities] == ["7.5", "8.6", "12.0"]


def test_a_bom_and_crlf_change_nothing(load):
    assert load("opt = true\r\njobs = 3\r\n", header="\ufeff[tool.tfbuild]\r\n").shown() == {"opt": True, "jobs": 3}


def test_all_mistakes_are_reported_together(load):
    with pytest.raises(BackendError) as raised:
        load('monolitic = true\nopt = "flase"', {"jbos": "2", "dbg": ["1", "0"]}, {"TFBUILD_CUDAA": "1"})
    for expected in (
        "5 things",
        "`monolitic` from [tool.tfbuild] is not a setting. The nearest valid name is `monolithic`",
        "`opt` from [tool.tfbuild] should be true or false",
        "TFBUILD_CUDAA is not a setting. The nearest valid name is `cuda`",
        "`jbos` from -C",
        "given 2 times",
    ):
        assert expected in str(raised.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tool.tfbackend]\nopt = true", r"Rename it to \[tool.tfbuild\]"),
        ('[project]\nname = "x"', r"\[project\] table"),
        ("[tool.tfbuild]\nopt = True", "not valid TOML"),
        ("[tool.tfbuild]\nlocal_ram_resources = 8", "a bare number counts MB"),
        ("[tool.tfbuild]\ndisk_cache = 'flase'", "true, false or a path"),
        ("[tool.tfbuild]\ndisk_cache = '50GB'", "true, false or a path"),
        ("[[tool.tfbuild.overrides]]\nif.python = '3.11.7'", "patch release"),
        ("[tool.tfbuild.overrides]\nopt = true", "double brackets"),
        ("[[tool.tfbuild.overrides]]\nif.oss = 'linux'", "nearest valid name is `os`"),
        ("[[tool.tfbuild.overrides]]\nif.os = 'windows'\njbos = 1", "`jbos`"),
        pytest.param("a = " + "[" * 5000, "nests too deeply|not valid TOML", id="deep"),
        pytest.param("#" * (9 << 20), "larger than 8 MB", id="huge"),
    ],
)
def test_bad_files_name_their_cause(load, text, message):
    with pytest.raises(BackendError, match=message):
        load(text, header="")


def test_any_text_is_parsed_or_refused_in_words(load, tmp_path):
    generator = random.Random(1)
    pieces = [
        *string.punctuation,
        *"019 \n\t\0é²٣",
        "GB",
        "sm_",
        "HOST_RAM",
        "true",
        "http://",
        "--",
        "1e999",
        "9" * 50,
    ]
    outcomes = set()
    for _ in range(6000):
        name = generator.choice(list(DECLARATIONS))
        value = "".join(generator.choices(pieces, k=generator.randrange(6)))
        try:
            outcomes.add(name in load_settings(tmp_path, {name: value}, {}).shown())
        except BackendError as error:
            outcomes.add(f"`{name}` from -C" in str(error) and "named")
    assert outcomes == {True, "named"}


def test_sizes_survive_every_spelling():
    generator = random.Random(2)
    for _ in range(500):
        count, (unit, factor) = generator.randrange(1, 9999), generator.choice([("M", 1), ("G", 1024), ("T", 1 << 20)])
        text = f"{count}{generator.choice(['', ' '])}{unit}{generator.choice(['', 'B', 'iB'])}"
        assert kinds.megabytes(generator.choice([text, text.lower()])) == count * factor


@pytest.mark.parametrize("name", ["cpu", "cuda", "low-memory"])
def test_the_examples_are_valid(load, name):
    assert load((EXAMPLES / f"settings/{name}.toml").read_text(), header="").shown()


def test_settings_are_frozen_and_keep_credentials_out_of_their_repr(load):
    settings = load("jobs = 2\nremote_headers = 'x-key: hunter2'")
    with pytest.raises(dataclasses.FrozenInstanceError):
        settings.jobs = 3
    assert "jobs=2" in repr(settings)
    assert "hunter2" not in repr(settings)


def test_the_paths_that_a_container_mounts(load, tmp_path):
    paths = dict.fromkeys(("cuda_path", "state_dir"), "/x") | {"disk_cache": "./a", "offline": "./b"}
    settings = load("ca_certificates = 'c.pem'", paths)
    assert settings.mounts("writable") == [tmp_path / "a", tmp_path / "b"]
    assert settings.mounts("read-only") == [tmp_path / "c.pem"]
    assert load("offline = true").mounts("writable") == []


@pytest.mark.parametrize(
    ("words", "setting"),
    [
        ("gpu GPUs nvidia use-gpu enable_cuda", "cuda"),
        ("threads cores num_threads max_jobs j", "jobs"),
        ("memory ram max_memory", "local_ram_resources"),
        ("amd hip", "rocm"),
        ("debug", "dbg"),
        ("cflags march", "opt_flags"),
        ("tpus", "tpu"),
    ],
)
def test_another_word_for_a_setting_is_refused_with_its_name(load, words, setting):
    for word in words.split():
        with pytest.raises(BackendError, match=f"is not a setting. The nearest valid name is `{setting}`"):
            load(config={word: "1"})


@pytest.mark.parametrize("typed", ["5", "5:30", "0h", "soon", "5h or so", "900d"])
def test_a_time_limit_needs_its_unit_and_a_sound_size(load, typed):
    with pytest.raises(BackendError, match=r"`time_limit`.*should be"):
        load(config={"time_limit": typed})

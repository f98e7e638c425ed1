"""The version of tfbackend that pip would use in a checkout."""

import pytest

from rig import write
from tfbackend.about import VERSION
from tfbackend.tree.project import differing_backend_version

TABLE = '[build-system]\nbuild-backend = "tfbackend"\n'


@pytest.mark.parametrize(
    ("lines", "version"),
    [
        ('backend-path = ["old"]', "0.1.0"),
        ('backend-path = ["old"]\nrequires = ["tfbackend==0.2.0"]', "0.1.0"),
        ('requires = ["cython==3.0", "tfbackend == 0.2.0"]', "0.2.0"),
        ('requires = ["tfbackend<0.2"]', "<0.2"),
        ('requires = ["tfbackend>=0.1"]', None),
        ("requires = [\"tfbackend==0.2.0; python_version < '3'\"]", None),
        ('requires = ["tfbackend @ ROOT/old"]', "0.1.0"),
        ('requires = ["tfbackend @ ROOT/gone"]', None),
        ('requires = ["tfbackend @ ROOT/tfbackend-0.2.0%2Bsite-py3-none-any.whl"]', "0.2.0+site"),
        (f'requires = ["tfbackend @ ROOT/tfbackend-{VERSION}-py3-none-any.whl"]', None),
        ('requires = ["tfbackend @ https://files.test/tfbackend-0.2.0rc1.tar.gz#sha256=0"]', "0.2.0rc1"),
        ('requires = ["tfbackend @ git+https://git.test/tfbackend@v0.2.0"]', "0.2.0"),
        ('requires = ["tfbackend @ git+https://git.test/tfbackend@1234abc"]', None),
        ('requires = ["not a requirement"]', None),
        ("backend-path = 1", None),
        ("not TOML", None),
    ],
)
def test_it_is_given_only_where_it_is_known_to_differ(tmp_path, lines, version):
    pyproject = TABLE + lines.replace("ROOT", tmp_path.as_uri())
    write(tmp_path, {"pyproject.toml": pyproject, "old/tfbackend/about.py": 'VERSION = "0.1.0"\n'})
    assert differing_backend_version(tmp_path) == version


def test_a_folder_that_is_named_after_a_version_is_read(tmp_path):
    folder = write(tmp_path / "tfbackend-0.1.0", {"tfbackend/about.py": f'VERSION = "{VERSION}"\n'})
    write(tmp_path, {"pyproject.toml": f'{TABLE}requires = ["tfbackend @ {folder.as_uri()}"]'})
    assert differing_backend_version(tmp_path) is None


def test_init_cures_it(tree, cli):
    old = {"third_party/tfbackend/tfbackend/about.py": 'VERSION = "0.1.0"\n'}
    root = tree(extra=old | {"pyproject.toml": f'{TABLE}backend-path = ["third_party/tfbackend"]\n'})
    assert differing_backend_version(root) == "0.1.0"
    cli("init")
    assert differing_backend_version(root) is None

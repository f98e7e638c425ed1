import sys

import pytest

from tfbackend.host.python import named_python


@pytest.mark.venv
def test_a_named_python_is_used_as_it_is_only_with_the_right_packages(tmp_path):
    assert named_python(sys.executable, tmp_path, ["pytest>=1"]).with_build_packages
    assert not named_python(sys.executable, tmp_path, ["pytest<1"]).with_build_packages
    assert not named_python(sys.executable, tmp_path, ["pytest", "absent"]).with_build_packages

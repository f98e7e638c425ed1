"""A small checkout with a prebuilt wheel that is shaped like TensorFlow's, and editable installs of it."""

import os
import zipfile

import tfbackend
from rig import tools, write
from rig.trees import make_tree
from rig.wheels import make_wheel

HAND_WRITTEN = {
    "tensorflow/python/__init__.py": "",
    "tensorflow/python/ops/math_ops.py": "def reduce_sum(values):\n    return sum(values)\n",
    "tensorflow/python/framework/__init__.py": "",
    "tensorflow/python/framework/ops.py": "class Graph:\n    pass\n",
    "tensorflow/python/eager/context.py": "from tsl.protobuf import config_pb2\nfrom local_xla.xla import data_pb2\n",
    "tensorflow/python/ops/loader.py": "import os\nPATH = os.path.join(os.path.dirname(__file__), '_op.so')\n",
    "tensorflow/core/README.py": "",
}
GENERATED = {
    "tensorflow/__init__.py": "# This file is MACHINE GENERATED!\nfrom .python.ops.math_ops import reduce_sum\n",
    "tensorflow/python/ops/__init__.py": "",
    "tensorflow/python/ops/gen_math_ops.py": "def add(a, b):\n    return a + b\n",
    "tensorflow/python/ops/_op.so": "library",
    "tensorflow/python/framework/gen_ops.py": "",
    "tensorflow/core/__init__.py": "",
    "tensorflow/core/graph_pb2.py": "",
    "tensorflow/tsl/protobuf/config_pb2.py": "",
    "tensorflow/compiler/xla/data_pb2.py": "",
    "tensorflow/include/tensorflow/core/op.h": "// As built.\n",
}
REWRITTEN = "from tensorflow.tsl.protobuf import config_pb2\nfrom tensorflow.compiler.xla import data_pb2\n"


def prebuilt_wheel(folder, name="tensorflow_cpu", version="2.21.0", **options):
    files = HAND_WRITTEN | GENERATED | {"tensorflow/python/eager/context.py": REWRITTEN}
    return make_wheel(folder, files, name, version, **options)


def committed_checkout(folder, day="2025-03-10"):
    root = make_tree(folder, "2.21", HAND_WRITTEN | {"tensorflow/__init__.py": "", ".gitignore": "*.pyc\n"})
    write(root, {"tensorflow/core/op.h": "// As built.\n"})
    tools.run("git", "init", "--initial-branch=master", cwd=root)
    commit(root, day)
    return root


def commit(root, day):
    dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"{day}T12:00:00Z")
    tools.run("git", "add", "--all", cwd=root)
    identity = ("-c", "user.name=T", "-c", "user.email=t@example.com")
    tools.run("git", *identity, "commit", "--allow-empty", "-m.", cwd=root, env=os.environ | dates)


def install(folder, **settings):
    """Install the current folder's checkout into a new environment, and return its Python."""
    python = tools.virtual_environment(folder / "venv")
    (site,) = folder.glob("venv/lib/*/site-packages")
    with zipfile.ZipFile(folder / "out" / tfbackend.build_editable(str(folder / "out"), settings)) as editable:
        editable.extractall(site)
    return python

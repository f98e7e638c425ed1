"""An archive for the example to download."""

import hashlib
import io
import tarfile

from rig import write
from rig.checkout import QUICK_START, add_step


def archive(text):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as tar:
        for name, data in {"BUILD": b'exports_files(["data"])', "data": text.encode()}.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    return content.getvalue()


def depend_on(checkout, url, body):
    """Downloads are allowed here, and the only address in the workspace is this one."""
    rule = f'http_archive(name = "dependency", urls = ["{url}"], sha256 = "{hashlib.sha256(body).hexdigest()}")'
    checkout.append("WORKSPACE", f'load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")\n{rule}\n')
    add_step(checkout, "cp $< $@", after=["@dependency//:data"])
    write(checkout.home, {".bazelrc": QUICK_START})
    checkout.env = {name: value for name, value in checkout.env.items() if not name.lower().endswith("_proxy")}

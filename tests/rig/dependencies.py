"""An archive for the example to download."""

import gzip
import hashlib
import io
import tarfile

from rig import write
from rig.checkout import QUICK_START, add_step


def archive(text):
    return archive_of({"BUILD": 'exports_files(["data"])', "data": text})


def archive_of(files):
    """The same bytes whenever it is given the same texts."""
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text.encode())
            tar.addfile(entry, io.BytesIO(text.encode()))
    return gzip.compress(content.getvalue(), mtime=0)


def depend_on(checkout, url, body):
    """Downloads are allowed here, and the only address in the workspace is this one."""
    rule = f'http_archive(name = "dependency", urls = ["{url}"], sha256 = "{hashlib.sha256(body).hexdigest()}")'
    checkout.append("WORKSPACE", f'load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")\n{rule}\n')
    add_step(checkout, "cp $< $@", after=["@dependency//:data"])
    write(checkout.home, {".bazelrc": QUICK_START})
    checkout.env = {name: value for name, value in checkout.env.items() if not name.lower().endswith("_proxy")}

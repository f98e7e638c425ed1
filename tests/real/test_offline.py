"""Downloads: through a mirror, over TLS, interrupted, and prefetched for another machine."""

import hashlib
import io
import shutil
import tarfile
import time

from rig import servers, tools, write
from rig.checkout import QUICK_START, add_step, member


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


def test_a_mirror_is_tried_first_and_a_passing_failure_is_retried(checkout):
    body, origin = archive(f"mirrored {time.time()}"), f"127.0.0.1:{servers.free_port()}"
    depend_on(checkout, f"http://{origin}/a.tar.gz", body)
    with servers.web(
        lambda _: body if "Trying again" in checkout.started_log.read_text() else (body[:9], len(body))
    ) as (url, asked):
        command = [*checkout.PYTHON, "tfbackend", "build", "--out", checkout.out, f"-Cdownload_mirror={url}"]
        with checkout.start(*command):
            pass
    assert member(checkout.wheel, "minitf/step.txt").startswith("mirrored")
    assert set(asked) == {f"/{origin}/a.tar.gz"}


def test_prefetch_over_tls_then_build_elsewhere_with_no_network(fresh, tmp_path):
    first, second, body = fresh(), fresh(name="elsewhere"), archive("fetched")
    certificate = servers.self_signed(tmp_path)
    with servers.web(lambda _: body, certificate) as (url, _):
        for checkout in (first, second):
            depend_on(checkout, f"{url}/a.tar.gz", body)
        six = tools.download("six")
        lock = f"six=={six.name.split('-')[1]} --hash=sha256:{hashlib.sha256(six.read_bytes()).hexdigest()}\n"
        first.write({f"requirements_lock_3_{minor}.txt": lock for minor in range(9, 20)})
        first.env["PIP_FIND_LINKS"] += f" {six.parent}"
        assert "Set `ca_certificates`" in first.tfbackend("prefetch", tmp_path / "bundle", ok=False)
        first.tfbackend("prefetch", tmp_path / "bundle", ca_certificates=certificate)
    bundle = shutil.move(tmp_path / "bundle", second.folder / "moved bundle")
    assert (bundle / "packages" / six.name).exists()

    python = tools.virtual_environment(tmp_path / "venv", "pip")
    bare = {"PATH": "/usr/bin:/bin", "PIP_FIND_LINKS": (bundle / "packages").as_uri(), "TFBUILD_OFFLINE": str(bundle)}
    no_network = [tools.program("bwrap"), "--dev-bind", "/", "/", "--unshare-net"]
    second.run(*no_network, python, "-m", "pip", "install", next(bundle.glob("packages/tfbackend-*.whl")), env=bare)
    second.run(python, "-m", "tfbackend", "init")
    second.run(*no_network, python, "-m", "pip", "wheel", "-w", second.out, ".", env=bare)
    assert member(second.wheel, "minitf/step.txt") == "fetched"
    assert str(bundle / "bazel") in second.log

    second.close()
    second.reset()
    depend_on(second, f"{url}/b.tar.gz", archive("never fetched"))
    said = second.tfbackend("build", env=bare, ok=False)
    assert "dependency: download is disabled" in said
    assert "tfbackend prefetch" in said


def test_offline_keeps_bzlmod_from_its_registry(checkout):
    checkout.write({"MODULE.bazel": 'bazel_dep(name = "absent", version = "1.0")\n'})
    with servers.web(lambda _: None) as (url, asked):
        flags = f"--enable_bzlmod --registry={url} --lockfile_mode=off"
        checkout.tfbackend("build", bazel_flags=flags, ok=False)
        assert asked
        asked.clear()
        assert "tfbackend prefetch" in checkout.tfbackend("build", bazel_flags=flags, offline="true", ok=False)
    assert not asked

"""Downloads through a mirror, and with `offline`, in real Bazel."""

import time

from rig import servers
from rig.checkout import member
from rig.dependencies import archive, depend_on


def test_a_mirror_is_tried_first_and_a_transient_failure_is_retried(checkout):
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


def test_offline_keeps_bzlmod_from_its_registry(checkout):
    checkout.write({"MODULE.bazel": 'bazel_dep(name = "absent", version = "1.0")\n'})
    with servers.web(lambda _: None) as (url, asked):
        flags = f"--enable_bzlmod --registry={url} --lockfile_mode=off"
        checkout.tfbackend("build", bazel_flags=flags, ok=False)
        assert asked
        asked.clear()
        assert "tfbackend prefetch" in checkout.tfbackend("build", bazel_flags=flags, offline="true", ok=False)
    assert not asked

import hashlib
import shutil

from rig import servers, tools
from rig.checkout import member
from rig.dependencies import archive, depend_on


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
        assert "`ca_certificates` must name" in first.tfbackend("prefetch", tmp_path / "bundle", ok=False)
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

"""The example as a Bzlmod tree, in a network of its own with a module registry and a private package index.

Bazel 9 has no C++ rules built in, and depends on a dozen modules. The registry has stand-ins for them all.
"""

import base64
import contextlib
import hashlib
import json
import re

from rig import replace, servers, write
from rig.checkout import QUICK_START, Checkout, add_step
from rig.dependencies import archive_of

INDEX = "/team/simple"
LOGIN = "builder:correct-horse"
PACKAGE = b"from the private index"

_PUBLIC = 'package(default_visibility = ["//visibility:public"])\n'
_CC_RULES = """
_Linked = provider(fields = ["objects", "headers", "includes"])

# The headers that the compiler did not read are reported, so that Bazel tracks inputs as it does for its own compiles.
_COMPILE = '''
unused=$1; headers=$2; shift 2
"$@" -MD -MF "$unused.d" || exit
for header in $headers; do grep -qF "$header" "$unused.d" || echo "$header"; done > "$unused"
'''

def _compile(ctx):
    deps = [each[_Linked] for each in ctx.attr.deps]
    headers = depset(ctx.files.hdrs, transitive = [each.headers for each in deps])
    own = [ctx.label.workspace_root + "/" + folder for folder in ctx.attr.includes]
    includes = depset(own, transitive = [each.includes for each in deps])
    compiler = ["g++", "-I.", "-fPIC"] + ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts + ctx.attr.copts
    compiler += ["-D" + each.replace("'", "") for each in ctx.attr.local_defines]
    compiler += ["-I" + each for each in includes.to_list()]
    listed = " ".join([each.path for each in headers.to_list() if not each.path.startswith("external/")])
    objects = []
    for source in ctx.files.srcs:
        made, unused = [ctx.actions.declare_file("_objs/" + source.basename[:-3] + end) for end in (".o", ".unused")]
        ctx.actions.run(
            executable = "sh",
            arguments = ["-c", _COMPILE, "-", unused.path, listed] + compiler + ["-c", source.path, "-o", made.path],
            inputs = depset([source], transitive = [headers]),
            outputs = [made, unused],
            unused_inputs_list = unused,
            mnemonic = "CppCompile",
            use_default_shell_env = True,
        )
        objects.append(made)
    all_objects = depset(objects, transitive = [each.objects for each in deps])
    linked = _Linked(objects = all_objects, headers = headers, includes = includes)
    return [linked, OutputGroupInfo(compilation_outputs = objects)]

def _link(ctx):
    objects, made = _compile(ctx)[0].objects.to_list(), ctx.actions.declare_file(ctx.label.name)
    ctx.actions.run(
        executable = "g++",
        arguments = ["-shared", "-o", made.path] + [each.path for each in objects],
        inputs = objects,
        outputs = [made],
        mnemonic = "CppLink",
        use_default_shell_env = True,
    )
    return DefaultInfo(files = depset([made]))

_ATTRIBUTES = {name: attr.label_list(allow_files = True) for name in ("srcs", "hdrs", "deps")} | {
    name: attr.string_list()
    for name in ("copts", "includes", "linkopts", "local_defines")
} | {"linkshared": attr.bool()}
cc_library = rule(_compile, attrs = _ATTRIBUTES, fragments = ["cpp"])
cc_binary = rule(_link, attrs = _ATTRIBUTES, fragments = ["cpp"])
"""
# As rules_python does from 2.0, it reads PyPI's page with Bazel's downloader, and follows a link from PyPI's address.
_PIP_EXTENSION = """
def _package(ctx):
    ctx.download(ctx.attr.url, "data", ctx.attr.sha256)
    ctx.file("BUILD", 'exports_files(["data"])')

_package_repository = repository_rule(_package, attrs = {"url": attr.string(), "sha256": attr.string()})

def _pip(ctx):
    ctx.download("https://pypi.org/simple/package/", "page")
    link, _, sha256 = ctx.read("page").split('"')[1].partition("#sha256=")
    _package_repository(name = "pypi", url = link.replace("../..", "https://pypi.org"), sha256 = sha256)

pip = module_extension(_pip)
"""


def _constraints(setting, *values):
    declared = [f'constraint_value(name = "{value}", constraint_setting = ":{setting}")' for value in values]
    return "\n".join([_PUBLIC, f'constraint_setting(name = "{setting}")', *declared])


_MODULES = {
    "platforms": {
        "os/BUILD": _constraints("os", "linux", "macos", "windows", "freebsd", "openbsd", "android", "ios", "osx"),
        "cpu/BUILD": _constraints("cpu", "x86_64", "arm64", "aarch64", "arm", "ppc", "s390x", "x86_32"),
        "host/BUILD": f'{_PUBLIC}platform(name = "host", constraint_values = ["//os:linux"])',
        "host/constraints.bzl": 'HOST_CONSTRAINTS = [Label("//os:linux")]',
    },
    "rules_cc": {"cc/BUILD": "", "cc/defs.bzl": _CC_RULES},
    "rules_python": {"BUILD": "", "pip.bzl": _PIP_EXTENSION},
}
_MODULE_FILE = """
module(name = "minitf")

bazel_dep(name = "rules_cc", version = "0.2.14")
bazel_dep(name = "rules_python", version = "2.0.0")

use_repo(use_extension("@rules_python//:pip.bzl", "pip"), "pypi")

python_repository = use_repo_rule("//third_party/py:python_repo.bzl", "python_repository")
python_repository(name = "python_version_repo")
"""


class BzlmodCheckout(Checkout):
    """`asked` has each path that the server was asked for. While `is_online` is off, it answers none."""

    def __init__(self, folder, bazel="9.0.0"):
        self._exits = contextlib.ExitStack()
        self._enter, listener = self._exits.enter_context(servers.private_network())
        logins = {"/team/": f"Basic {base64.b64encode(LOGIN.encode()).decode()}"}
        self.url, self.asked = self._exits.enter_context(servers.web(self._reply, listener=listener, logins=logins))
        self.is_online = True
        super().__init__(folder, bazel)

    def reset(self):
        super().reset()
        (self.root / "WORKSPACE").unlink()
        rc = re.sub(r".*(bzlmod|rules_java_builtin).*\n", "", (self.root / ".bazelrc").read_text())
        self.write({"MODULE.bazel": _MODULE_FILE, ".bazelrc": f"common --registry={self.url}/registry\n{rc}"})
        self.append(".gitignore", "/MODULE.bazel.lock\n")
        load = 'load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")\n'
        replace(self.root / "minitf/BUILD", "load(", f"{load}load(")
        replace(self.root / "third_party/py/python_repo.bzl", "cc_library(", f"{load}cc_library(")
        self.write({"third_party/openmp/BUILD": 'config_setting(name = "wanted", define_values = {"never": "on"})'})
        add_step(self, "cp $< $@", after=["@pypi//:data"])
        write(self.home, {".bazelrc": QUICK_START})
        self.env = {name: value for name, value in self.env.items() if not name.lower().endswith("_proxy")}
        self.env["TFBUILD_COMPILER"] = "gcc"  # The stand-in for rules_cc runs no other.
        self.env["PIP_INDEX_URL"] = f"{self.url.replace('://', f'://{LOGIN}@')}{INDEX}"
        self.commit()
        return self

    def run(self, *command, **options):
        return super().run(*self._enter, *command, **options)

    def close(self):
        super().close()
        self._exits.close()

    def _reply(self, path):
        if not self.is_online:
            return 503
        path = re.sub("^/whole/[^/]+", "", path)  # A mirror that has every file of any host.
        if path == "/registry/bazel_registry.json":
            return b"{}"
        if found := re.fullmatch(r"/registry/modules/([^/]+)/([^/]+)/(.+)", path):
            return None if found[1] == "absent" else self._registry_file(*found.groups())
        link = f"../../files/package.whl#sha256={hashlib.sha256(PACKAGE).hexdigest()}"
        return {f"{INDEX}/package/": f'<a href="{link}">'.encode(), "/team/files/package.whl": PACKAGE}.get(path)

    def _registry_file(self, module, version, name):
        declaration = f'module(name = "{module}", version = "{version}")\n'
        sources = archive_of({"MODULE.bazel": declaration, **_MODULES.get(module, {})})
        source = {
            "url": f"{self.url}/registry/modules/{module}/{version}/sources.tar.gz",
            "integrity": f"sha256-{base64.b64encode(hashlib.sha256(sources).digest()).decode()}",
        }
        files = {"MODULE.bazel": declaration.encode(), "source.json": json.dumps(source).encode()}
        return (files | {"sources.tar.gz": sources}).get(name)

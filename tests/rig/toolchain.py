"""A real GCC with parts that a test can replace, and with a moment at which it can act like a user who edits."""

import sys

from rig import tools, write


class Toolchain:
    """The example's `count_bits(0)` returns the sum of a number from each part, so a stale one shows."""

    def __init__(self, checkout, folder):
        self.checkout, self.folder = checkout, folder
        self._real_cc1plus = tools.run("gcc", "-print-prog-name=cc1plus").strip()
        driver = f"""#!/bin/sh
case "$*" in *" -c "*kernel.cc*) [ ! -e {folder}/before ] || . {folder}/before;; esac
gcc -B{folder}/bin/ -isystem {folder}/in-front -isystem {folder}/include "$@" || exit
case "$*" in *" -c "*kernel.cc*) [ ! -e {folder}/after ] || . {folder}/after;; esac
"""
        write(folder, {"cc": driver, "in-front/other.h": ""})
        self.set_compiler(0)
        self.set_header(0)
        self.set_source(0)
        checkout.env["TFBUILD_COMPILER"] = str(folder / "cc")

    def set_compiler(self, number):
        write(self.folder, {"bin/cc1plus": f'#!/bin/sh\nexec {self._real_cc1plus} -DFROM_COMPILER={number} "$@"\n'})

    def set_header(self, number):
        write(self.folder, {"include/site.h": f"#define FROM_HEADER {number}\n"})

    def set_source(self, number):
        self.checkout.write({"minitf/kernel.cc": self.source(number)})

    def source(self, number):
        total = f"{number} + FROM_COMPILER + FROM_HEADER"
        function = f"std::uint64_t CountBits(std::uint64_t) {{ return {total}; }}"
        return f'#include <site.h>\n#include "minitf/kernel.h"\n{function}\n'

    def edit_while_compiling(self, number, *, then=""):
        """Once: the source changes after Bazel has hashed it. `then` is run when the compile is done."""
        kernel = self.checkout.root / "minitf/kernel.cc"
        before = f"rm {self.folder}/before; cp {kernel} {self.folder}/original; cp {self.folder}/edited {kernel}\n"
        after = f"rm {self.folder}/after; {then or 'true'}\n"
        write(self.folder, {"edited": self.source(number), "before": before, "after": after})

    @property
    def undo(self):
        return f"cp {self.folder}/original {self.checkout.root}/minitf/kernel.cc"

    def total(self, **options):
        """Build, and ask the wheel."""
        folder = self.checkout.unpacked(self.checkout.build(**options))
        return int(tools.run(sys.executable, "-c", "import minitf; print(minitf.count_bits(0))", cwd=folder))

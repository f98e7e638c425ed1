"""Tries the assembler and the linker on what TensorFlow will ask of them. A compiler's version tells of neither."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tfbackend import process
from tfbackend.host.model import Compiler, ToolchainGaps

ALLOW_UNDEFINED = "-Wl,--undefined-version"
_TIMEOUT_SECONDS = 60


class InstructionSet(NamedTuple):
    flags: str  # Those that XNNPACK gives its kernels.
    instruction: str


# By architecture, and then by the name of XNNPACK's switch.
INSTRUCTION_SETS = {
    "x86_64": {
        "avx256vnni": InstructionSet("-mavx512vnni -mavx512vl", "vpdpbusd %ymm20, %ymm21, %ymm22"),
        "avx256vnnigfni": InstructionSet("-mavx512vnni -mavx512vl -mgfni", "vgf2p8affineqb $0, %ymm20, %ymm21, %ymm22"),
        "avx512vnni": InstructionSet("-mavx512vnni", "vpdpbusd %zmm0, %zmm1, %zmm2"),
        "avx512vnnigfni": InstructionSet("-mavx512vnni -mgfni", "vgf2p8affineqb $0, %zmm0, %zmm1, %zmm2"),
        "avx512bf16": InstructionSet("-mavx512bf16", "vdpbf16ps %zmm0, %zmm1, %zmm2"),
        "avx512amx": InstructionSet("-mamx-tile -mamx-int8", "tdpbssd %tmm0, %tmm1, %tmm2"),
        "avxvnni": InstructionSet("-mavxvnni", "{vex} vpdpbusd %ymm0, %ymm1, %ymm2"),
        "avx512fp16": InstructionSet("-mavx512fp16", "vaddph %zmm0, %zmm1, %zmm2"),
        "avxvnniint8": InstructionSet("-mavxvnniint8", "vpdpbssd %ymm0, %ymm1, %ymm2"),
    },
    "aarch64": {
        "arm_dotprod": InstructionSet("-march=armv8.2-a+dotprod", "sdot v0.4s, v1.16b, v2.16b"),
        "arm_bf16": InstructionSet("-march=armv8.2-a+bf16", "bfdot v0.4s, v1.8h, v2.8h"),
        "arm_i8mm": InstructionSet("-march=armv8.2-a+i8mm+fp16", "smmla v0.4s, v1.16b, v2.16b"),
    },
}


def flag_to_disable(instruction_set: str) -> str:
    """Bazel's option for building XNNPACK without its kernels for this set."""
    return f"--define=xnn_enable_{instruction_set}=false"


class Trial(NamedTuple):
    compiler: Compiler
    architecture: str
    compile_flags: Sequence[str]
    link_flags: Sequence[str]
    environment: Mapping[str, str]

    def limits(self) -> ToolchainGaps | None:
        """None for a compiler that does not work at all, which the preflight reports."""
        with tempfile.TemporaryDirectory(prefix="tfbackend-") as scratch:
            folder = Path(scratch)
            if not self._assembles(folder, InstructionSet("", "nop")):
                return None
            sets = INSTRUCTION_SETS.get(self.architecture, {})
            lacking = [name for name, each in sets.items() if not self._assembles(folder, each)]
            return ToolchainGaps(tuple(lacking), self._refuses_undefined_versions(folder))

    def _run(self, folder: Path, *arguments: str) -> bool:
        command = [self.compiler.path, *self.compile_flags, *arguments]
        environment = {**self.environment, "TMPDIR": str(folder)}
        return process.capture(command, cwd=folder, env=environment, timeout=_TIMEOUT_SECONDS).ok

    def _assembles(self, folder: Path, tried: InstructionSet) -> bool:
        (folder / "trial.c").write_text(f'void trial(void) {{ __asm__("{tried.instruction}"); }}\n', "ascii")
        return self._run(folder, *tried.flags.split(), "-c", "trial.c")

    def _refuses_undefined_versions(self, folder: Path) -> bool:
        (folder / "trial.c").write_text("void trial(void) {}\n", "ascii")
        (folder / "trial.lds").write_text("{ global: trial; undefined_symbol; local: *; };\n", "ascii")
        link = ["-shared", "-fPIC", "trial.c", "-o", "trial.so"]
        # Bazel takes lld wherever it works. A -fuse-ld among the user's flags comes later, and wins.
        if "ld.lld" not in self.compiler.missing_linkers and self._run(folder, *link, "-fuse-ld=lld"):
            link.append("-fuse-ld=lld")
        link += [*self.link_flags, "-Wl,--version-script,trial.lds"]
        return not self._run(folder, *link) and self._run(folder, *link, ALLOW_UNDEFINED)

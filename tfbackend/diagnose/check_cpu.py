"""Says which processors the wheel will run on."""

from __future__ import annotations

from collections.abc import Iterator

from tfbackend.diagnose.findings import CheckContext, Finding, ok

# Those that matter most to TensorFlow's speed, as Linux names them and as people do.
_INSTRUCTION_SETS = {
    "sse4_2": "SSE4.2",
    "avx": "AVX",
    "avx2": "AVX2",
    "fma": "FMA",
    "avx512f": "AVX-512",
    "amx_tile": "AMX",
    "asimddp": "DotProd",
    "i8mm": "I8MM",
    "sve": "SVE",
    "sve2": "SVE2",
}


def check_cpu(context: CheckContext) -> Iterator[Finding]:
    plan = context.plan
    if not context.is_doctor or not plan.facts.tree.project.has_configure or plan.toolchain.crosstool:
        return
    features = plan.facts.host.cpu.split()
    has = ", ".join(name for flag, name in _INSTRUCTION_SETS.items() if flag in features)
    if plan.native:
        yield ok(f"For this CPU only: {has}." if has else "For this CPU only.")
    elif plan.cpu_flags:
        yield ok(f"For CPUs that can run {' '.join(plan.cpu_flags)}.")
    else:
        unused = f" `opt` would use this one's {has}." if has else ""
        architecture = plan.facts.host.architecture
        # TensorFlow's own rules ask for SSE3, and TensorFlow Lite's for SSE4.2.
        least = " that has SSE4.2" if architecture == "x86_64" and plan.facts.tree.features.full_size else ""
        yield ok(f"For any {architecture} CPU{least}.{unused}")

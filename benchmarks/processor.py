"""Names the processor, and hides its AVX-512 from the libraries that would use it."""

import os
import platform
import re
import sys
from pathlib import Path

WITHOUT_AVX512 = {
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
    # x86-64-v3 is LLVM's name for AVX2 and FMA. Unless the features are empty, numba adds the host's to them.
    "NUMBA_CPU_NAME": "x86-64-v3",
    "NUMBA_CPU_FEATURES": "",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}
"""numba files each cached kernel under the processor's name and features, so the two builds can share a cache."""


def _is_avx512_hidden() -> bool:
    return WITHOUT_AVX512.items() <= os.environ.items()


def restart_without_avx512() -> None:
    """Starts this program again, since libraries read these settings as they are imported. Servers inherit them."""
    if not _is_avx512_hidden():
        os.execve(sys.executable, sys.orig_argv, os.environ | WITHOUT_AVX512)


def describe() -> str:
    path = Path("/proc/cpuinfo")
    details = path.read_text() if path.exists() else ""
    name = re.search(r"model name\s*: (.*)", details)
    vectors = "AVX-512 off" if _is_avx512_hidden() else "AVX-512" if "avx512f" in details else "no AVX-512"
    return f"{name[1] if name else platform.machine()}, {os.cpu_count()} cores, {vectors}"

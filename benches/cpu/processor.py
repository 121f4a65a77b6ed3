"""What this processor is called, and which of the instruction sets that matter to an encoder it has."""

import re
from pathlib import Path

INFO = Path("/proc/cpuinfo").read_text()
# Each set's name, with the flags by which Linux reports it.
SETS = {
    "AVX2": {"avx2"},
    "AVX-512": {"avx512f"},
    "VNNI": {"avx512_vnni", "avx_vnni"},
    "AVX512-BF16": {"avx512_bf16"},
    "AMX": {"amx_tile"},
}
NAME = next(iter(re.findall(r"model name\s*: (.*)", INFO)), "an unnamed processor")
PRESENT = [name for name, flags in SETS.items() if flags & set(INFO.split())]
ABSENT = [name for name in SETS if name not in PRESENT]
HAS_VNNI = "VNNI" in PRESENT
HAS_BF16 = "AVX512-BF16" in PRESENT

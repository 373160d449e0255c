"""What this processor can do."""

import os
from contextlib import suppress

from llvmlite import binding

binding.initialize_native_target()
binding.initialize_native_asmprinter()

NAME, FEATURES = binding.get_host_cpu_name(), binding.FeatureMap()
# LLVM cannot list them on every system.
with suppress(RuntimeError):
    FEATURES = binding.get_host_cpu_features()
# Whoever holds oneDNN back to an older processor means that for all of the arithmetic.
IS_HELD_BACK = os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper().startswith(("AVX2", "SSE"))
if IS_HELD_BACK and FEATURES.get("avx2"):
    NAME, FEATURES = "x86-64-v3", binding.FeatureMap(avx2=True)

# The 32-bit numbers in one vector.
LANES = 16 if FEATURES.get("avx512bw") else 8
HAS_AVX2 = bool(FEATURES.get("avx2"))
HAS_VNNI = bool(FEATURES.get("avx512vnni" if LANES == 16 else "avxvnni"))

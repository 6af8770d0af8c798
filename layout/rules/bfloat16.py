"""Decode bfloat16, which numpy lacks. Importing this module imports numpy."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray


def from_bfloat16(bits: NDArray[Any]) -> NDArray[np.float32]:
    """The exact values of two-byte elements. A bfloat16 is the top half of a float32."""
    return np.asarray(bits.view("<u2").astype("<u4") << np.uint32(16)).view("<f4")

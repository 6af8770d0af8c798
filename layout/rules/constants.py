"""Numbers that upstream fixes in its code, and that give a struct's bytes their meaning."""

from layout.rules.contiguity import FLAGS

WORD = 8

MAX_INLINE = 5
"""How many dimensions a SizesAndStrides, or a DimVector, holds without the heap."""

SHAPE_BLOCK = "sizes and strides[]"
"""What the heap block of a larger SizesAndStrides is called."""

CUSTOM_STRIDES = 1
CUSTOM_SIZES = 2
"""The values of `sizes_strides_policy_`. Custom sizes imply custom strides."""

LAZY_FIELDS = ("numel_", *FLAGS, "materialized_sizes_", "materialized_strides_")
"""What a SymbolicShapeMeta works out on demand, in the order of their bits in `available_`."""

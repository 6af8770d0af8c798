"""The named ways in which releases behave differently. `cdefs/traits.json` explains each."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from layout.abi import catalog


@dataclass(frozen=True)
class Traits:
    pointer_tag: str
    promotes_negative: bool
    copy_assignment_releases_node: bool
    copies_word_first: bool
    folds_constant_nodes: bool
    has_full_arithmetic: bool
    negation_checks_overflow: bool
    has_sym_bool: bool
    has_expect_size: bool
    has_expect_true: bool
    has_guard_size_oblivious: bool
    has_guard_or_default: bool
    has_inline_fast_paths: bool
    has_float_comparisons: bool
    has_sizes_and_strides_equality: bool
    checks_stride_overflow: bool
    resize_bumps_version: bool
    fill_copies_tensors: bool
    assignment_fills_numbers: bool
    copy_skips_same_view: bool
    squeezes_several_dims: bool
    narrow_wraps_like_a_dim: bool
    unflatten_rewraps_errors: bool
    view_skips_same_dtype: bool
    complex_view_skips_size_one: bool
    complex_views_raise_type_error: bool
    bounds_check_wraps: bool
    meta_view_checks: str
    stores_flags_together: bool
    restride_assumes_contiguous: bool
    sparse_is_never_contiguous: bool
    restrides_symbolic: bool
    symbolic_restride_is_broken: bool
    symbolic_setters_copy_first: bool
    adds_missing_symbolic_shape: bool
    symbolic_tensor_takes_plain_sizes: bool
    turning_symbolic_keeps_offset: bool
    symbolic_shape_struct: str
    lazy_symbolic_facts: bool
    contiguity_expressions: bool
    materializes_symbolic_sizes: bool
    materialized_sizes_outlive_restride: bool
    channels_last_assumption_sets_wrong_flag: bool
    strong_count: str
    weak_count: str
    sole_owner_stores_zero: bool
    pyobject_bit: str | None
    set_nbytes_moves: bool
    heap_size_flag: str
    optional_flag: str
    optional_value: str

    @classmethod
    def of(cls, release: str, member_names: Mapping[str, str] = MappingProxyType({})) -> Traits:
        """A trait that names a member of a standard type is given as `member_names` spells it."""
        values = {
            name: trait["since"][catalog.newest(trait["since"], release)]
            for name, trait in catalog.table("traits").items()
        }
        spelled: dict[str, Any] = {k: member_names.get(v, v) for k, v in values.items()}
        return cls(**spelled)

"""The model: c10's classes, on a checked heap and a release.

Read `sizes_and_strides`, `sym_int`, `storage_impl`, then `tensor_accessors` and `tensor_impl`. Each
follows its upstream class branch for branch. `handle`, `machine`, `arguments` and `rtti` stand in
for the C++ language itself, and come with three conventions:

- Every public method of a Handle is wrapped as a C++ scope, which destroys its temporaries.
- `_local` makes a new variable, `_own` takes on the duty to destroy what is at an address, and
  `_borrow` only looks at it.
- A docstring is what a replay shows as the reason for a step. A line of it that starts with an op,
  such as `malloc:`, is the reason for that op alone.
"""

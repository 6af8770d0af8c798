"""The model: c10's classes, on a checked heap and a release.

Read `sizes_and_strides`, `sym_int`, `storage_impl`, then `tensor_accessors` and `tensor_impl`. Each
follows its upstream class branch for branch, and `marks` says which C++ function a method mirrors.
`handle` and `machine` stand in for the C++ language itself.
"""

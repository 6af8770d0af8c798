"""`check_kernel`: run one call again with the same values in other layouts, and compare.

To read this package, start with `layouts.py` (what is tried), `slots.py` (where a tensor is put)
and `checker.py` (the order of the work). `isolation/` is how a crash becomes a finding, and
`suite/` is what the pytest flag stands on.
"""

"""Run a kernel where it may crash: in a child process, with inaccessible pages around its memory.

`supervisor.py` is the parent's side and `runners.py` the child's. The rest is Linux.
"""

"""From `read(address, size)` to a frozen snapshot, with its broken invariants listed."""

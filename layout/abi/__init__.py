"""What differs between releases, as values: field tables, enum tables and traits."""

from layout.abi.fields import Field, Struct
from layout.abi.release import Release, ReleaseLike, release, releases

__all__ = ["Field", "Release", "ReleaseLike", "Struct", "release", "releases"]

"""The C declarations, enum tables and traits of every supported release, as data."""

// Gone: a node now carries its own counts, and is held by a plain address.

"""`python -m layout` is the `c10-layout` command."""

from layout.cli import main

raise SystemExit(main())

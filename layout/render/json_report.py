"""The envelope that every command's JSON comes in."""

import json
from collections.abc import Mapping
from typing import Any

from layout.abi import Release

SCHEMA = 1


def json_report(release: Release, body: Mapping[str, Any]) -> str:
    envelope = {"schema": SCHEMA, "release": release.name, "platform": release.platform}
    return json.dumps({**envelope, **body}, indent=2)

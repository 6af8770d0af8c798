"""Hold the model of every release to what its real libc10 did, with no download or compiler."""

import pytest

import layout
from layout.verify import binary
from tools.releases import records

EPISODES = 42


@pytest.mark.parametrize("release", layout.releases(), ids=str)
def test_the_model_does_what_the_real_library_did(release):
    recorded = records.load(release.name)["binary"]
    played = zip(binary.episodes(release), recorded[:EPISODES], strict=False)
    differing = [
        n for n, (ours, real) in enumerate(played) if binary.digest(ours.observations) != real
    ]
    assert len(recorded) >= EPISODES
    assert not differing, f"`tools/add-release {release} --check binary` shows the steps"

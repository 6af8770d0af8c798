"""In every release, the simulator's operators do what real torch was recorded doing."""

import dataclasses

import pytest

import layout
from layout.abi import catalog
from tests.aten import recording

RELEASES, CHAINS = recording.load()
EVERY_CHAIN = ("1.13", "2.1", "2.9", "2.16")
"""The others take only the chains on which releases differ."""
TELLING = [chain for chain in CHAINS if any(len({*by.values()}) > 1 for _, by in chain)]

BOUNDARIES = [
    (name, since)
    for name, trait in catalog.table("traits").items()
    if trait["about"] == "Tensor"
    for since in list(trait["since"])[1:]
]


def differences(release, chains, **traits):
    with layout.Simulator(release) as sim:
        sim.machine.traits = dataclasses.replace(sim.machine.traits, **traits)
        for chain in chains:
            sources = [source for source, _ in chain]
            for (source, real), ours in zip(chain, recording.outcomes(sim, sources), strict=True):
                if ours != real[release]:
                    yield f"{source}, after {sources[0]}: ours {ours}, torch's {real[release]}"
                    break


def test_every_release_is_recorded():
    assert [release.name for release in layout.releases()] == RELEASES
    assert sum(map(len, CHAINS)) > 1000


@pytest.mark.parametrize("release", RELEASES)
def test_the_chains(release):
    assert list(differences(release, CHAINS if release in EVERY_CHAIN else TELLING)) == []


@pytest.mark.parametrize(("name", "since"), BOUNDARIES)
def test_a_trait_cannot_change_one_release_sooner_or_later(name, since):
    before = RELEASES[RELEASES.index(since) - 1]
    for release, other in ((before, since), (since, before)):
        wrong = {name: getattr(layout.release(other).traits, name)}
        assert any(differences(release, TELLING, **wrong))

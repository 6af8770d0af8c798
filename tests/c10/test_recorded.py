"""Hold the model of every build to what the real one did, with no download or compiler."""

import dataclasses
import re
from itertools import pairwise

import pytest

import layout
from layout.abi import Release, catalog, versions
from layout.verify.build import TorchBuild
from tools import recording
from tools.recording.transcript import Transcript, build_of

RUNNABLE = ("linux-x86_64", "linux-aarch64", "windows-x86_64")
BUILDS = [release for platform in RUNNABLE for release in layout.releases(platform)]


@pytest.mark.parametrize("release", BUILDS, ids=str)
def test_the_model_does_what_the_real_build_did(release):
    names = ["windows"] if "windows" in release.platform else ["probes", "corners", "seeded"]
    for name in names:
        assert build_of(release) in recording.load(name).builds, "run `python -m tools.recording`"
    differences = "\n".join(recording.differences(release))
    assert not differences, differences


def altered(name, part, trait, value):
    """A class of its own, so that no cache takes it for the real release."""
    release = layout.release(name)
    changed = dataclasses.replace(getattr(release, part), **{trait: value})
    return type("Altered", (Release,), {part: changed})(*dataclasses.astuple(release))


def is_caught(release, wrong=False):
    try:
        return any(recording.differences(release, ["probes", "live", "corners"]))
    except (AttributeError, LookupError, ValueError, layout.LayoutError) as error:
        # The model may stop only over a field or a struct that the compiler did not find here.
        if isinstance(wrong, bool) and not re.search("has no field|unknown field", str(error)):
            raise
        return True


TRAITS = [name for name, row in catalog.table("traits").items() if row["about"] != "Tensor"]
"""The rest belong to libtorch, and tests/aten/ flips them against its own records."""
MEANINGLESS = {("symbolic_restride_is_broken", "1.13", True)}
"""1.13 cannot restride a symbolic shape at all, so nothing shows whether it would do it well."""


def flips():
    """Each change of a trait, moved one release later and one release earlier."""
    for trait in TRAITS:
        for old, new in pairwise(layout.releases()):
            before, after = getattr(old.traits, trait), getattr(new.traits, trait)
            if before != after:
                yield from ((trait, new.name, before), (trait, old.name, after))


@pytest.mark.parametrize(("trait", "name", "wrong"), list(flips()))
def test_a_trait_that_changes_in_the_wrong_release_contradicts_the_records(trait, name, wrong):
    assert is_caught(altered(name, "traits", trait, wrong), wrong) != (
        (trait, name, wrong) in MEANINGLESS
    )


def test_every_trait_is_flipped_and_flipping_nothing_is_not_caught():
    assert {trait for trait, *_ in flips()} == set(TRAITS)
    assert not is_caught(altered("2.13", "traits", "pointer_tag", "101"))


@pytest.mark.parametrize(
    ("name", "trait"),
    [
        ("2.13", "checks_numel"),
        ("2.13@windows-x86_64", "checks_numel"),
        ("2.13", "nan_is_negative"),
        ("2.13@linux-aarch64", "nan_is_negative"),
        ("1.13", "evaluates_right_to_left"),
        ("1.13@linux-aarch64", "evaluates_right_to_left"),
    ],
)
def test_a_platform_that_behaves_like_another_contradicts_the_records(name, trait):
    wrong = not getattr(layout.release(name).runtime, trait)
    assert any(recording.differences(altered(name, "runtime", trait, wrong)))


def test_a_difference_names_its_step_and_both_sides():
    release = altered("2.13", "traits", "copy_assignment_releases_node", False)
    assert next(recording.differences(release, ["corners"])).splitlines() == [
        "steps/corners.txt, under 'A plain integer over a node': n0.copy_from(n1)",
        "  real   nodes: x=0",
    ]


@pytest.mark.parametrize("name", recording.KINDS)
def test_a_record_is_written_back_as_it_was_read(name, tmp_path):
    original = recording.FOLDER / "steps" / f"{name}.txt"
    Transcript.load(original).save(tmp_path / "copy")
    assert (tmp_path / "copy").read_text("utf-8") == original.read_text("utf-8")


@pytest.mark.oracle
def test_recording_the_installed_torch_again_changes_nothing(tmp_path):
    for path in recording.record(TorchBuild.at(versions.installed_folder()), tmp_path):
        assert path.read_text() == (recording.FOLDER / "steps" / path.name).read_text()

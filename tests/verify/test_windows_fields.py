"""The Windows layouts against the places where real Windows wheels were seen to keep each field."""

import pytest

import layout
from layout.abi import versions
from layout.verify import live
from layout.verify.build import TorchBuild
from tools.releases import windows_fields

RELEASES = layout.releases("windows-x86_64")
DECODED = (
    *("TensorImpl", "StorageImpl", "VersionCounter", "ExtraMeta", "SymbolicShapeMeta"),
    *("ConstantSymNodeImpl", "SymBool", "SymFloat", "AutogradMeta", "DifferentiableViewMeta"),
)


def structs_in(record):
    return {name: fields for name, fields in record.items() if isinstance(fields, dict)}


def is_found(release, record, name, field):
    """Whether the record leaves no doubt about a field, or about each of its members."""
    places = record.get(name, {})
    if not field.fields:
        return len(places.get(field.path, ())) == 1
    members = [each for each in field.fields if release.proves(f"{field.type}.{each.name}")]
    found = [is_found(release, record, name, member) for member in members]
    # One member places the whole, if the others were found in another object of the same type.
    alone = (is_found(release, record, field.type, each) for each in release.struct(field.type))
    return all(found) or (any(found) and all(alone))


@pytest.mark.parametrize("release", RELEASES, ids=str)
def test_every_field_is_where_it_was_found(release):
    record = windows_fields.load(release.name)
    assert (record["status"], versions.parse(record["version"])) == ("agree", release.name)
    for name, fields in structs_in(record).items():
        struct = release.struct(name)
        assert fields.pop("sizeof", struct.size) == struct.size, name
        for path, places in fields.items():
            assert struct[path].bit_offset in places, f"{name}.{path}"


@pytest.mark.parametrize("release", RELEASES, ids=str)
def test_a_field_is_marked_as_unproven_if_and_only_if_it_was_not_found(release):
    record, wrong = windows_fields.load(release.name), []
    for name in set(DECODED) & set(release.struct_names):
        for field in release.struct(name):
            base = release.struct("AutogradMeta") if name.endswith("ViewMeta") else ()
            if field.name in base or field.name.startswith("padding"):
                continue
            if is_found(release, record, name, field) != release.proves(f"{name}.{field.name}"):
                wrong.append(f"{name}.{field.name}")
    assert sorted(wrong) == []


@pytest.mark.oracle
@pytest.mark.needs("win32")
def test_the_installed_torch_agrees_with_the_model_and_the_record():
    build = TorchBuild.at(versions.installed_folder())
    result, found = live.check_and_find(build)
    assert (result.status, result.mismatches) == ("agree", ()), result.summary
    for name, fields in structs_in(windows_fields.load(build.release.name)).items():
        assert found[name].get("sizeof") == fields.pop("sizeof", None)
        for path, places in fields.items():  # What happens to lie in padding can add a place.
            assert set(places) <= set(found[name][path]), f"{name}.{path}"


@pytest.mark.oracle
@pytest.mark.needs("win32")
def test_a_field_in_the_wrong_place_is_found_in_the_right_one(torch):
    from layout.decode.source import Source
    from layout.sources.memory import ProcessMemory
    from layout.verify.live.windows import storages
    from layout.verify.live.windows.survey import Survey

    survey = Survey(torch, Source(layout.release("2.13@windows"), ProcessMemory().read))
    at = storages.storage_of(survey, torch.empty(1000))
    survey.see("StorageImpl", at, {"allocator_": 4000})
    (fact,) = survey.facts()
    assert (fact.holds, fact.decoded, fact.real) == (False, "at 72", "at 48")

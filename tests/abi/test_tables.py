"""Fields, dtypes, devices and dispatch keys."""

import numpy as np
import pytest

import layout

RELEASE = layout.release("2.13")
TENSOR = RELEASE.struct("TensorImpl")


def test_writing_a_bit_field_leaves_its_neighbours():
    data = bytearray(b"\xff" * TENSOR.size)
    TENSOR["sizes_strides_policy_"].write(data, 2)
    assert data == b"\xff" * 166 + bytes([0b11111011]) + b"\xff" * 9
    assert TENSOR["sizes_strides_policy_"].read(data) == 2


def test_only_signed_fields_read_as_negative():
    data = b"\xff" * TENSOR.size
    assert TENSOR["numel_"].read(data) == TENSOR["device_opt_._M_payload.index_"].read(data) == -1
    assert TENSOR["key_set_"].read(data) == TENSOR["storage_"].read(data) == 2**64 - 1


def test_arrays_spell_out_and_padding_is_masked():
    slots = TENSOR["sizes_and_strides_.inlineStorage_"].elements()
    assert [slot.offset for slot in slots] == list(range(64, 144, 8))
    assert RELEASE.struct("SymBool").mask.to_bytes(16, "little") == b"\xff" + bytes(7) + b"\xff" * 8


def test_a_mistyped_field_is_a_key_error_with_a_suggestion():
    with pytest.raises(KeyError, match="did you mean numel_"):
        TENSOR["numel"]


@pytest.mark.parametrize("release", layout.releases(), ids=str)
def test_raw_pointers_have_the_same_layout_and_every_field_is_explained(release):
    for name in release.struct_names:
        struct = release.struct(name)
        assert release.ffi.sizeof(name) == struct.size
        assert [n for n, _ in release.ffi.typeof(name).fields] == [f.name for f in struct]
        assert all(field.doc not in ("", "?") for field in struct)


@pytest.mark.parametrize(
    "spelling", ["float32", "torch.float32", "float", " Float32 ", np.float32, np.dtype("float32")]
)
def test_dtype_spellings(spelling):
    assert RELEASE.dtypes.named(spelling).name == "float32"


def test_dtypes_that_are_mistyped_or_too_new():
    with pytest.raises(ValueError, match="did you mean float32"):
        RELEASE.dtypes.named("flaot32")
    with pytest.raises(layout.UnsupportedRelease, match=r"1\.13 has no dtype uint16"):
        layout.release("1.13").dtypes.named("uint16")


@pytest.mark.parametrize("release", layout.releases(), ids=str)
def test_every_scalar_type_has_a_dtype(release):
    assert len(list(release.dtypes)) == release.enum("ScalarType")["Undefined"]


@pytest.mark.oracle
def test_dtypes_match_torchs():
    import torch

    real = {each for each in vars(torch).values() if isinstance(each, torch.dtype)}
    assert {(f"torch.{d.name}", d.itemsize) for d in RELEASE.dtypes} == {
        (str(each), each.itemsize) for each in real
    }
    assert all(f"torch.{RELEASE.dtypes.named(each).name}" == str(each) for each in real)


@pytest.mark.oracle
@pytest.mark.parametrize("text", ["cpu", "cuda:3", "meta", "xla:127", "privateuseone:0"])
def test_devices_match_torchs(text):
    import torch

    real = torch.device(text)
    device = RELEASE.devices.named(real)
    assert (device.type, str(device)) == (real.type, str(real))
    assert RELEASE.devices.numbered(device.number, device.index) == device


@pytest.mark.parametrize("text", ["cdua", "cuda:", "cuda:-1", "cuda:128", "cuda:x"])
def test_bad_devices(text):
    with pytest.raises(ValueError, match=r"did you mean cuda|from 0 to 127"):
        RELEASE.devices.named(text)


@pytest.mark.oracle
def test_dispatch_keys_match_torchs():
    import torch

    dense = torch.ones(2, 2)
    for tensor in (dense, dense.to_sparse(), dense.to("meta"), dense.cfloat().conj()):
        real = torch._C._dispatch_keys(tensor)
        names = RELEASE.dispatch_keys.names(real.raw_repr())
        assert f"DispatchKeySet({', '.join(names)})" == repr(real)

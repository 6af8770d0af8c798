import json
import subprocess
import sys
from ctypes import CDLL, c_int64, c_void_p, sizeof

import pytest

import layout
from layout.abi import versions
from layout.verify.build import TorchBuild
from layout.verify.toolchain import compile_cpp
from tools.releases import records

STRICT = ["-Wall", "-Wextra", "-Werror"]
SHAPES = [(2, 3, 4), (1, 2, 3, 4, 5, 6, 7)]

ELSEWHERE = [
    layout.release(f"{name}@{platform}")
    for platform in ("macos-arm64", "linux-aarch64", "windows-x86_64")
    for name in ("1.13", "2.16")
]

TOGETHER = """
#ifdef __cplusplus
using namespace c10_layout;
#endif
#define SAME(a, b) typedef char same[(a) == (b) ? 1 : -1]
SAME(sizeof(struct TensorImpl), 192);  /* The first header's. */
SAME(sizeof(enum ScalarType), sizeof(ScalarType_Half));
SAME(sizeof(torch_1_13_linux_x86_64_pre_cxx11_TensorImpl), 192);
SAME(sizeof(torch_2_13_linux_x86_64_TensorImpl), 176);
SAME(sizeof(torch_2_6_linux_x86_64_pre_cxx11_ExtraMeta), 56);
SAME(sizeof(torch_2_6_linux_x86_64_ExtraMeta), 104);
SAME(offsetof(torch_2_16_macos_arm64_ContextPtr, deleter), 8);
SAME(torch_2_16_windows_x86_64_ScalarType_Half, 5);
"""

READER = """
#include "c10.h"
int read_sizes(const TensorImpl *tensor, int64_t *out) {
    const SizesAndStrides *s = &tensor->sizes_and_strides_;
    const int64_t *sizes = s->size_ <= 5 ? s->inlineStorage_ : s->outOfLineStorage_;
    for (uint64_t i = 0; i < s->size_; i++) out[i] = sizes[i];
    return tensor->is_contiguous_;
}
"""


def ctypes_names(cli, release):
    names = {}
    exec(cli("export", "--format", "ctypes", "--torch", release)[1], names)
    return names


def test_json(cli):
    body = json.loads(cli("export", "--format", "json", "--torch", "2.1")[1])
    real = records.measured(layout.release("2.1"))
    assert (body["schema"], body["release"], body["cxx11_abi"]) == (1, "2.1", False)
    assert body["enums"] == real.enums
    assert all(body["structs"][name]["size"] == each.size for name, each in real.structs.items())
    assert body["traits"]["pointer_tag"] == "101"


@pytest.mark.parametrize("release", [*layout.releases(), *ELSEWHERE[:4]], ids=str)
def test_ctypes_puts_every_bit_where_the_compiler_does(cli, release):
    names, real = ctypes_names(cli, release), records.measured(release)
    assert {name: sizeof(names[name]) for name in real.structs} == {
        name: struct.size for name, struct in real.structs.items()
    }
    for field in real.structs["TensorImpl"]:
        if field.is_bit_field:
            tensor, ones = names["TensorImpl"](), (1 << field.bit_width) - 1
            setattr(tensor, field.name, ones)
            assert int.from_bytes(bytes(tensor), "little") == ones << field.bit_offset
    assert names["ScalarType"].Undefined == real.enums["ScalarType"]["Undefined"]


def test_ctypes_needs_only_the_standard_library(cli):
    module = cli("export", "--format", "ctypes", "--torch", "2.16")[1]
    subprocess.run(
        [sys.executable, "-I", "-S", "-Werror", "-"], input=module, text=True, check=True
    )


@pytest.mark.oracle
@pytest.mark.parametrize("shape", SHAPES)
def test_ctypes_reads_a_real_tensor(cli, shape):
    import torch

    tensor = torch.empty(shape).mT
    impl = ctypes_names(cli, torch.__version__)["TensorImpl"].from_address(tensor._cdata)
    both = impl.sizes_and_strides_
    sizes = both.inlineStorage_ if both.size_ <= 5 else both.outOfLineStorage_
    assert tuple(sizes[: both.size_]) == tensor.shape
    assert (impl.is_contiguous_, impl.is_non_overlapping_and_dense_) == (0, 1)
    assert impl.storage_.contents.data_ptr_.ptr_.data_ == tensor.data_ptr()


@pytest.mark.oracle
@pytest.mark.parametrize("first", ["1.13", "2.16@windows-x86_64"])
def test_the_headers_of_many_builds_compile_in_one_file(cli, first):
    builds = [first, *layout.releases(), *ELSEWHERE, "2.6.0+cu126"]
    source = "".join(cli("export", "--format", "c", "--torch", each)[1] for each in builds)
    source += TOGETHER if first == "1.13" else ""
    for command in (["gcc", "-xc"], ["g++", "-xc++"]):
        command += [*STRICT, "-fsyntax-only", "-"]
        subprocess.run(command, input=source, text=True, check=True)


@pytest.mark.oracle
def test_the_headers_assertions_can_fail(cli):
    header = cli("export", "--format", "c", "--torch", "2.13")[1]
    command = ["gcc", "-xc", "-fpack-struct", "-fsyntax-only", "-"]
    done = subprocess.run(command, input=header, text=True, capture_output=True)
    assert done.returncode
    assert "StorageImpl) == 96" in done.stderr


@pytest.mark.oracle
def test_the_header_reads_a_real_tensor(cli, tmp_path):
    import torch

    (tmp_path / "c10.h").write_text(cli("export", "--format", "c")[1])
    (tmp_path / "reader.c").write_text(READER)
    command = ["gcc", *STRICT, "-shared", "-fPIC", "reader.c", "-o", "reader.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    read_sizes = CDLL(str(tmp_path / "reader.so")).read_sizes
    for tensor in (torch.empty(SHAPES[0]), torch.empty(SHAPES[1]).mT):
        sizes = (c_int64 * tensor.dim())()
        assert read_sizes(c_void_p(tensor._cdata), sizes) == tensor.is_contiguous()
        assert tuple(sizes) == tensor.shape


@pytest.mark.oracle
def test_the_header_lives_beside_torchs_own(cli, tmp_path):
    (tmp_path / "c10.h").write_text(cli("export", "--format", "c")[1])
    (tmp_path / "both.cpp").write_text(
        '#include "c10.h"\n#include <c10/core/Device.h>\nusing namespace c10;\n'
        "static_assert(sizeof(Device) == sizeof(c10_layout::Device));\n"
    )
    build = TorchBuild.at(versions.installed_folder())
    compile_cpp(build, tmp_path / "both.cpp", tmp_path / "both.o", "-c")
    assert (tmp_path / "both.o").exists()

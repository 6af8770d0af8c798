"""The compiler check: every size, offset, bit position and enum value, from a build's headers."""

from __future__ import annotations

from importlib.resources import as_file, files
from pathlib import Path

from layout.verify.build import TorchBuild
from layout.verify.compiler.compare import compare, covered
from layout.verify.measured import Measured
from layout.verify.result import CheckResult, Status
from layout.verify.toolchain import ProbeError, compile_cpp, compiler_name, is_clang

NAME = "compiler"


def measure(build: TorchBuild, workdir: Path, autograd: bool = True) -> Measured:
    """Compile the probe against the build's headers, and read the compiler's account of them."""
    from elftools.common.exceptions import DWARFError, ELFError

    from layout.verify.compiler import dwarf

    # Both compilers otherwise describe a class only where its vtable is, which is in libc10.
    platform = build.release.platform
    whole_classes = "-fstandalone-debug" if is_clang(platform) else "-femit-class-debug-always"
    # Linking resolves ELF's relocations, which are slow to apply here. Apple's linker would
    # leave the debug information out, and a Mach-O object's needs no relocating.
    kind = ("-c", "-gdwarf-4") if platform == "macos-arm64" else ("-shared", "-fPIC", "-g")
    flags = (*kind, whole_classes, "-fno-access-control", f"-DWANTS_AUTOGRAD={autograd:d}")
    output = workdir / "probe.o"
    with as_file(files(__name__) / "probe.cpp") as source:
        compile_cpp(build, source, output, *flags)
    try:
        return dwarf.read(output)
    except (DWARFError, ELFError, OSError) as error:
        raise ProbeError(f"cannot read what {compiler_name(platform)} wrote: {error}") from error


def check(build: TorchBuild, workdir: Path, autograd: bool = True) -> CheckResult:
    """Compare the build's headers with its release's declarations."""
    if build.include is None:
        return CheckResult(NAME, "not run", "no headers: include/c10/core/TensorImpl.h is missing")
    real = measure(build, workdir, autograd)
    mismatches = compare(build.release, real)
    structs = [build.release.struct(name) for name in covered(build.release, real)]
    summary = (
        f"{len(structs)} structs, {sum(len(each.fields) for each in structs)} fields and "
        f"{sum(map(len, real.enums.values()))} enum values, by "
        + compiler_name(build.release.platform)
    )
    if not autograd:
        summary += "; autograd's are left to the live check (`--check compiler` compiles them too)"
    elif len(structs) < len(build.release.struct_names):
        summary += "; autograd's are left out, as include/torch/csrc/autograd is missing"
    status: Status = "mismatch" if mismatches else "agree"
    return CheckResult(NAME, status, summary, mismatches, measured=real)

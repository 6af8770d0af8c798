"""The compiler check: every size, offset, bit position and enum value, from a build's headers."""

from __future__ import annotations

from importlib.resources import as_file, files
from pathlib import Path

from layout.verify.build import TorchBuild
from layout.verify.compiler.compare import compare
from layout.verify.measured import Measured
from layout.verify.result import CheckResult, Status
from layout.verify.toolchain import ProbeError, compile_cpp, compiler, is_clang

NAME = "compiler"


def measure(build: TorchBuild, workdir: Path) -> Measured:
    """Compile the probe against the build's headers, and read the compiler's account of them."""
    from elftools.common.exceptions import DWARFError, ELFError

    from layout.verify.compiler import dwarf

    # Both compilers otherwise describe a class only where its vtable is, which is in libc10.
    whole_classes = "-fstandalone-debug" if is_clang() else "-femit-class-debug-always"
    # Linking resolves the relocations in the debug information, which are slow to apply here.
    flags = ("-g", whole_classes, "-fno-access-control", "-shared", "-fPIC")
    output = workdir / "probe.so"
    with as_file(files(__name__) / "probe.cpp") as source:
        compile_cpp(build, source, output, *flags)
    try:
        return dwarf.read(output)
    except (DWARFError, ELFError, OSError) as error:
        raise ProbeError(f"cannot read what {compiler()[0]} wrote: {error}") from error


def check(build: TorchBuild, workdir: Path) -> CheckResult:
    """Compare the build's headers with its release's declarations."""
    if build.include is None:
        return CheckResult(NAME, "not run", "no headers: include/c10/core/TensorImpl.h is missing")
    real = measure(build, workdir)
    mismatches = compare(build.release, real)
    structs = [build.release.struct(name) for name in build.release.struct_names]
    summary = (
        f"{len(structs)} structs, {sum(len(each.fields) for each in structs)} fields and "
        f"{sum(map(len, real.enums.values()))} enum values, by {Path(compiler()[0]).name}"
    )
    status: Status = "mismatch" if mismatches else "agree"
    return CheckResult(NAME, status, summary, mismatches, measured=real)

"""Run every check that can run on one build."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from layout.abi import ReleaseLike
from layout.abi.folders import PathLike, typed_path
from layout.errors import unknown_name
from layout.verify import children, compiler, live
from layout.verify.build import TorchBuild
from layout.verify.locate import locate
from layout.verify.result import CheckResult, Report
from layout.verify.toolchain import NoCompiler, ProbeError

Progress = Callable[[str], object]
Check = Callable[[TorchBuild, Path], CheckResult]


def _binary(build: TorchBuild, workdir: Path) -> CheckResult:
    from layout.verify import binary

    return binary.check(build, workdir)


def _live(build: TorchBuild, workdir: Path) -> CheckResult:
    return live.check(build)


CHECKS: dict[str, Check] = {"compiler": compiler.check, "binary": _binary, "live": _live}


def verify(
    path: PathLike | None = None,
    release: ReleaseLike = None,
    *,
    cxx11_abi: bool | None = None,
    checks: Sequence[str] | None = None,
    progress: Progress = lambda message: None,
) -> Report:
    """Check the model against the installed torch, or the wheel or folder at `path`.

    This runs the library that it is given. `release` and `cxx11_abi` default to what is there.
    `checks` picks among "compiler", "binary" and "live", and `progress` is told what is under way.
    """
    names = list(dict.fromkeys([checks] if isinstance(checks, str) else checks or CHECKS))
    for name in names:
        if name not in CHECKS:
            raise unknown_name("check", name, CHECKS)
    given = None if path is None else typed_path(path)
    with TemporaryDirectory(prefix="c10-layout-") as scratch:
        progress("finding the headers and the library")
        build = TorchBuild.at(locate(given, Path(scratch, "unpacked")), release, cxx11_abi)
        chosen = {name: CHECKS[name] for name in names} if checks else _usual_checks(build)
        with children.interruptible(), ThreadPoolExecutor() as pool:
            running = {
                pool.submit(_attempt, name, check, build, Path(scratch)): name
                for name, check in chosen.items()
            }
            shown = names
            progress(f"checking: {', '.join(names)}")
            while waiting := [name for future, name in running.items() if not future.done()]:
                if waiting != shown:
                    progress(f"checking: {', '.join(waiting)}")
                    shown = waiting
                wait(running, timeout=0.1)  # An endless wait can sleep through Ctrl-C.
    results = tuple(future.result() for future in running)
    return Report(str(given or build.folder), build.version, build.release, build.is_known, results)


def _usual_checks(build: TorchBuild) -> dict[str, Check]:
    """To compile autograd's headers doubles the wait, and live tensors test those structs too."""
    if build.is_known and not live.why_not_importable(build):
        return CHECKS | {"compiler": partial(compiler.check, autograd=False)}
    return CHECKS


def _attempt(name: str, check: Check, build: TorchBuild, scratch: Path) -> CheckResult:
    workdir = scratch / name
    workdir.mkdir()
    try:
        return check(build, workdir)
    except NoCompiler as error:
        return CheckResult(name, "not run", str(error))
    except ProbeError as error:
        return CheckResult(name, "failed", str(error))

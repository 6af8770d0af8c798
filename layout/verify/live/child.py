"""The live check's own process. It logs each step before taking it, so a crash has a cause."""

from __future__ import annotations

import json
import os
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

from layout import abi
from layout.abi import Release, versions
from layout.decode.objects import decode_tensor
from layout.decode.source import Source
from layout.errors import LayoutError
from layout.sources import probes
from layout.sources.memory import ProcessMemory
from layout.verify.live import autograd, handover
from layout.wording import counted


class Log:
    """Lines of JSON, for the parent."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._doing = ""
        self.facts = 0
        self.differing: set[tuple[str, str]] = set()

    def write(self, key: str, value: object) -> None:
        print(json.dumps({"doing": self._doing, key: value}), file=self._file, flush=True)

    def begin(self, doing: str) -> None:
        self._doing = doing
        self.write("doing", doing)

    def compare(self, facts: Iterable[probes.Fact]) -> None:
        """Only the first difference in each field is logged."""
        for fact in facts:
            self.facts += 1
            if not fact.holds and (fact.struct, fact.field) not in self.differing:
                self.differing.add((fact.struct, fact.field))
                values = {"model": str(fact.decoded), "real": str(fact.real)}
                self.write("mismatch", {"struct": fact.struct, "field": fact.field, **values})


def run(folder: Path, release: Release, log: Log) -> None:
    log.begin("importing torch")
    try:
        source = Source.of_process(release, ProcessMemory().read)
        torch = _import_torch(folder)
    except (ImportError, OSError, LayoutError) as error:
        log.write("not run", f"cannot use this torch here: {error}")
        return
    log.begin("decoding the probe tensors")
    log.compare(probes.probe_facts(torch, source))
    if log.differing:
        log.write("summary", "plain probe tensors decode wrongly, so nothing more was tried")
        return
    if sys.platform == "win32":
        from layout.verify.live.windows import mend_symbols

        mend_symbols(release)
    summary = _decode_specimens(torch, source, log)
    log.begin("decoding the facts that torch caches for a symbolic shape")
    log.compare(probes.symbolic_facts(torch, source))
    log.begin("decoding what autograd knows about tensors")
    log.compare(autograd.facts(torch, source))
    if sys.platform == "win32":
        _find_fields(torch, source, log)
    for doing, facts in handover.steps(torch, source):
        log.begin(doing)
        log.compare(facts)
    log.write("summary", f"{log.facts:,} facts of {summary}; torch ran on the simulator's bytes")


def _import_torch(folder: Path) -> Any:
    installed = versions.installed_folder()
    if installed is None or installed.resolve() != folder:
        sys.path.insert(0, str(folder.parent))
    import torch

    if Path(torch.__file__).resolve().parent != folder:
        raise ImportError("its folder has to be named torch")
    return torch


def _decode_specimens(torch: Any, source: Source, log: Log) -> str:
    from layout.verify.live.specimens import SPECIMENS

    lacking = []
    for kind, make in SPECIMENS.items():
        log.begin(f"decoding a tensor of the kind '{kind}'")
        try:
            tensor = make()
        except Exception:  # Each release refuses what it lacks in a way of its own.
            lacking.append(kind)
        else:
            log.compare(probes.facts(torch, tensor, decode_tensor(source, tensor._cdata)))
    caveat = f" (this torch cannot make: {', '.join(lacking)})" if lacking else ""
    return counted(len(SPECIMENS) - len(lacking), "kind") + f" of tensor{caveat}"


def _find_fields(torch: Any, source: Source, log: Log) -> None:
    from layout.verify.live.windows import STEPS
    from layout.verify.live.windows.survey import Survey

    survey = Survey(torch, source)
    for what, step in STEPS.items():
        log.begin(f"looking for {what}")
        step(survey)
    log.begin("comparing where the fields were found")
    log.compare(survey.facts())
    log.write("found", survey.record())


def main(folder: str, release: str, cxx11_abi: str, log: str) -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.nice(5)  # The binary check ends with a stretch on one core, which this can fill.
    warnings.simplefilter("ignore")
    with open(log, "a", encoding="utf-8") as file:
        run(Path(folder), abi.release(release, cxx11_abi=cxx11_abi == "1"), Log(file))
    os._exit(0)  # Torch and the simulator now share blocks, so neither may clean up.


if __name__ == "__main__":
    main(*sys.argv[1:])

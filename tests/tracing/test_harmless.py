"""A traced script leaves the same files, output and status as a plain run."""

import json
import os
import random
import signal
import subprocess
import sys
from functools import partial

import pytest

from tests.tracing.runs import TRACE, both, project, run

START = """
import layout, os, sys
sim = layout.Simulator("2.13")
x = sim.empty(2, 3)
print("begun")
"""
OWN_CLASS = """
import atexit, pickle, threading
class State: pass
def save(): open("state", "wb").write(pickle.dumps(State()))
"""
SCRIPTS = {
    "atexit": f"{OWN_CLASS}atexit.register(save); atexit.register(print, 'late')",
    "a thread that outlives the script": OWN_CLASS
    + "threading.Thread(target=lambda: (threading.main_thread().join(), save())).start()",
    "a new stdout": "import io; sys.stdout.flush()\n"
    "sys.stdout = io.TextIOWrapper(sys.stdout.buffer)\nprint('anew')",
    "os._exit": "print('last', flush=True)\nos._exit(7)",
    "sys.exit(3)": "sys.exit(3)",
    "sys.exit(text)": "sys.exit('no data')",
    "an error": "try: 1 / 0\nfinally: open('kept', 'w').write('yes')",
    "chdir": "os.mkdir('in'); os.chdir('in')\nos.chdir(os.path.dirname(__file__))\n"
    "open('here', 'w').write(open(__file__).read())",
    "a task in a variable": "import asyncio\nasync def main():\n"
    "    task = asyncio.create_task(asyncio.sleep(0, 5))\n    y = x.t()\n    print(await task)\n"
    "asyncio.run(main())",
    "code objects": "def f(t):\n    u = t.t()\n    return u\nf(x)\n"
    "print(f.__code__.co_code.hex(), f.__code__.co_names, sorted(globals()))",
    "processes": "import multiprocessing as mp\ndef square(n): return n * n\n"
    "if __name__ == '__main__':\n    with mp.get_context('spawn').Pool(1) as pool:\n"
    "        open('squares', 'w').write(str(pool.map(square, range(4))))\n"
    "        pool.close(); pool.join()  # Or the worker is killed, perhaps before it flushes.",
    "attributes with effects": "class Loud:\n"
    "    def __getattribute__(self, name): print('asked for', name)\n"
    "    __dict__ = property(lambda self: print('asked for all'))\n"
    "class Rows(list):\n    def __iter__(self): print('iterated')\n"
    "loud, rows = Loud(), Rows([x])\ny = x.t()",
    "locals()": "def f():\n    a = 1\n    seen = locals()\n    b = x.t()\n    print([*seen])\nf()",
    "a closure that a thread changes": "import threading\nsys.setswitchinterval(1e-5)\n"
    "def f():\n    count = 0\n    def work():\n        nonlocal count\n"
    "        for i in range(200_000): count += 1\n"
    "    other = threading.Thread(target=work); other.start()\n"
    "    for i in range(20):\n        y = x.t()\n    other.join()\n    print(count)\nf()",
    "its own profiler": "import cProfile, pstats\ndef f(): return x.t()\n"
    "with cProfile.Profile() as p:\n    for i in range(3): f()\n"
    "print([s[0] for k, s in pstats.Stats(p).stats.items() if k[2] == 'f' and 'main' in k[0]])",
    "its own debugger": "lines = []\ndef spy(frame, event, value):\n"
    "    if frame.f_code.co_name == 'f': lines.append(frame.f_lineno); return spy\n"
    "def f():\n    y = x.t()\n    return y\n"
    "sys.settrace(spy); f(); sys.settrace(None)\nprint(lines)",
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_ends_as_it_would_plainly(tmp_path, name):
    plain, traced, report = both(tmp_path, START + SCRIPTS[name])
    assert traced == plain
    assert any(step["account"].startswith("x has a new storage") for step in report["steps"])
    assert not any("fault" in note for note in report["notes"])


@pytest.mark.needs("linux")
@pytest.mark.parametrize(
    ("ending", "name"),
    [
        ("import ctypes; ctypes.string_at(0)", "SIGSEGV"),
        ("os.abort()", "SIGABRT"),
        ("os.kill(os.getpid(), 9)", "SIGKILL"),
    ],
)
def test_a_crash_keeps_the_steps_and_the_prints(tmp_path, ending, name):
    no_core = "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))"
    plain, traced, report = both(tmp_path, f"{START}{no_core}\ny = x.t()\nprint('last')\n{ending}")
    assert (traced.status, traced.output) == (plain.status, "begun\nlast\n")
    assert report["error"] == f"The script was ended by {name}."
    assert any(step["account"].startswith("y is a view of x") for step in report["steps"])


def test_a_debugger_that_takes_the_events_is_noted(tmp_path):
    source = f"{START}sys.settrace(lambda *event: None)\ny = x.t()"
    _, _, report = both(tmp_path, source)
    is_followed = any(step["account"].startswith("y is a view") for step in report["steps"])
    assert is_followed == (sys.version_info >= (3, 12))
    assert any(step["line"] == 6 for step in report["steps"]) == is_followed
    assert ["a debugger" in note for note in report["notes"]] == ([] if is_followed else [True])


def test_a_fault_of_ours_ends_only_the_recording(tmp_path):
    sabotage = "import layout.tracing.chronicler as ours; ours.outcome = None"
    plain, traced, report = both(tmp_path, f"{START}{sabotage}\ny = x.t()\nopen('end', 'w')")
    assert (traced.status, traced.files) == (0, plain.files)
    assert "a fault in c10-layout" in report["notes"][0]


@pytest.mark.oracle
@pytest.mark.usefixtures("torch")
def test_a_training_script_runs_past_the_limit_and_saves_the_same_model(tmp_path):
    source = """
        import torch
        from torch.utils.data import DataLoader, TensorDataset
        if __name__ == "__main__":
            torch.manual_seed(0)
            model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Dropout())
            data = DataLoader(TensorDataset(torch.rand(400, 4)), 2, shuffle=True, num_workers=1)
            try:
                for (batch,) in data:
                    loss = model(batch).square().mean()
                    loss.backward()
                    with torch.no_grad():
                        for p in model.parameters():
                            p -= 0.1 * p.grad
                    model.zero_grad()
                    print(loss.item())
            finally:
                torch.save(model.state_dict(), "model.pt")
    """
    plain, traced, report = both(tmp_path, source, "--max-steps", "60")
    assert (traced, report["cut"], report["notes"]) == (plain, True, [])
    assert (len(plain.output.split()), "model.pt" in plain.files) == (200, True)


def test_stop_ends_the_script_and_says_so(tmp_path):
    project(tmp_path, f"{START}while True: y = x.t()")
    done = run(tmp_path, *TRACE, "--max-steps", "40", "--stop", "main.py")
    assert (done.returncode, "was stopped after 40 steps" in done.stderr) == (0, True)


@pytest.mark.parametrize("options", [[], ["--max-steps", "2"], ["--summary"]])
def test_a_long_job_prints_before_it_ends(tmp_path, options):
    project(tmp_path, f"{START}print('waiting', flush=True)\nprint(input())")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*TRACE, *options, "main.py"], cwd=tmp_path, **pipes) as job:
        assert [job.stdout.readline(), job.stdout.readline()] == ["begun\n", "waiting\n"]
        assert "an answer" in job.communicate("an answer\n")[0]


@pytest.mark.needs("posix")
@pytest.mark.parametrize("whom", ["the group", "the command"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reaches_the_script_once_and_the_steps_remain(tmp_path, whom, number):
    source = f"""{START}import signal, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit(5))
try:
    os.write(2, b"ready"); print(); time.sleep(100)
finally:
    time.sleep(0.6)  # A second signal would come by now.
    open("saved", "w")
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [*TRACE, "--json", "main.py"]
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A background job ignores it.
    with subprocess.Popen(
        command, cwd=project(tmp_path, source), start_new_session=True, preexec_fn=listen, **pipes
    ) as job:
        assert any("ready" in line for line in job.stderr)
        (os.killpg if whom == "the group" else os.kill)(job.pid, number)
        report = json.loads(job.communicate(timeout=60)[0])
    assert (job.returncode, (tmp_path / "saved").exists()) == (130 if number == 2 else 5, True)
    assert any(step["account"].startswith("x has a new") for step in report["steps"])


PIECES = [
    "y = x.t()",
    "x = sim.empty(2, {n})",
    "print({n}, 'é' * {n})",
    "log.write(f'{n} {{sorted(globals())}}\\n')",
    "total += {n}",
    "held.append(Noisy({n}))",
    "held.clear()",
    "atexit.register(log.write, 'late {n}\\n')",
    "print(sum(counting({n})), next(counting({n})))",
    "print(local({n}))",
    "other = threading.Thread(target=log.write, args=['thread\\n']); other.start(); other.join()",
    "print(os.system('exit {n}') > 0, random.random())",
    "print(len(pickle.dumps(Noisy)), sys.getrefcount(held), sys.exc_info()[0])",
]
BLOCKS = [
    "for i in range({n}):\n{body}",
    "if total % 2:\n{body}",
    "try:\n{body}\n    1 / 0\nexcept ZeroDivisionError:\n{body}",
    "with open('more', 'a') as file, contextlib.redirect_stdout(file):\n    print({n})\n{body}",
]
ENDINGS = ["pass", "sys.exit({n})", "raise KeyError({n})", "log.flush(); os._exit({n})"]
RANDOM_START = f"""{START}import atexit, contextlib, pickle, random, threading
sys.stdout.reconfigure(line_buffering=True, errors="replace"); random.seed(0)
log, total, held = open("log", "w", buffering=1), 0, []
class Noisy:
    def __init__(self, n): self.n, self.tensor, self.log = n, sim.empty(n), log
    def __del__(self): self.log.write(f"del {{self.n}}\\n")
def counting(n):
    try: yield from range(n)
    finally: log.write("closed\\n")
def local(n):
    noisy = Noisy(n)
    view = noisy.tensor.view(1, n)
    del noisy
    log.write("after del\\n")
    return view.sizes()
"""


def random_lines(chance, count, depth=0):
    for _ in range(count):
        if depth < 2 and chance.random() < 0.3:
            inner = "\n".join(random_lines(chance, 3, depth + 1)).replace("\n", "\n    ")
            yield chance.choice(BLOCKS).format(n=chance.randint(1, 5), body=f"    {inner}")
        else:
            yield chance.choice(PIECES).format(n=chance.randint(1, 9))


@pytest.mark.parametrize("seed", range(6))
def test_a_random_script_cannot_tell_that_it_is_traced(tmp_path, seed):
    chance = random.Random(seed)
    lines = [*random_lines(chance, 12), "held.clear()", ENDINGS[seed % 4].format(n=seed)]
    limit = "5000" if seed < 3 else str(chance.randint(20, 60))
    plain, traced, report = both(tmp_path, RANDOM_START + "\n".join(lines), "--max-steps", limit)
    output = traced.output.partition("Traceback (most")[0]
    assert (traced._replace(output=output), report["notes"]) == (plain, [])

"""A script's output, input, threads and endings, and what else may be watching it."""

import cProfile
import json
import runpy
import subprocess
import sys
import textwrap

import pytest

import layout

SIMULATED = """
import layout
sim = layout.Simulator()
def turn(t):
    "A docstring."
    spare = t.transpose(0, 1)
    del spare
    return t.transpose(0, 1)
x = sim.tensor([[1, 2], [3, 4]])
for i in range(3):
    y = turn(x)
assert print(turn.__doc__) is None
"""


@pytest.fixture
def save(tmp_path):
    def run(source):
        path = tmp_path / "script.py"
        path.write_text(textwrap.dedent(source), encoding="utf-8")
        return path

    return run


def printed(replay):
    return [step.text for step in replay.steps if step.op == "print"]


def command(*argv, flags=()):
    full = [sys.executable, *flags, "-m", "layout", *map(str, argv)]
    return subprocess.run(full, capture_output=True, text=True, timeout=120, check=True)


def test_a_thread_that_only_stands_by_changes_no_step(save):
    source = """
import threading, time
stop = []
def idle():
    while not stop:
        time.sleep(0)
thread = threading.Thread(target=idle, daemon=True)
{}
{}
stop.append(1)
"""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        alone, beside = (
            layout.replay(save(source.format(start, SIMULATED)), "2.13").to_dict()
            for start in ("pass", "thread.start()")
        )
    finally:
        sys.setswitchinterval(interval)
    assert (beside["error"], beside) == (None, alone)


def test_a_simulator_may_live_on_another_thread(save):
    replay = layout.replay(
        save("""
        import layout, threading, time
        def work():
            s = layout.Simulator().sizes_and_strides()
            s.resize(7)
            print("done")
        thread = threading.Thread(target=work)
        thread.start()
        while thread.is_alive():
            time.sleep(0)
        """)
    )
    assert [step.line for step in replay.steps if step.op == "malloc"] == [5]
    assert (replay.error, printed(replay)) == ("", ["done"])


@pytest.mark.parametrize(
    "source",
    [
        "while True: print(7, end=' ')",
        "while True: print()",
        "import sys\nwhile True: sys.stdout.write('x' * 999)",
    ],
)
def test_endless_output_is_cut_with_or_without_line_ends(save, source):
    replay = layout.replay(save(source), max_steps=10, stop=True)
    assert (replay.cut, len(replay.steps)) == (True, 10)


def test_a_long_line_loses_nothing(save):
    replay = layout.replay(save("for i in range(2000): print(i, end=' ')"))
    assert "".join(printed(replay)).split() == list(map(str, range(2000)))


@pytest.mark.parametrize(
    "asking", ["name = input('Name? ')", "print('Name?', end=' ', flush=True); name = input()"]
)
def test_a_prompt_shows_before_the_script_waits(save, asking):
    full = [sys.executable, "-m", "layout", "trace", "--json", save(f"{asking}\nprint(name)")]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(full, **pipes) as job:
        assert job.stderr.read(6) == b"Name? "
        report = json.loads(job.communicate(b"Ada\n")[0])
    assert [step["text"] for step in report["steps"]] == ["Name? Ada"]


def test_all_output_is_a_step_in_its_order_and_the_json_is_whole(save):
    done = command(
        "trace",
        save("""
        import atexit, os, subprocess, sys
        atexit.register(print, "late")
        print("one")
        subprocess.run([sys.executable, "-S", "-c", "print('two')"])
        os.write(1, b"three\\n")
        subprocess.run([sys.executable, "-S", "-c", "print('four')"], stdout=sys.stdout)
        sys.__stdout__.write("five\\n")
        """),
        "--json",
    )
    steps = [(step["line"], step["text"]) for step in json.loads(done.stdout)["steps"]]
    assert steps == [(4, "one"), (5, "two"), (6, "three"), (7, "four"), (8, "five"), (0, "late")]


@pytest.mark.parametrize("error", ["asyncio.CancelledError", "GeneratorExit", "BaseException"])
def test_whatever_a_script_raises_is_its_error(save, cli, error):
    status, out, err = cli("trace", save(f"import asyncio\nprint(1)\nraise {error}"))
    assert (status, err) == (1, "")
    assert out.rstrip().endswith(error.rpartition(".")[2])


def test_a_replay_is_the_same_under_a_profiler_a_debugger_and_without_docstrings(save):
    def debugger(frame, event, arg):
        frame.f_locals  # noqa: B018 (As pdb does, which leaves a copy in the frame.)
        return debugger if frame.f_code.co_filename == str(path) else None

    path = save(SIMULATED)
    plain = layout.replay(path, "2.13").to_dict()
    assert cProfile.Profile().runcall(layout.replay, path, "2.13").to_dict() == plain
    before = sys.gettrace()
    sys.settrace(debugger)
    try:
        debugged = layout.replay(path, "2.13").to_dict()
    finally:
        sys.settrace(before)
    assert debugged == plain
    done = command("lesson", "resize", "--torch", "2.13", "--json", flags=["-OO"])
    expected = json.dumps(layout.lesson("resize", "2.13").to_dict()["steps"])
    assert json.loads(done.stdout)["steps"] == json.loads(expected)


def test_a_simulated_statement_has_an_account_with_its_steps_beneath(save, cli):
    path = save(SIMULATED)
    replay = layout.replay(path, "2.13")
    ends = [replay.steps[run[-1]] for run in replay.statements]
    assert [[(t.name, t.effect) for t in step.tensors] for step in ends if step.tensors][:6] == [
        *([("x", "new")], [("t", "same")], [("spare", "view")], [("spare", "freed")]),
        *([("<result>", "view")], [("y", "view")]),
    ]
    brief, detail = cli("trace", path)[1], cli("trace", path, "--detail")[1]
    assert "y is a view of x: sizes (2, 2), strides (1, 2). Nothing was copied." in brief
    assert ("refcount" in brief, "malloc 176 bytes" in detail) == (False, True)


def test_a_script_of_every_syntax_runs_as_it_would_plainly(save, capsys):
    path = save("""
        "A docstring."
        from __future__ import annotations
        import asyncio, contextlib
        class Base:
            def view(self, *sizes, **named): return sizes, named
            def add_(self, other): return other
        class Child(Base):
            size: int
            __inner = Base()
            def view(self, *sizes):
                "Its docstring."
                return super().view(*sizes, 1, key=self.__inner.add_(sizes[0:]))
        async def count():
            for i in range(2): yield i
            else: return
        async def main():
            async with contextlib.AsyncExitStack():
                async for i in count(): print(i)
            return await asyncio.sleep(0, [j async for j in count()])
        def echo():
            while (got := (yield)) and print(got) is None: pass
        match Child().view(2, *[3]):
            case ((2, *rest), _) if len(rest): print(rest, f"{Base().view(1)=}")
        (e := echo()).send(None); e.send(5)
        if not len(""): print(asyncio.run(main()), __doc__, Child.view.__doc__)
        elif len(""): print(Child.__annotations__)
    """)
    runpy.run_path(str(path))
    replay = layout.replay(path)
    assert (replay.error, printed(replay)) == ("", capsys.readouterr().out.splitlines())


def test_endless_recursion_is_the_scripts_own_error(save):
    limit = sys.getrecursionlimit()
    source = (
        f"{SIMULATED}\nimport inspect, sys\nsys.setrecursionlimit(len(inspect.stack(0)) + 60)\n"
    )
    try:
        replay = layout.replay(save(f"{source}def f(t): return f(t)\nf(x)"))
    finally:
        sys.setrecursionlimit(limit)
    assert "RecursionError" in replay.error


@pytest.mark.needs("posix")
def test_a_callers_own_signal_handlers_survive_a_replay(save):
    caller = f"""
import faulthandler, layout, signal
signal.signal(signal.SIGUSR1, lambda *_: print("handled"))
faulthandler.register(signal.SIGUSR1, chain=True)
faulthandler.register(signal.SIGUSR2)
layout.replay({str(save("pass"))!r})
signal.raise_signal(signal.SIGUSR1); signal.raise_signal(signal.SIGUSR2)
"""
    done = subprocess.run(
        [sys.executable, "-c", caller], capture_output=True, text=True, check=True
    )
    assert (done.stdout, done.stderr.count("most recent call first")) == ("handled\n", 2)

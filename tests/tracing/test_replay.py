import re
import sys
import textwrap

import pytest

import layout
from layout.tracing.recording import Options
from layout.tracing.script.in_process import recorded
from layout.tracing.simulated.heap_steps import replay_of
from tools.benchmarks import replay as benchmark


@pytest.fixture
def play(tmp_path):
    """Replay some lines that start at line 3, with `sim` already made."""

    def run(body, **options):
        path = tmp_path / "script.py"
        path.write_text("import layout\nsim = layout.Simulator()\n" + textwrap.dedent(body).strip())
        if "args" in options:
            return layout.replay(path, "2.13", **options)
        return recorded(path, path.name, Options(layout.release("2.13"), **options))

    return run


def on_line(replay, line):
    return [step for step in replay.steps if step.line == line]


def printed(replay):
    return [step.text for step in replay.steps if step.op == "print"]


def test_a_step_says_what_ran_what_changed_and_why(play):
    replay = play("""
        s = sim.sizes_and_strides()
        s.set_sizes([1, 2, 3, 4, 5, 6]); s.set_strides([11, 12, 13, 14, 15, 16])
        s.resize(7)
    """)
    steps = on_line(replay, 5)
    assert " ".join(step.op for step in steps) == "realloc write memmove memset memset write"
    move = steps[2]
    assert (move.method, move.branch) == ("SizesAndStrides::resize", "grow on heap")
    assert (move.source, move.dest) == ((3, 48, 48), (3, 56, 48))
    assert [(c.offset, c.before, c.after) for c in move.changes] == [
        *((56 + 8 * i, str(12 + i), str(11 + i)) for i in range(5)),
        (96, "unwritten", "16"),
    ]
    assert len({step.why for step in steps}) == 5  # Only the two fills share a reason.
    assert replay.variables == {1: "s"}
    assert steps[1].changes[0].after == "-> #3 sizes and strides[]"


def test_with_real_addresses_the_blocks_are_the_simulators_own_bytes(sim):
    kept = [sim.tensor([1, 2])]
    with sim.trace() as trace:
        kept += [kept[0].expand(1, 1, 1, 1, 1, 2), sim.sym_int(-(2**63)), sim.empty("n=2,3")]
    replay = replay_of(trace, real_addresses=True)
    start = replay.steps[0]
    assert (start.op, start.tensors, [t.sizes for t in start.redrawn]) == ("start", (), [(2,)])
    expected = {block.address: bytes(block.buffer()) for block in sim.heap.blocks}
    assert {b.address: b.data for b in replay.blocks_at(len(replay.steps)).values()} == expected


def test_no_real_address_reaches_a_replay(play):
    body = """
        t, n = sim.empty("n=2,1,1,1,1,3"), sim.sym_int(-2**63)
        print(layout.inspect(t), hex(n.word), repr(t))
        p = sim.heap.malloc(24)
        sim.heap.memcpy(p, t.address, 24)
        sim.heap.free(p)
        sim.heap.free(p)
    """
    first, ballast = play(body), layout.Simulator().empty((99,))
    second = play(body)
    assert (first.to_dict(), first.to_html()) == (second.to_dict(), second.to_html())
    freed = on_line(first, 7)[0].blocks[0]
    assert f"double free: free of {freed.address:#x}, in block #{freed.number} " in first.error
    assert play(body, real_addresses=True).to_dict() != first.to_dict()
    assert ballast.numel() == 99


def test_direct_writes_and_destructors_get_their_own_lines(play):
    replay = play("""
        def main():
            t = sim.empty((2,))
            t.raw.numel_ = 9
            view = t.copy()
            del view
            print(t.use_count())
        main()
    """)
    (write,) = on_line(replay, 5)
    assert [(c.field, c.before, c.after) for c in write.changes] == [("numel_", "2", "9")]
    assert on_line(replay, 7)[0].changes[0].after == "strong 1, weak 1"
    assert printed(replay) == ["1"]
    assert [step.op for step in on_line(replay, 9)].count("free") == 4


def test_one_step_merges_a_line_and_drops_what_came_and_went(play):
    replay = play("""
        t = sim.empty((2, 3))  # one step
        v = t.transpose(
            0, 1)  # one step
        del v  # one step
    """)
    _, view, end = replay.steps
    assert view.text.startswith("makes #5 TensorImpl; changes #1 StorageImpl, #4 VersionCounter")
    assert view.method == "Tensor::transpose"
    assert [(t.name, t.sizes, t.strides) for t in view.tensors] == [("v", (3, 2), (1, 3))]
    assert (end.method, [block.freed for block in end.blocks]) == ("~Tensor", [False, False, True])


def test_a_shape_follows_a_write_to_its_heap_block(play):
    replay = play("""
        t = sim.empty((1,) * 6)
        t.sizes_and_strides().set_stride_at(0, 9)
    """)
    (tensor,) = replay.tensors_at(len(replay.steps)).values()
    assert tensor.strides == (9, 1, 1, 1, 1, 1)


def test_an_account_claims_no_storage_or_write_that_is_not_there(play):
    replay = play("""
        u = sim.undefined(); u.has_storage()
        t = sim.tensor([1, 2])
        t.raw.sizes_strides_policy_ = 1
    """)
    undefined, _, policy = (step.account for step in replay.steps if step.account)
    assert (undefined, policy) == ("u is a tensor with no storage.", "t's metadata changed.")


def test_reads_throws_and_failed_allocations_are_steps(play):
    replay = play("""
        t = sim.empty((2,))
        t.numel()
        sim.heap.fail_nth(1)
        t.set_sizes_contiguous([1] * 6)
    """)
    (read,) = on_line(replay, 4)
    assert (read.op, read.method, read.changes) == ("call", "TensorImpl::numel", ())
    failed, thrown = on_line(replay, 6)
    assert failed.text == "malloc of 96 bytes fails, and returns null"
    assert thrown.text.startswith("throws CheckError")
    assert re.findall(r'File ".*[/\\](.*)", line (\d+)', replay.error) == [("script.py", "6")]


def test_simulators_keep_the_release_that_they_name(play):
    replay = play("""
        from layout import Simulator
        with Simulator("2.2") as old:
            a, b = old.undefined(), old.empty(())
            a.has_storage()
        c = sim.empty(())
    """)
    sizes = [b.nbytes for s in replay.steps if s.op == "malloc" for b in s.blocks]
    assert [size for size in sizes if size > 100] == [192, 176]
    assert replay.heading == "script.py, on torch 2.2, 2.13"
    assert on_line(replay, 6)[0].blocks[0].segment == "static"


def test_a_script_runs_as_python_runs_it_and_leaves_no_trace(play, tmp_path):
    (tmp_path / "beside_the_script.py").write_text("def make(sim): return sim.sym_int(4)")
    before = sys.argv, sys.path[:], sys.modules["__main__"], layout.Simulator.__init__, sys.stdout
    replay = play(
        """
        import dataclasses, enum, pickle, sys
        from beside_the_script import make
        @dataclasses.dataclass
        class Point:
            "A docstring."
            x: int
            y: int = 2
        class Colour(enum.Enum):
            RED = 1
        (a, *b), c = [1, 2], make(sim)
        print(__name__, sys.argv[1:], pickle.loads(pickle.dumps(Point(1))), Point.__doc__, *Colour)
        sys.stdout.buffer.write(b"bytes\\n")
        print("no newline", end="")
        sys.exit()
        """,
        args=["-x"],
    )
    assert replay.error == ""
    assert printed(replay) == [
        "__main__ ['-x'] Point(x=1, y=2) A docstring. Colour.RED",
        "bytes",
        "no newline",
    ]
    made = tmp_path / "beside_the_script.py"
    assert {step.place for step in replay.steps if step.blocks} == {(str(made), 1)}
    after = sys.argv, sys.path, sys.modules["__main__"], layout.Simulator.__init__, sys.stdout
    assert after == before


def test_a_generator_may_run_inside_a_call(play):
    replay = play("""
        def sizes():
            for i in range(3):
                size = i + 1
                yield size
        print(sim.empty(sizes()).sizes())
    """)
    assert (replay.error, printed(replay)) == ("", ["(1, 2, 3)"])


@pytest.mark.parametrize(
    "body",
    [
        "while True: sim.sym_int(1)",
        "[sim.sym_int(1) for _ in iter(int, 1)]",
        "while True:\n try: print('again')\n except Exception: pass",
        "with sim:\n while True: t = sim.empty((2,))",
    ],
)
def test_an_endless_script_is_cut(play, body):
    replay = play(body, max_steps=40, stop=True)
    assert (len(replay.steps), replay.cut, replay.error) == (40, True, "")
    assert "cut at 40 steps" in str(replay)


def test_a_script_that_is_cut_still_cleans_up(play, tmp_path):
    body = """
        import pathlib, sys
        try:
            while True: sim.sym_int(1)
        finally:
            note = pathlib.Path(sys.argv[1])
            note.write_text("done")
    """
    assert play(body, args=[str(tmp_path / "note")], max_steps=5, stop=True).cut
    assert (tmp_path / "note").read_text() == "done"


def test_a_large_block_is_shown_in_part_or_not_at_all(play):
    replay = play("a, b = sim.storage(100_000), sim.storage(10_000_000)")
    data = [b for b in replay.blocks_at(len(replay.steps)).values() if b.kind == "data"]
    assert [(b.nbytes, len(b.data)) for b in data] == [(100_000, 2048), (10_000_000, 0)]


def test_garbage_in_a_tensor_does_not_stop_a_replay(play):
    replay = play("""
        import random
        random.seed(1)
        t = sim.empty("n=2,3")
        for _ in range(10):
            sim.heap.write(t.address, random.randbytes(len(bytes(t))))
    """)
    assert replay.error == ""
    assert len(on_line(replay, 7)) == 10
    assert replay.to_html()


def test_the_page_grows_with_the_changes_and_not_with_the_bytes(play):
    def size(steps, idle_tensors):
        body = f"""
            kept = [sim.empty((256,)) for _ in range({idle_tensors})]  # one step
            s = sim.sizes_and_strides()
            for i in range({steps}): s.set_size_at(0, i + 1)
        """
        return len(play(body).to_html())

    growth = size(500, 5) - size(250, 5)
    assert growth < 250 * 120
    assert growth < 1.1 * (size(500, 0) - size(250, 0))


def test_the_benchmark_gives_a_size():
    assert 0 < benchmark.run(20) < benchmark.run(60)

"""The plugin as users meet it: loaded through its entry point, in a pytest run of its own."""

import subprocess
import sys

import pytest

import layout


@pytest.fixture
def run(pytester, monkeypatch):
    """Runs a test file. Only the plugins that are asked for load, which saves most of the time."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("COLUMNS", "200")
    # An in-process run forgets the modules that it imports, which cffi and numpy do not survive.
    import layout.testing.audit  # noqa: F401

    def run(source, *args):
        pytester.makepyfile(test_it=source)
        return pytester.runpytest("-p", "c10", "--strict-markers", "-W", "error", *args)

    return run


def test_each_test_gets_a_fresh_simulator_which_is_closed_after_it(run):
    result = run("""
        import layout
        kept = []
        def test_one(c10_sim):
            assert isinstance(c10_sim, layout.Simulator)
            kept.extend([c10_sim, c10_sim.empty((2, 3, 4, 5, 6, 7)).transpose(0, 1)])
        def test_two(c10_sim):
            assert c10_sim.heap.blocks == ()
            assert "closed" in repr(kept[0])
    """)
    result.assert_outcomes(passed=2)


def test_a_leak_fails_with_the_block_and_its_line(run):
    result = run("""
        def test_it(c10_sim):
            c10_sim.heap.free(c10_sim.heap.malloc(8))
            c10_sim.heap.malloc(24)
    """)
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(
        [
            "the test left 1 problem in a simulator of torch *",
            "  leak: never freed",
            "    in block #2 (bytes, 24 bytes at 0x*), allocated by Heap.malloc at *test_it.py:3",
        ],
        consecutive=True,
    )


ENDINGS = {
    "kept": "KEPT.append(t)",
    "returned_from": "pass",
    "collected": "del t; gc.collect(0); assert c10_sim.heap.blocks == ()",
    "destroyed": "t.destroy()",
    "closed": "c10_sim.close()",
    "outlived_by_a_copy": "u = t.copy(); del t; u.dim()",
    "outlived_by_a_weak_reference": "w = t.weak(); del t; assert w.expired()",
}


def test_a_broken_object_fails_however_it_ends(run):
    tests = (
        f"def test_{name}(c10_sim):\n t = c10_sim.empty((2, 3))\n t.raw.numel_ = 7\n {ending}\n"
        for name, ending in ENDINGS.items()
    )
    result = run("import gc\nKEPT = []\n" + "".join(tests))
    result.assert_outcomes(failed=len(ENDINGS))
    for n, name in enumerate(ENDINGS):
        result.stdout.fnmatch_lines(
            [
                f"*_ test_{name} _*",
                "the test left 1 problem *",
                "  stale numel: numel_ is 7, but the sizes give 6",
                f"    in block #* (TensorImpl, *), allocated by *.empty at *test_it.py:{4 + 4 * n}",
            ],
            consecutive=True,
        )


def test_a_test_can_say_that_it_breaks_something(run):
    result = run("""
        import pytest
        @pytest.fixture
        def mess(c10_sim):
            c10_sim.heap.malloc(8)
            c10_sim.empty(3).raw.numel_ = 7
        @pytest.mark.c10_allow_problems
        def test_anything(mess): pass
        @pytest.mark.c10_allow_problems("leak", "stale n.mel")
        def test_both(mess): pass
        @pytest.mark.c10_allow_problems("leak")
        def test_only_the_leak(mess): pass
    """)
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["*_ test_only_the_leak _*", "*left 1 problem*", "*stale numel*"])


@pytest.mark.parametrize("pattern", ["'leak('", "7", "b'leak'", "['leak', '*']"])
def test_a_bad_pattern_is_named(run, pattern):
    result = run(f"""
        import pytest
        @pytest.mark.c10_allow_problems({pattern})
        def test_it(c10_sim): pass
    """)
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["c10_allow_problems: * is not a regular expression: *"])
    result.stdout.no_fnmatch_line("*plugin.py*")


def test_an_annotation_may_name_what_only_a_type_checker_imports(run):
    """From Python 3.14 on, annotations need no quotes for that."""
    simulator = "Simulator" if sys.version_info >= (3, 14) else "'Simulator'"
    result = run(f"""
        import pytest, typing
        if typing.TYPE_CHECKING:
            from layout import Simulator
        @pytest.fixture
        def tensor(c10_sim: {simulator}):
            return c10_sim.empty(3)
        def test_it(c10_sim: {simulator}, tensor):
            assert tensor.numel() == 3
    """)
    result.assert_outcomes(passed=1)


def test_a_test_that_stops_early_is_not_blamed_twice(run):
    result = run("""
        import pytest
        def test_fails(c10_sim):
            c10_sim.heap.malloc(8)
            assert 1 == 2
        def test_skips(c10_sim):
            c10_sim.heap.malloc(8)
            pytest.skip()
        @pytest.mark.xfail(strict=True)
        def test_known_leak(c10_sim):
            c10_sim.heap.malloc(8)
    """)
    result.assert_outcomes(failed=1, skipped=1, xfailed=1)
    result.stdout.no_fnmatch_line("*never freed*")


def test_fixtures_and_finalizers_get_to_clean_up_first(run):
    result = run("""
        import pytest
        @pytest.fixture
        def block(c10_sim):
            address = c10_sim.heap.malloc(8)
            yield address
            c10_sim.heap.free(address)
        def test_fixture(block): pass
        def test_finalizer(c10_sim, request):
            address = c10_sim.heap.malloc(8)
            request.addfinalizer(lambda: c10_sim.heap.free(address))
        def test_leak_seen_at_teardown(block, c10_sim):
            c10_sim.heap.malloc(40)
        def test_leak_seen_at_once(c10_sim, tmp_path, monkeypatch):
            c10_sim.heap.malloc(56)
    """)
    result.assert_outcomes(passed=3, errors=1, failed=1)
    result.stdout.fnmatch_lines(["*teardown of test_leak_seen_at_teardown*", "*40 bytes*"])


def test_the_marker_runs_a_test_once_for_each_release(run):
    result = run(
        """
        import pytest
        @pytest.mark.c10_releases("2.1", "2.13", "torch==2.13.0+cpu")
        def test_named(c10_sim, c10_release):
            assert c10_sim.release is c10_release
            assert len(bytes(c10_sim.empty(1))) == {"2.1": 192, "2.13": 176}[c10_release.name]
        def test_unmarked(c10_sim):
            assert c10_sim.release.name == "2.9"
        @pytest.mark.c10_releases
        def test_all(c10_release, request):
            assert request.node.name == f"test_all[{c10_release}]"
        @pytest.mark.c10_releases("2.1", "2.13")
        class TestClass:
            def test_without_a_fixture(self): pass
            @pytest.mark.c10_releases("2.10")
            @pytest.mark.parametrize("n", [1, 2])
            def test_closest_wins(self, c10_sim, n):
                assert c10_sim.release.name == "2.10"
        """,
        "--c10-torch=2.9",
        "-v",
    )
    result.assert_outcomes(passed=2 + 1 + len(layout.releases()) + 2 + 2)
    result.stdout.fnmatch_lines(["*test_named[[]2.1[]] PASSED*", "*test_named[[]2.13[]] PASSED*"])


@pytest.mark.parametrize(
    ("argument", "message"),
    [("'2.99'", "torch 2.99 is not supported*"), ("2.10", "give the release as a string*")],
)
def test_a_bad_release_in_the_marker_is_named(run, argument, message):
    result = run(f"import pytest\n@pytest.mark.c10_releases({argument})\ndef test_it(): pass")
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines([f"c10_releases on test_it: {message}"])
    result.stdout.no_fnmatch_line("*plugin.py*")


def test_a_bad_release_in_the_option_is_a_usage_error(run):
    result = run("def test_it(): pass", "--c10-torch", "banana")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*--c10-torch: 'banana' is not a torch release. Supported: *"])


def test_installing_is_enough_and_costs_a_run_nothing(pytester):
    pytester.makepyfile("""
        import sys
        def test_it(request):
            assert request.config.pluginmanager.has_plugin("c10")
            assert not {"cffi", "numpy", "sympy", "rich", "torch", "layout.abi"} & set(sys.modules)
    """)
    pytester.runpytest_subprocess("-p", "no:hypothesispytest").assert_outcomes(passed=1)


def test_the_fixture_survives_pytester_unloading_it(pytester):
    pytester.makepyfile("""
        def test_it(pytester):
            pytester.makepyfile(test_inner='''
                import layout
                def test_inner(c10_sim):
                    assert isinstance(c10_sim, layout.Simulator)
                    assert layout.inspect(c10_sim.empty(3)).numel == 3
            ''')
            for _ in range(2):
                pytester.runpytest().assert_outcomes(passed=1)
    """)
    pytester.runpytest_subprocess("-p", "pytester").assert_outcomes(passed=1)


def test_under_xdist(pytester):
    pytester.makepyfile("""
        import pytest
        from hypothesis import given, settings, strategies as st
        @pytest.mark.c10_releases("1.13", "2.13")
        def test_clean(c10_sim):
            assert c10_sim.empty((2, 3)).strides() == (3, 1)
        def test_option(c10_sim):
            assert c10_sim.release.name == "2.4"
        @pytest.mark.c10_releases("2.1")
        @settings(max_examples=2, database=None)
        @given(st.booleans())
        def test_hypothesis_accepts_the_release_fixture(c10_release, flag):
            assert c10_release.name == "2.1"
        def test_leak(c10_sim):
            c10_sim.heap.malloc(24)
    """)
    result = pytester.runpytest_subprocess("-n", "2", "--c10-torch", "2.4")
    result.assert_outcomes(passed=4, failed=1)
    result.stdout.fnmatch_lines(["*24 bytes*test_under_xdist.py:14"])


def test_the_helpers_need_neither_pytest_nor_hypothesis():
    script = """
import sys
sys.modules["pytest"] = sys.modules["hypothesis"] = None
from layout.testing import *
print(assert_same_layout.__name__)
import layout.testing.strategies
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "assert_same_layout\n"
    assert done.stderr.endswith("pip install hypothesis\n")

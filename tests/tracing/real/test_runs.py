"""Whole runs on real torch: undisturbed, repeatable, and as the terminal shows them."""

import json
import subprocess
import sys

import pytest

import layout
from tests.tracing.real.replays import effects

pytestmark = [pytest.mark.oracle, pytest.mark.usefixtures("torch")]


WATCHED = """
    import gc, sys, weakref, layout
    def facts(t):
        s = layout.inspect(t)
        return (sys.getrefcount(t), weakref.getweakrefcount(t), s.use_count, s.weak_use_count,
                s.storage.use_count, s.storage.resizable, s.version)
    def local():
        t = torch.ones(3)
        gone = weakref.ref(t)
        v = t[1:].view(2).add_(1)
        print(facts(t), facts(v), sorted(locals()) == ["gone", "t", "v"])
    def dropped():
        t = torch.ones(3)
        gone = weakref.ref(t)
        del t
        return gone() is None
    local(); print(dropped())
    x = torch.ones(4, requires_grad=True)
    x.sum().backward()
    print(facts(x), layout.inspect(x.grad).use_count)
    a = torch.ones(2); b = torch._lazy_clone(a)
    print(torch._C._is_cow_tensor(a), torch._C._is_cow_tensor(b), facts(b))
    torch.utils.swap_tensors(a, b)
    class Loud(torch.Tensor):
        @classmethod
        def __torch_function__(cls, f, types, args=(), kwargs=None):
            print("called", f.__name__)
            return super().__torch_function__(f, types, args, kwargs)
    loud = torch.ones(2).as_subclass(Loud).view(2).mul_(2)
    print(gc.isenabled(), gc.get_threshold(), gc.callbacks, sys.getrecursionlimit())
    print(torch.manual_seed(1).initial_seed(), end=" ")
    r = torch.rand(1)
    print(r, torch.rand(1), end="\\n\\n")
"""


def test_watching_changes_nothing(save):
    path = save(WATCHED)
    plain, replay = subprocess.check_output([sys.executable, path], text=True), layout.replay(path)
    assert replay.error == ""
    assert "".join(f"{step.text}\n" for step in replay.steps if step.op == "print") == plain
    assert "True True" in plain


TRAINING = """
    torch.manual_seed(0)
    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = torch.nn.Parameter(torch.empty(40))
            torch.nn.init.ones_(self.scale)
            self.inner, self.outer = torch.nn.Linear(30, 40), torch.nn.Linear(40, 2)
        def forward(self, x):
            h = self.inner(x).relu()
            h = h * self.scale
            return self.outer(h)
    model, spare = Net(), torch.zeros(1, 2, 1, 2, 1, 2)
    image = torch.empty(2, 3, 4, 5).to(memory_format=torch.channels_last)
    spare.resize_(300)
    while True:
        x = torch.randn(8, 30)
        loss = model(x).square().mean()
        loss.backward()
        with torch.no_grad():
            for p in model.parameters():
                p -= 0.1 * p.grad
        model.zero_grad()
"""


def test_a_training_loop_is_cut_and_is_the_same_in_another_process(save, cli):
    argv = ["trace", str(save(TRAINING)), "--json", "--max-steps", "90", "--stop"]
    status, output, _ = cli(*argv)
    report = json.loads(output)
    assert (status, report["cut"], len(report["steps"])) == (0, True, 90)
    assert json.loads(subprocess.check_output([sys.executable, "-m", "layout", *argv])) == report


def test_the_terminal_leads_with_the_account_and_opens_on_request(save, cli):
    path = save("x = torch.zeros(2, 2)\nx[0, 1] = 5\ny = x.t()")
    brief, detail = cli("trace", path)[1], cli("trace", path, "--detail")[1]
    assert "line 3: x[0, 1] = 5" in brief
    assert "    0  [5]\n" in brief
    assert ("inlineStorage_" in brief, "inlineStorage_[5] (stride[0]) = 1" in detail) == (
        False,
        True,
    )
    assert "real tensors are the installed" in cli("trace", path, "--torch", "1.13")[2]


def test_a_torch_that_cannot_be_read_is_not_the_scripts_error(play, monkeypatch):
    def refuse():
        raise layout.UnsupportedRelease("not this one")

    monkeypatch.setattr("layout.sources.this_torch.source", refuse)
    replay = play("x = torch.ones(1)")
    assert (replay.error, replay.notes) == ("", ("recording ended: not this one",))


def test_a_compiled_function_keeps_its_one_graph(play):
    replay = play("""
        @torch.compile(backend="eager", fullgraph=True)
        def f(x):
            y = x.t().add_(1)
            return y.contiguous().view(-1)
        x = torch.zeros(2, 2)
        y = f(x)
    """)
    assert (replay.error, effects(replay)) == ("", ["x new", "y new, x changed"])

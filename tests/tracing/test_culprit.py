"""Which write made a backward pass fail. The right line is the one that a test planted."""

import random
import sys

import pytest

import layout
from layout.tracing.recording import Options
from layout.tracing.script.in_process import recorded
from tests.tracing.runs import project

pytestmark = [pytest.mark.oracle, pytest.mark.usefixtures("torch")]

START = "import torch\nfrom torch import nn\nx = torch.rand(3, 3, requires_grad=True)\n"


def failure(folder, files):
    """The step that raised, and the line that is marked `# culprit`."""
    project(folder, files)
    replay = recorded(folder / "main.py", "main.py", Options(layout.release()))
    assert "modified by an inplace operation" in replay.error
    (step,) = (step for step in replay.steps if step.account.startswith("raises"))
    marked = (
        (str(path), number)
        for path in folder.glob("*.py")
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if line.endswith("# culprit")
    )
    return step, next(marked, None)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (
            "net = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 1))\n"
            "optimizer = torch.optim.SGD(net.parameters(), 0.1)\nscore = net(x.detach()).sum()\n"
            "score.backward(retain_graph=True)\noptimizer.step()  # culprit\n"
            "(1 - score).backward()",
            "On line 8, add_ then changed net[1].weight in place.",
        ),
        (
            "net = nn.Sequential(nn.Linear(3, 3), nn.Sigmoid(), nn.ReLU(inplace=True))\n"
            "mask = torch.ones(3, 3)\nmask.mul_(2)\ny = net(x)  # culprit\n"
            "(y * mask).sum().backward()",
            "relu_ in 2 (ReLU) then changed y in place.",
        ),
        (
            "h = x.exp()\nrow = h[0]\nrow.zero_()  # culprit\nh.sum().backward()",
            "On line 4, exp saved h at version 0.\n"
            "On line 6, zero_ then changed h in place, through row.",
        ),
        ("h = x.exp()\nh.detach().mul_(2)  # culprit\nh.sum().backward()", "mul_ then changed h"),
        (
            "net = nn.Linear(3, 3)\nloss = net(x).sum()\n"
            "net.load_state_dict(net.state_dict())  # culprit\nloss.backward()",
            "copy_ then changed net.weight in place.",
        ),
        (
            "a = x.exp()\na.add_(1)  # culprit\nb = x * 2\nb.add_(1)\n(a + b).sum().backward()",
            "exp saved a at version 0",
        ),
        (
            "h = x * 1\nh.add_(1)\ny = h.sin()\nh.add_(1)  # culprit\nh.add_(1)\n"
            "torch.autograd.grad(y.sum(), x)",
            "sin saved h at version 1",
        ),
        (
            "class Square(torch.autograd.Function):\n"
            "    forward = staticmethod(lambda ctx, t: (ctx.save_for_backward(t), t * t)[1])\n"
            "    backward = staticmethod(lambda ctx, g: 2 * g * ctx.saved_tensors[0])\n"
            "h = x * 1\ny = Square.apply(h)\nh[0] = 1  # culprit\ny.sum().backward()",
            "On line 8, Square saved h at version 0.",
        ),
    ],
)
def test_the_write_is_named(tmp_path, body, words):
    step, marked = failure(tmp_path, {"main.py": START + body})
    assert (step.culprit, words in step.why) == (marked, True), step.why
    assert step.to_dict()["culprit"] == {"file": marked[0], "line": marked[1]}


def test_the_write_may_be_in_an_imported_file(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    pyramid = """
        def merged(layers, x):
            levels = [layer(x).relu() for layer in layers]
            levels[0] += levels[1]  # culprit
            return sum(levels)
    """
    main = "from pyramid import merged\nmerged([nn.Linear(3, 3)] * 2, x).sum().backward()"
    try:
        step, marked = failure(tmp_path, {"main.py": START + main, "pyramid.py": pyramid})
    finally:
        del sys.modules["pyramid"]
    assert step.culprit == marked
    assert step.why.splitlines() == [
        "On line 2 of pyramid.py, relu saved a tensor at version 0.",
        "On line 3 of pyramid.py, add_ then changed it in place, through levels[0].",
    ]


def test_a_write_that_was_not_seen_gets_no_line(tmp_path):
    body = (
        "import threading\nh = x.exp()\nother = x * 2\nother.add_(1)\n"
        "worker = threading.Thread(target=h.add_, args=[1]); worker.start(); worker.join()\n"
        "(h + other).sum().backward()"
    )
    step, _ = failure(tmp_path, {"main.py": START + body})
    assert (step.culprit, step.why.splitlines()[1]) == (
        None,
        "The write that changed it was not seen.",
    )


MAKERS = ["{a}.exp()", "{a}.tanh()", "{a}.sin()", "{a} * {b}", "{a} @ {b}", "{a} + {b}", "{a} * 2"]
WRITES = ["{}.add_(1)", "{}[0] = 2", "{}.t().mul_(2)", "{}.detach().zero_()", "{} += 1"]


def fails(lines):
    """Torch decides which writes are innocent."""
    try:
        exec("\n".join(lines), {})
    except RuntimeError as error:
        return "modified by an inplace operation" in str(error)
    return False


@pytest.mark.parametrize("seed", range(15))
def test_one_planted_write_is_found_among_innocent_ones(tmp_path, seed):
    chance, names = random.Random(seed), [f"t{i}" for i in range(8)]
    lines = [START, "t0 = x * 1"]
    for i in range(1, len(names)):
        a, b = chance.choices(names[:i], k=2)
        lines.append(f"t{i} = {chance.choice(MAKERS).format(a=a, b=b)}")
    lines.append(f"({' + '.join(names)}).sum().backward()")

    def with_a_write(mark):
        at = chance.randrange(2, len(lines))
        made = [name for name in names if any(e.startswith(f"{name} =") for e in lines[:at])]
        return [*lines[:at], chance.choice(WRITES).format(chance.choice(made)) + mark, *lines[at:]]

    for _ in range(25):
        lines = lines if fails(more := with_a_write("")) else more
    planted = next(filter(fails, (with_a_write("  # culprit") for _ in range(500))))
    step, marked = failure(tmp_path, {"main.py": "\n".join(planted)})
    assert (step.culprit, len(lines) > 12) == (marked, True)

"""How `trace` explains torch's errors."""

import pytest

from tests.tracing.real.replays import effects

pytestmark = [pytest.mark.oracle, pytest.mark.usefixtures("torch")]


@pytest.mark.parametrize(
    ("statement", "text"),
    [
        ("y.view(-1)", "y: dimensions 0 and 1 cannot merge: stride 1 would have to be 2 × 3"),  # noqa: RUF001
        ("z = x.t().view((6,))", "x.t(): dimensions 0 and 1 cannot merge"),
        ("y.view_as(x)", "y: dimensions 0 and 1 cannot merge"),
        ("x.view(4, -1)", "cannot hold 6 elements"),
        ("x[0].expand(2, 3).add_(1)", "overlap: "),
        ("w[1:] += w[:-1]", "shares elements: "),
        ("w[1:] = w[:-1]", "shares elements: w[1:][0] and w[:-1][1] are the same memory"),
        ("x.t().view(-1)", "over 24 bytes, a view of x\n"),
        ("w.requires_grad_(); w += 1", "w is a leaf that requires grad, so autograd lets it"),
        ("w.requires_grad_()[1:].add_(1)", "[1:] is a view of w, a leaf that requires grad"),
        ("i = torch.inference_mode()(torch.ones)(2); i += 1", "i was made under inference_mode"),
        ("h = w.requires_grad_().exp(); h += 1; h.sum().backward()", "exp saved h at version 0."),
    ],
)
@pytest.mark.parametrize("form", ["{}", "try:\n    {}\nexcept RuntimeError: pass"])
def test_an_error_about_layout_is_explained_once(play, form, statement, text):
    start = "x = torch.zeros(2, 3); y = x.t(); w = torch.ones(3)\n"
    replay = play(start + form.format(statement))
    (step,) = (step for step in replay.steps if step.account.startswith("raises RuntimeError"))
    assert text in step.why
    assert "unusual" not in step.why
    assert (replay.raised_at and replay.raised_at.line) == (3 if form == "{}" else None)


def test_another_error_is_only_a_traceback(play):
    replay = play("x = torch.zeros(2, 3)\nx @ x")
    assert (effects(replay), replay.raised_at.line) == (["x new"], 3)
    assert "cannot be multiplied" in replay.error

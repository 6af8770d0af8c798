"""What `trace` says of each statement on real torch."""

import json
import re

import pytest

from tests.tracing.real.replays import accounts, effects

pytestmark = [pytest.mark.oracle, pytest.mark.usefixtures("torch")]


def test_each_statement_says_what_it_did_and_shows_the_bytes(play):
    replay = play("""
        x = torch.arange(6.0).view(2, 3)
        y = x.t()
        z = y.contiguous()
        x[0, 0] = 9
        w = z.contiguous()
        del z, w
    """)
    assert effects(replay) == [
        *("x new", "y view", "z new", "x changed, y changed", "w same", "z freed, w freed")
    ]
    assert accounts(replay)[1:5] == [
        "y is a view of x: sizes (3, 2), strides (1, 3). Nothing was copied.",
        "z is a copy of y, made by contiguous: dimension 1 has stride 3, but row-major order needs "
        "1, since line 3 transposed it. It has a new storage of 24 bytes.",
        "x changed in place, and y sees it. Their version is now 1.",
        "w is another name for z. Nothing was copied.",
    ]
    x, y, z = (json.loads(json.dumps(step.to_dict()))["tensors"][0] for step in replay.steps[:3])
    assert (y["sizes"], y["strides"], y["storage_offset"]) == ([3, 2], [1, 3], 0)
    assert x["storage"] == y["storage"] != z["storage"]
    assert replay.blocks_at(2)[y["storage"]].kind == "StorageImpl"
    data, version = replay.steps[3].changes
    assert data.after_bytes[:4].hex() == "00001041"  # 9.0
    assert (version.field, version.before, version.after) == ("version_", "0", "1")
    assert [t.values.tolist() for t in replay.tensors_at(6).values()] == [
        [9, 1, 2, 3, 4, 5],
        [9, 3, 1, 4, 2, 5],
    ]


@pytest.mark.parametrize(
    ("body", "account"),
    [
        ("a, b = x.chunk(2); a.fill_(7)", "x sees it. b shares its storage, but no element that"),
        ("x.data[0] = 5", "x changed in place. Its version stays 0, so autograd cannot tell."),
        ("d = x.data; d[0] = 5", "d's version is now 1, but x's stays 0"),
        ("x[0] = 0", "x was written in place, with the values that it had."),
        ("x.unsqueeze_(0)", "x changed in place: sizes (1, 4), strides (4, 1). No element moved."),
        ("x = x.contiguous()", "x is still the same tensor. Nothing was copied."),
        ("x = x + 1", "The old x is freed, and so is its storage of 16 bytes."),
        ("v = x[1:]; del x", "x lives on without a name, as the base of v."),
        ("v = x[1:]; del x; del v", "v and x are freed, and so is their storage of 16 bytes."),
        ("d = x.detach(); del x", "x is freed, but its storage lives on: d uses it."),
        ("a = x.numpy(); del x; a[0] = 1; a = None", "The storage that x had is freed."),
        ("s = x.untyped_storage(); del x; s.fill_(1); del s", "The storage that x had is freed."),
        ("a = x.numpy(); t = torch.from_numpy(a)", "t has a new storage over the data of x."),
        ("t = torch.frombuffer(bytearray(4), dtype=x.dtype)", "It borrows that memory"),
        ("y = torch._lazy_clone(x); y[0] = 1", "it first got its own copy of the 16 bytes."),
        ("x.resize_(8)", "x's data moved to a new block of 32 bytes"),
        ("y = torch.ones(1); y.set_(x)", "y now uses the storage of x"),
        ("i = x.view(torch.int32)", "i is a view of x: int32"),
        ("x.requires_grad_()", "x now requires grad."),
        ("y = x.requires_grad_() * 2", "Its grad_fn is MulBackward0."),
        ("x.requires_grad_().sum().backward()", "x.grad has a new storage of 16 bytes"),
        (
            "a = x[1:]; b = a[1:]",
            "b is a view of a: sizes (2,), strides (1,), offset 2. Its base is x",
        ),
        ("s = x.to_sparse()", "s is a new sparse tensor: sizes (4,)."),
        ("s = x.to_sparse(); v = s.values()", "v is a view of s: sizes (3,), strides (1,)."),
        ("y = x._lazy_clone()", "y has a new storage that shares the data of x, copy-on-write."),
        ("y = (x + 1)._lazy_clone()", "y has a new copy-on-write storage of 16 bytes."),
        ("c = torch.tensor([1j]).conj()", "c has a new storage of 8 bytes. Its conjugate bit"),
        ("v = x[1:]; x.add_(0)", "with the values that it had. Its version is now 1."),
        ("x = x[1:]; x = x + 1", "The old x and an earlier x are freed"),
        (
            "o = torch.optim.Adam([x]); x.grad = x + 1; o.step(); m = o.state[x]['exp_avg']",
            "m is another name for o.state[<key 0>]['exp_avg'].",
        ),
        ("m = x.to('meta')", "m is a new meta tensor: sizes (4,), strides (1,)."),
        ("f = torch._subclasses.FakeTensorMode().from_tensor(x)", "f is a new fake tensor"),
        ("b = torch.zeros(999, 999); c = b[:, 5]; b[-1, -1] = 1", "c shares its storage, but no"),
    ],
)
def test_accounts(play, body, account):
    replay = play(f"x = torch.arange(4.0)\n{body}")
    assert replay.error == ""
    assert account in accounts(replay)[-1]


HIDING = "class Cfg: pass\nclass Slotted: __slots__ = ('t',)\ndef flat(t): return t.view(-1)\n"


@pytest.mark.parametrize(
    ("body", "true", "false"),
    [
        ("b = x + 1\nc = x.copy_(b)", "copy_ copied b", "Nothing was copied"),
        ("h = flat(x.t().contiguous())", "h is a copy of x, made by contiguous", "Nothing was"),
        ("h = x[:, ::2].clone()", "h is a copy of elements of x", "copy of x"),
        ("x.t().reshape(-1)[0] = 9", "went to that copy, which was then thrown", "No named"),
        ("w = torch.nn.Linear(600, 600).weight\nw.data[300:] -= 1", "w was written", "No named"),
        ("m = torch.nn.Linear(2, 2)\nm.load_state_dict(m.state_dict())", "copy_|written", "No nam"),
        ("big = torch.zeros(600, 600)\nd = big.data\nbig[300] = 3", "and d sees it", "may"),
        ("Cfg.w = x\ndel x\nCfg.w.data.mul_(2)", "Cfg.w changed in place", "freed"),
        ("held = {x}\ndel x\nnext(iter(held)).t_()", "that was x changed in place", "freed"),
        ("m = torch.nn.Linear(2, 2).double()", "m.weight is a copy", "freed"),
        ("held = {torch.ones(2)}\nold = held.pop()", "older than this statement", "new"),
        ("r = torch.arange(6.0).resize_(2, 3)", "made by arange", "allocated"),
        ("import torch as th\ne = th.empty(64)", "allocated by empty", "written"),
        (
            "q, k, v = x.split(1, 1)\nq, k, v = [t.t() for t in (q, k, v)]",
            "views of the old q, the old k and the old v",
            "storages",
        ),
        (
            "x.grad = x + 1\ntorch.optim.Adam([x], fused=True).step()",
            "^x changed in place",
            "x.grad",
        ),
        ("s = Slotted()\ns.t = x.t()", "s.t is a view of x", "older"),
        ("xs = [0] * 600\nxs.append(x.t())", r"xs\[600\] is a view of x", "older"),
    ],
)
def test_what_bytes_alone_cannot_tell(play, body, true, false):
    replay = play(f"{HIDING}x = torch.arange(6.0).view(2, 3)\n{body}")
    assert re.search(true, accounts(replay)[-1])
    assert false not in accounts(replay)[-1]


def test_a_view_is_told_of_on_the_line_that_changes_its_base(play):
    replay = play("u = torch.ones(3)\nv = u[1:]\nu.requires_grad_()\nw = torch.ones(1)")
    assert effects(replay)[2:] == ["u changed, v changed", "w new"]


def test_a_variable_that_is_too_large_to_search_is_noted(play):
    replay = play("xs = [[i] for i in range(900)] + [[torch.ones(2)]]")
    assert replay.notes == ("xs is too large to look through, and may hold other tensors",)


@pytest.mark.parametrize(
    "body",
    [
        "h = (torch.ones(2, requires_grad=True) * 3).sin()\nt = h.grad_fn._saved_self",
        "h = (torch.ones(2, requires_grad=True) * 3).sin()\nt = h.grad_fn._saved_self[1:]",
        "held = {torch.ones(2)}\nt = next(iter(held))",
        "held = {torch.eye(2).to_sparse()}\nt = next(iter(held))",
        "s = torch.eye(2).to_sparse()\nt = s.indices()",
        "s = torch.UntypedStorage(8)\nt = torch.empty(0).set_(s)",
    ],
)
def test_a_tensor_that_was_out_of_sight_is_not_called_new(play, body):
    replay = play(body)
    step = replay.steps[effects(replay).index("t found")]
    assert "older than this statement" in step.account
    assert "new" not in step.account


@pytest.mark.parametrize(
    "body",
    [
        "t = torch.arange(6.0).view(2, 3)",
        "t = u = torch.ones(4, requires_grad=True).view(2, 2)",
        "t = torch.ones(2, requires_grad=True).exp()",
        "t = [torch.ones(2)] * 2",
        "t = torch.ones(4).chunk(2)",
        "t = torch.view_as_real(torch.tensor([1j]))",
        "import copy; t = copy.deepcopy(torch.nn.Linear(2, 2))",
        "t = torch.nn.LSTM(2, 2)",
    ],
)
def test_the_owners_that_a_statement_makes_leave_no_doubt(play, body):
    assert {t.effect for step in play(body).steps for t in step.tensors} == {"new"}


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_a_nested_tensor_has_no_sizes(play):
    replay = play("n = torch.nested.nested_tensor([torch.ones(2), torch.ones(3)])")
    assert accounts(replay) == ["n is a new nested tensor."]
    assert replay.steps[0].to_dict()["tensors"][0]["sizes"] is None


def test_tensors_are_followed_into_functions_containers_and_modules(play):
    replay = play("""
        def double(t):
            t *= 2
            spare = t + 1
        held = {"a": [torch.ones(2)]}
        double(held["a"][0])
        model = torch.nn.Sequential(torch.nn.Linear(2, 1, bias=False))
        for row in [model[0].weight]:
            row.sum().backward()
    """)
    assert effects(replay) == [
        *("held['a'][0] new", "t same", "held['a'][0] changed, t changed", "spare new"),
        *("spare freed", "model[0].weight new", "row same"),
        "model[0].weight.grad new, row.grad new",
    ]
    assert [step.line for step in replay.steps] == [5, 6, 3, 4, 6, 7, 8, 9]


def test_a_new_tensor_at_a_freed_address_is_new(play):
    replay = play("""
        def f(x):
            spare = x * 2
            return x
        x = torch.ones(3)
        for i in range(3, 40):
            y = f(x) * i
        model = torch.nn.Sequential(*(torch.nn.Linear(2, 2) for _ in range(8))).double()
        model.float()
    """)
    assert {t.effect for s in replay.steps for t in s.tensors if t.name == "y"} == {"new", "freed"}
    before, after = ({t.storage for t in step.tensors} for step in replay.steps[-2:])
    assert (len(after), before & after) == (16, set())


def test_each_call_of_a_function_has_variables_of_its_own(play):
    replay = play("def f(t): return 1\nn = sum(f(torch.rand(3)) for _ in range(20))")
    assert effects(replay) == ["t new", *["t freed, t new"] * 19, "t freed"]


def test_every_step_agrees_with_torch_on_random_statements(play):
    replay = play("""
        import json, random
        random.seed(0); torch.manual_seed(0)
        ops = ["rand(2, 3)", "{}.t()", "{}[:1]", "{}.contiguous()", "{}.detach()", "{}.add_(1)",
               "{} * 2", "{}.clone().t()", "{}.t_()", "{}"]
        ts = [torch.rand(2, 3) for _ in range(4)]
        for _ in range(150):
            i, code = random.randrange(4), random.choice(ops).format(f"ts[{random.randrange(4)}]")
            ts[i] = eval(code, {"rand": torch.rand, "ts": ts})
            print(json.dumps([(t.shape, t.stride(), t.storage_offset(), t._version,
                               t.flatten().tolist(), t.data_ptr() - 4 * t.storage_offset())
                              for t in ts]))
    """)
    printed = [(i, json.loads(s.text)) for i, s in enumerate(replay.steps) if s.op == "print"]
    assert len(printed) == 150
    for count, real in printed:
        ours = sorted(replay.tensors_at(count).values(), key=lambda tensor: tensor.name)
        assert [each[:5] for each in real] == [
            [[*t.sizes], [*t.strides], t.storage_offset, t.version, t.values.tolist()] for t in ours
        ]
        shares = [[a.storage == b.storage for a in ours] for b in ours]
        assert shares == [[a[5] == b[5] for a in real] for b in real]


def test_a_large_tensor_shows_a_corner_and_says_so(play):
    replay = play("x = torch.arange(1e6).view(1000, 1000)\ne = torch.empty(2)")
    (x,), (empty,) = (step.tensors for step in replay.steps)
    assert (x.values.shape, x.values.tolist()[8], empty.values.tolist()) == (
        (6, 8),
        1000,
        [None] * 2,
    )
    assert "(a corner: 32 of 1,000,000 elements)" in str(replay)


def test_a_simulated_view_is_told_alike_with_torch_imported(play):
    replay = play("import layout\nt = layout.Simulator().empty(2, 3)\nu = t.t()\nv = t.detach()")
    assert accounts(replay)[-1].startswith("v is a view of t:")

"""Random scripts, and a judge of their replays that asks only a plain run and weak references."""

import random
import re
import warnings
import weakref
from dataclasses import dataclass, field
from itertools import count

PREAMBLE = """import torch
class Cfg: pass
class Slotted: __slots__ = ("t",)
def flat(t): return t.view(-1)
def bump(t):
    u = t.reshape(-1)
    u += 1
    return u
def spare(t):
    s = t * 2
    return t
def stash(t): closed.append(lambda: t)
torch.manual_seed(0)
hidden, closed, xs, box = set(), [], [], Slotted()
a = torch.rand(2, 3)
b = torch.rand(2, 3)
c = torch.rand(2, 3)
d = torch.rand(2, 3)
"""
SOURCES = [*"abcd" * 3, "xs[0]", "xs[-1]", "Cfg.w", "box.t", "closed[-1]()", "next(iter(hidden))"]
MAKERS = [
    *("torch.rand(2, 3)", "torch.rand(2, 3)", "torch.empty(2, 3).fill_(2)", "torch.rand(520, 520)"),
    *("torch.tensor([[1.0, 2, 3], [4, 5, 6]])", "torch.rand(2, 3, requires_grad=True)"),
    *("{s}", "{s}.t()", "{s}[1:]", "{s}[..., ::2]", "{s}.detach()", "{s}.data", "{s}.view(-1)"),
    *("{s}.reshape(-1)", "{s}.contiguous()", "{s}.t().contiguous()", "{s}.clone()", "{s}.float()"),
    *("{s} * 2", "({s} + 1).t()", "{s}.exp()", "{s}.add_(1)", "{s}.copy_({t})", "{s}[[0]]"),
    *("flat({s})", "flat({s}.t().contiguous())", "bump({s})", "spare({s})", "spare({s}.data)"),
    *("hidden.pop()", "closed.pop()()", "xs.pop()", "torch.from_numpy({s}.numpy())"),
    *("torch.cat([{s}, {t}])", "{s}.softmax(0)", "{s}.clone().mul_(3)", "{s}[1:].clone()"),
]
STATEMENTS = [
    *["{v} = {made}"] * 14,
    *("{v}, {w} = {made}, {v}.t()", "{v}, {w} = {w}, {v}", "Cfg.w = {made}", "box.t = {made}"),
    *("xs.append({made})", "xs.clear()", "stash({made})", "closed.clear()", "hidden.clear()"),
    *("hidden.clear() or hidden.add({made})", "{v} = None", "del Cfg.w"),
    *("{s}.add_(1)", "{s}.mul_(1)", "{s}[-1] = 7", "{s}[..., -1] -= 1", "{s}.data[-1] += 1"),
    *("{s}.data.mul_(2)", "{s}.numpy()[-1] += 3", "{s}.copy_({t})", "{s}[[-1]] = 5"),
    *("{s}.t_()", "{s}.requires_grad_()", "{s}.t().reshape(-1)[0] = 9", "{s}.sum()", "bump({s})"),
    *("{v}.data = {made}", "({s} * 2).sum().backward()"),
    # Torch leaves a tensor larger than its storage if it fails to resize one that numpy has.
    "({t}.shape == {s}.shape or {t}.untyped_storage().resizable()) and torch.add({s}, 1, out={t})",
]


@dataclass
class Seen:
    """A named tensor after a statement."""

    tensor: int
    storage: int
    metadata: tuple
    version: int
    values: object


@dataclass
class Moment:
    line: int
    code: str
    named: dict = field(default_factory=dict)
    tensors: set = field(default_factory=set)
    storages: set = field(default_factory=set)
    """All that are alive, with or without a name."""
    operators: set = field(default_factory=set)


class PlainRun:
    """Writes a script by running it, one statement at a time."""

    def __init__(self, torch, seed, length):
        self.torch, self.numbers, self.tensors, self.storages = torch, count(1), {}, {}
        self.lines, self.variables, chance = PREAMBLE.splitlines(), {}, random.Random(seed)
        exec(PREAMBLE, self.variables)
        self.moments = [self.look("", set())]
        while len(self.moments) <= length:
            v, w = chance.sample("abcd", 2)
            names = {"s": chance.choice(SOURCES), "t": chance.choice(SOURCES), "v": v, "w": w}
            code = chance.choice(STATEMENTS).format(
                made=chance.choice(MAKERS).format(**names), **names
            )
            # A statement that fails may have done something first, so it stays in.
            self.lines += [f"try: {code}", "except Exception: pass"]
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                with torch.autograd.profiler_legacy.profile(record_shapes=True) as profile:
                    exec("\n".join(self.lines[-2:]), self.variables)
            # A Python number becomes a tensor of no dimensions, which is converted or copied.
            events = (
                e
                for e in profile.function_events
                if e.name == "aten::cat" or any(e.input_shapes[:1])
            )
            self.moments.append(self.look(code, {event.name for event in events}))
        self.source = "\n".join(self.lines)

    def look(self, code, operators):
        scope = self.variables
        named = {name: scope[name] for name in "abcd"}
        named |= {f"xs[{i}]": tensor for i, tensor in enumerate(scope["xs"])}
        named |= {"Cfg.w": getattr(scope["Cfg"], "w", 0), "box.t": getattr(scope["box"], "t", 0)}
        moment = Moment(len(self.lines) - 1, code, operators=operators)
        for tensor in (*scope["hidden"], *(each() for each in scope["closed"])):
            if tensor is not None:
                self.identify(tensor)
        for name, t in named.items():
            if isinstance(t, self.torch.Tensor):
                metadata = tuple(t.shape), t.stride(), t.storage_offset(), t.requires_grad
                values = t.detach().clone().nan_to_num()
                moment.named[name] = Seen(*self.identify(t), metadata, t._version, values)
        moment.tensors = {number for ref, number in self.tensors.values() if ref() is not None}
        moment.storages = {number for ref, number in self.storages.values() if not ref.expired()}
        return moment

    def identify(self, tensor):
        from torch.multiprocessing.reductions import StorageWeakRef

        if id(tensor) not in self.tensors or self.tensors[id(tensor)][0]() is not tensor:
            self.tensors[id(tensor)] = weakref.ref(tensor), next(self.numbers)
        ref = StorageWeakRef(tensor.untyped_storage())  # It keeps the address from being reused.
        storage = self.storages.setdefault(ref.cdata, (ref, next(self.numbers)))
        return self.tensors[id(tensor)][1], storage[1]


def faults(run, replay):
    """All that the replay says falsely, or leaves out."""
    blocks, storages, start = {}, {}, 0
    for before, after in zip(run.moments, run.moments[1:], strict=False):
        places = [i for i, step in enumerate(replay.steps) if step.line > run.moments[0].line + 1]
        stop = max((i + 1 for i in places if replay.steps[i].line <= after.line + 1), default=0)
        start = start or min(places)
        stop = max(stop, start)
        steps, ours = replay.steps[start:stop], replay.tensors_at(stop)
        earlier = {key.path: t for key, t in replay.tensors_at(start).items() if not key.depth}
        ours, start = {key.path: t for key, t in ours.items() if not key.depth}, stop
        for name, seen in before.named.items():
            blocks.setdefault(earlier[name].block, seen.tensor)
        found = (
            *_wrong_states(after, ours, blocks, storages),
            *_wrong_effects(before, after, steps, blocks),
            *_wrong_sentences(before, after, [s for s in steps if s.line >= after.line]),
        )
        said = " | ".join(step.account for step in steps)
        yield from (f"line {after.line}: {after.code}: {fault} ({said})" for fault in found)
        if found:
            return


def _wrong_states(after, ours, blocks, storages):
    for name, seen in after.named.items():
        if not (t := ours.get(name)):
            yield f"{name} is missing"
            continue
        state = (t.sizes, t.strides, t.storage_offset, t.requires_grad), t.version
        if state != (seen.metadata, seen.version):
            yield f"{name} is {state}"
        for known, number, real in (
            (blocks, t.block, seen.tensor),
            (storages, t.storage, seen.storage),
        ):
            if known.setdefault(number, real) != real or [*known.values()].count(real) > 1:
                yield f"#{number} of {name} is taken for another"
        if not seen.values.numel():
            continue
        corner = seen.values[tuple(map(slice, t.values.shape))]
        if not corner.equal(corner.new_tensor(t.values.tolist()).nan_to_num().view(corner.shape)):
            yield f"{name} shows other values"


def _wrong_effects(before, after, steps, blocks):
    told = {(t.block, t.effect) for step in steps for t in step.tensors}
    tensors = {(blocks.get(block), effect) for block, effect in told}
    yield from (
        f"#{b} is alive" for b, e in told if e == "freed" and blocks.get(b) in after.tensors
    )
    for name, old in before.named.items():
        new = after.named.get(name)
        if old.tensor not in after.tensors and (old.tensor, "freed") not in tensors:
            yield f"the old {name} was freed"
        is_kept = new and new.tensor == old.tensor
        if is_kept and _differ(old, new) and (old.tensor, "changed") not in tensors:
            yield f"{name} changed"
    for t in (t for step in steps for t in step.tensors if not t.scope and t.name in after.named):
        seen = after.named[t.name]
        is_old = seen.storage in before.storages
        if blocks.get(t.block) == seen.tensor and not {
            "new": not is_old,
            "view": is_old,
            "same": is_old or seen.tensor in before.tensors,
            "found": is_old,
        }.get(t.effect, True):
            yield f"{t.name} is not {t.effect}"


NAME = r"(?<![\w'.] )((?:[Tt]he old )?(?:[abcd]|xs\[\d+\]|Cfg\.w|box\.t))(?![\w\[]|\.\w)"


def _wrong_sentences(before, after, steps):
    def named(words):
        old = words.lower().startswith("the old ")
        name = words.split()[-1]
        return before.named.get(name) if old else after.named.get(name) or before.named.get(name)

    said = steps[-1].account if steps and not steps[-1].account.startswith("raises") else ""
    kept = {n: (o, after.named[n]) for n, o in before.named.items() if n in after.named}
    kept = {name: pair for name, pair in kept.items() if pair[0].tensor == pair[1].tensor}
    copies = {"aten::clone", "aten::cat", "aten::index", "aten::_to_copy"} & after.operators
    has_new_values = any(not old.values.equal(new.values) for old, new in kept.values())
    if "Nothing was copied" in said and (copies or (".copy_(" in after.code and has_new_values)):
        yield "it copied"
    if len(steps) == 1 and "No named tensor changed" in said and _wrote(kept):
        yield "a tensor changed"
    other = NAME.removeprefix(r"(?<![\w'.] )")
    for view, owner in re.findall(rf"{NAME} is a view of {other}", said):
        if named(view).storage not in (named(owner).storage, _storage_of(before, owner)):
            yield f"{view} does not share with {owner}"
    for one, another in re.findall(rf"{NAME} is another name for {other}", said):
        if named(one).tensor != named(another).tensor:
            yield f"{one} is not {another}"
    for copy, source in re.findall(
        rf"{NAME} is a copy of {other}, made by (?:clone|cont|resh)", said
    ):
        if (
            not named(copy)
            .values.flatten()
            .sort()[0]
            .equal(named(source).values.flatten().sort()[0])
        ):
            yield f"{copy} lacks the values of {source}"
    for name, (old, new) in kept.items():
        start = rf"(?:^|\. ){re.escape(name)} "
        if re.search(rf"{start}changed in place", said) and not _differ(old, new):
            yield f"{name} did not change"
        unchanged = rf"{start}(was written in place, with|shares its storage, but no)"
        if len(steps) == 1 and re.search(unchanged, said) and not old.values.equal(new.values):
            yield f"{name} did change"


def _storage_of(moment, words):
    seen = moment.named.get(words.split()[-1])
    return seen and seen.storage


def _differ(old, new):
    return (old.metadata, old.storage) != (new.metadata, new.storage) or not old.values.equal(
        new.values
    )


def _wrote(kept):
    return any(_differ(old, new) for old, new in kept.values())

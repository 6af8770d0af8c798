"""What each view of a symbolic tensor assumes, and why torch.compile then compiles again."""

import sympy

import layout

sim = layout.Simulator()
told = []


def assumed():
    """The guards that are new since this was last asked."""
    new = sim.guards[len(told) :]
    told.extend(new)
    return " and ".join(new) or "nothing new"


def broken_by(rows):
    """The guards that do not hold for another value of n."""
    return " and ".join(g for g in sim.guards if not sympy.sympify(g).subs("n", rows)) or "none"


n = sim.symbol("n", hint=8)  # one step
x = sim.empty(n, 6)  # one step
print(
    "torch.compile runs a function once, on tensors that have no data, and writes down what "
    "happens. With dynamic=True the number of rows is a symbol, n, so that the result will do for "
    "other batches too. Its hint, 8, is its value in this one run. Where a branch depends on n, "
    f"the hint decides, and the condition is kept as a guard. Making x assumed {assumed()}."
)
if not sim.release.traits.lazy_symbolic_facts:
    print(
        f"torch {sim.release} works out a tensor's contiguity flags as soon as it is made, which "
        "takes branches too. So below you will see guards that the views themselves do not need."
    )

turned = x.t()  # one step
print(
    "t() swaps two sizes and two strides, whatever they are. Its sizes are "
    f"{layout.inspect(turned).sizes}, and it assumed {assumed()}."
)

rest = x[1:]  # one step
print(
    "Arithmetic needs no guard either, since it only builds a formula. x[1:] has sizes "
    f"{layout.inspect(rest).sizes}. A symbol with a positive hint is known to be 1 or more, so "
    f"there is a row to skip. It assumed {assumed()}."
)

packed = turned.contiguous()  # one step
print(
    "contiguous() has to choose whether to copy. With just one row in x, its transpose would be "
    f"contiguous already. Here it copied, and assumed {assumed()}. Ne is short for not equal. "
    "torch.compile takes every size for 2 or more from the start, and compiles 0 and 1 apart."
)
del turned  # one step
del rest  # one step
del packed  # one step

third = x[2]  # one step
print(f"An index must be inside its dimension, or else it is an error. x[2] assumed {assumed()}.")

first = x[:5]  # one step
print(
    "A slice that runs past the end is no error: it just stops there. So x[:5] has either 5 rows "
    f"or n. The hint picked the sizes {layout.inspect(first).sizes}, which assumed {assumed()}."
)
del third, first  # one step

pieces = x.split(4)  # one step
print(
    f"split(4) gives a Python tuple, whose length cannot be a formula. It made {len(pieces)} "
    f"pieces, and the last has sizes {layout.inspect(pieces[-1]).sizes}. That assumed {assumed()}. "
    "Eq is short for equal, and floor rounds down."
)

print(
    "What was written down is right only while every guard holds. So torch.compile checks them "
    "before each call. If one fails, it runs the function again with the new sizes as hints, and "
    "compiles a second version. TORCH_LOGS=recompiles shows which guard it was."
)

print("Question: a function with these views was compiled for 8 rows. Will it do for 6? For 12?")
print(
    f"Answer: with 6 rows, the guards that fail are: {broken_by(6)}. So the code is used again. "
    f"With 12 they are: {broken_by(12)}. There would be three pieces, so it is compiled anew."
)

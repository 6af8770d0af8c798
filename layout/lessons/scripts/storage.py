"""Sharing and freeing, and a cached flag that goes stale."""

import layout

sim = layout.Simulator()
t = sim.tensor([1, 2, 3, 4], "int32")  # one step
tail = t[2:]  # one step
shared = layout.inspect(t).storage
print(
    f"Two tensors share one StorageImpl, which owns {shared.nbytes} bytes of data. The count of "
    f"its owners is inside it, and stands at {shared.use_count}."
)
del t  # one step
print(
    f"The base is gone, and the count is {layout.inspect(tail).storage.use_count}. This view of "
    f"{tail.numel()} elements keeps all {shared.nbytes} bytes alive. When it goes too, the "
    "deleter frees the data, and then the StorageImpl is freed."
)
del tail

s = sim.storage(16)  # one step
struct = sim.release.struct("StorageImpl")
size, flag = struct["size_bytes_"], struct[sim.release.traits.heap_size_flag]
print(
    f"A storage's size, at offset {size.offset}, is a SymInt, so it may be a pointer. To keep "
    f"nbytes() quick, {flag.name} caches whether it is. That bool cost nothing: offset "
    f"{flag.offset} is in a word of bools, whose spare bytes were padding. But a cache has to be "
    "kept right, and set_nbytes(SymInt) does not touch it."
)
n = sim.symbol("n", hint=16)  # one step
s.set_nbytes(n)
print(
    f"The size is now a tagged pointer, and the flag still says that it is not. nbytes() trusts "
    f"the flag, and returns {s.nbytes():#x}. inspect says: {layout.inspect(s).problems[0]}."
)
s.set_nbytes(16)
print(f"The other overload takes a plain size, and clears the flag: nbytes() is {s.nbytes()}.")
del s  # one step

s = sim.storage(n)  # one step
print(f"The constructor does set the flag: here it is {bool(flag.read(bytes(s)))}.")
print("Question: after set_nbytes(SymInt(16)) on this one, what does nbytes() give?")
s.set_nbytes(sim.sym_int(16))  # one step
try:
    answer = s.nbytes()
except layout.CheckError as error:
    answer = f"it throws, as the flag is now stale the other way ({error})"
print(f"Answer: {answer}.")

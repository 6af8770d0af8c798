"""Sharing and freeing, and a cached flag that goes stale."""

import layout

sim = layout.Simulator()
t = sim.tensor([1, 2, 3, 4], "int32")  # one step
tail = t[2:].detach()  # one step
# about: storage_, StorageImpl.*refcount_
print(
    "Each tensor is a TensorImpl. Its storage_ is a pointer, the address of a StorageImpl, and "
    f"that points at the data. Here two tensors share {layout.inspect(tail).storage.nbytes} bytes. "
    "C++ has no garbage collector, so the StorageImpl counts its owners, in its strong count: "
    f"{layout.inspect(tail).storage.use_count}."
)

del t  # one step
# about: StorageImpl.*refcount_
print(
    f"t is gone, and the count is {layout.inspect(tail).storage.use_count}. The {tail.numel()} "
    f"elements of tail keep all {layout.inspect(tail).storage.nbytes} bytes alive. Without "
    "detach(), real torch would keep t as well, since autograd links a view to its base."
)

print(
    "Now the last owner goes. Each count that reaches 0 ends its object, which first lets go of "
    "whatever it owns. free gives a block's memory back."
)
del tail

s = sim.storage(16)  # one step
struct = sim.release.struct("StorageImpl")
size, flag = struct["size_bytes_"], struct[sim.release.traits.heap_size_flag]
print(
    f"Here is a storage on its own, of {s.nbytes()} bytes. Its size, {size.name}, is a SymInt: "
    f"either a number or a pointer to a symbol. To keep nbytes() quick, {flag.name} caches which "
    "it is. That flag cost no room, as it took a byte of padding."
)

n = sim.symbol("n", hint=16)  # one step
# about: size_bytes_is_*
print("But a cache has to be kept right, and set_nbytes forgets the flag when it gets a SymInt.")
s.set_nbytes(n)
print(
    f"Now {size.name} is a pointer, while {flag.name} still says that it is not: the flag is "
    f"stale. nbytes() trusts it, and returns the pointer's bits as a size, {s.nbytes():#x}."
)

s.set_nbytes(16)
# about: size_bytes_, size_bytes_is_*
print(f"Given a plain number, set_nbytes does clear the flag. nbytes() is {s.nbytes()} again.")
del s  # one step

s = sim.storage(n)  # one step
print(
    f"A storage that is made with a symbolic size starts out right: {flag.name} is "
    f"{bool(flag.read(bytes(s)))}."
)

print("Question: after set_nbytes(SymInt(16)) on this one, what does nbytes() give?")
s.set_nbytes(sim.sym_int(16))  # one step
try:
    print(f"Answer: {s.nbytes()}.")
except layout.CheckError:
    print(
        f"Answer: it throws an error. {size.name} is a plain {layout.inspect(s).nbytes}, but "
        f"{flag.name} is now stale the other way."
    )

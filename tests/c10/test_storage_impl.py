import pytest

from layout import CheckError, MemoryFault

INT64_MIN = -(2**63)


def test_data_is_real_and_aligned(sim):
    storages = [sim.storage(n) for n in (1, 3, 100)]
    assert [each.data() % 64 for each in storages] == [0, 0, 0]
    assert sim.heap.read(storages[2].data(), 100) == b"\xcd" * 100
    assert (sim.storage(0).data(), sim.storage(8, device="meta").data()) == (0, 0)
    assert sim.storage(8, device="cuda:1").device() == "cuda:1"


def test_the_flag_goes_stale_one_way(sim):
    storage = sim.storage(16)
    storage.set_nbytes(sim.sym_int(INT64_MIN))
    assert storage.nbytes() == storage.sym_nbytes().word
    assert storage.nbytes() >> 61 == 0b101


def test_the_flag_goes_stale_the_other_way(sim):
    storage = sim.storage(sim.sym_int(INT64_MIN))
    storage.set_nbytes(sim.sym_int(16))
    with pytest.raises(CheckError):
        storage.nbytes()
    storage.set_nbytes(16)
    assert storage.nbytes() == 16


def test_a_weak_reference_keeps_the_struct_but_not_the_data(sim):
    storage = sim.storage(16)
    weak = storage.weak()
    assert (weak.lock().use_count(), weak.weak_use_count()) == (2, 2)
    storage.destroy()
    assert (weak.expired(), weak.lock()) == (True, None)
    assert [block.kind for block in sim.heap.blocks] == ["StorageImpl"]
    weak.destroy()
    assert sim.heap.blocks == ()


@pytest.mark.parametrize("owns", [True, False])
def test_an_external_pointer_is_freed_only_if_it_is_owned(sim, owns):
    storage, external = sim.storage(16), sim.heap.malloc(24)
    storage.share_external_pointer(external, 24, owns=owns)
    assert (storage.data(), storage.nbytes(), storage.resizable()) == (external, 24, False)
    for refused in (lambda: storage.resize_(32), lambda: storage.set_resizable(True)):
        with pytest.raises(CheckError):
            refused()
    storage.destroy()
    assert len(sim.heap.blocks) == (not owns)
    sim.heap.free(0 if owns else external)


@pytest.mark.oracle
def test_resizing_agrees_with_torch(sim, torch):
    ours, real = sim.storage(4), torch.UntypedStorage([1, 2, 3, 4])
    sim.heap.write(ours.data(), bytes([1, 2, 3, 4]))
    for nbytes, kept in ((9, 4), (2, 2), (0, 0), (5, 0)):
        ours.resize_(nbytes)
        real.resize_(nbytes)
        assert (ours.nbytes(), ours.data() == 0) == (real.nbytes(), real.data_ptr() == 0)
        assert not kept or list(sim.heap.read(ours.data(), kept)) == real.tolist()[:kept]


def test_a_wild_deleter_is_not_called(sim):
    storage = sim.storage(16)
    data = storage.data()
    storage.raw.data_ptr_.ptr_.ctx_.deleter = sim.release.ffi.cast("void *", 0x1234)
    with pytest.raises(MemoryFault, match="not a deleter"):
        storage.reset()
    sim.heap.free(data)

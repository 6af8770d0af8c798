WORD = 8


def load(heap, address):
    return int.from_bytes(heap.read(address, WORD), "little")


def store(heap, address, pointer):
    heap.write(address, pointer.to_bytes(WORD, "little"))


def inline_to_heap(heap, union, old, new):
    block = heap.malloc(2 * new * WORD)
    heap.memset(block, 0, 2 * new * WORD)
    heap.memcpy(block, union, old * WORD)
    heap.memcpy(block + new * WORD, union + 5 * WORD, old * WORD)
    store(heap, union, block)


def grow_on_heap(heap, union, old, new):
    grown = heap.realloc(load(heap, union), 2 * new * WORD)
    heap.memmove(grown + new * WORD, grown + old * WORD, old * WORD)
    heap.memset(grown + old * WORD, 0, (new - old) * WORD)
    heap.memset(grown + (new + old) * WORD, 0, (new - old) * WORD)
    store(heap, union, grown)


def shrink_on_heap(heap, union, old, new):
    block = load(heap, union)
    heap.memmove(block + new * WORD, block + old * WORD, new * WORD)
    store(heap, union, heap.realloc(block, 2 * new * WORD))


def heap_to_inline(heap, union, old, new):
    block = load(heap, union)
    heap.memcpy(union, block, new * WORD)
    heap.memcpy(union + 5 * WORD, block + old * WORD, new * WORD)
    heap.free(block)

// A SmallVector of SymInts: five fit inside, more spill to the heap.
struct SymDimVector {
    SymInt *BeginX;        // the elements: InlineElts, or a heap block
    uint32_t Size;         // elements in use
    uint32_t Capacity;     // elements that fit before it must grow
    SymInt InlineElts[5];  // room for the first five
};

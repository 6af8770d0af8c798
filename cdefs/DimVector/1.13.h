// A SmallVector of integers: five fit inside, more spill to the heap.
struct DimVector {
    int64_t *BeginX;        // the elements: InlineElts, or a heap block
    uint32_t Size;          // elements in use
    uint32_t Capacity;      // elements that fit before it must grow
    int64_t InlineElts[5];  // room for the first five
};

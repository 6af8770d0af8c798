// Sizes and strides: inside the struct up to five dimensions, on the heap past that.
struct SizesAndStrides {
    uint64_t size_;                  // the rank, which also selects the union member
    union {
        int64_t *outOfLineStorage_;  // past rank 5: all sizes, then all strides
        int64_t inlineStorage_[10];  // up to rank 5: five size slots, five stride slots
    };
};

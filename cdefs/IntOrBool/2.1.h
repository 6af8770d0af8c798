// An int64_t or a bool, in c10's own variant.
struct IntOrBool {
    int64_t data_;    // the value
    uint32_t index_;  // 0 for an integer, 1 for a bool
};

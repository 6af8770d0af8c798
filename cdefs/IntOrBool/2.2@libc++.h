// An int64_t or a bool, in std::variant.
struct IntOrBool {
    int64_t __data;    // the value
    uint32_t __index;  // 0 for an integer, 1 for a bool
};

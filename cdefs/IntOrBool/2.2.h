// An int64_t or a bool, in std::variant.
struct IntOrBool {
    int64_t _M_u;      // the value
    uint8_t _M_index;  // 0 for an integer, 1 for a bool
};

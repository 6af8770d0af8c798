// An int64_t or a bool, in std::variant.
struct IntOrBool {
    int64_t _Head;  // the value
    int8_t _Which;  // 0 for an integer, 1 for a bool
};

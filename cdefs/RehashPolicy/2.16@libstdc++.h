// When libstdc++'s hash table grows.
struct RehashPolicy {
    float _M_max_load_factor;  // entries per bucket before it grows
    uint64_t _M_next_resize;   // the entry count at which it next grows
};

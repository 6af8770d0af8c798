// A DispatchKeySet or nothing, in std::optional: the flag comes last.
struct OptionalKeySet {
    uint64_t _M_payload;  // the key set; meaningless while absent
    bool _M_engaged;      // whether there is a key set
};

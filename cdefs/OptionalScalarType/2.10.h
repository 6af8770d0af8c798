// A dtype or nothing, in std::optional: the flag comes last.
struct OptionalScalarType {
    int8_t _M_payload;  // the dtype's number; meaningless while absent
    bool _M_engaged;    // whether there is a dtype
};

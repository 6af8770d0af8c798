// A ViewInfo or nothing, in std::optional: the flag comes last.
struct OptionalViewInfo {
    ViewInfo _M_payload;  // the ViewInfo; meaningless while absent
    bool _M_engaged;      // whether there is a base
};

// A string or nothing, in std::optional: the flag comes last.
struct OptionalString {
    std_string _M_payload;  // the string; meaningless while absent
    bool _M_engaged;        // whether there is a string
};

// A string or nothing, in c10's own optional: the flag comes first.
struct OptionalString {
    bool init_;           // whether there is a string
    std_string storage_;  // the string; meaningless while absent
};

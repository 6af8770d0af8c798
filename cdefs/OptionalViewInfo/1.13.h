// A ViewInfo or nothing, in c10's own optional: the flag comes first.
struct OptionalViewInfo {
    bool init_;         // whether there is a base
    ViewInfo storage_;  // the ViewInfo; meaningless while absent
};

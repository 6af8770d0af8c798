// A remembered item() result or nothing, in std::optional: the flag comes last.
struct OptionalItemMemo {
    FakeItemMemo _M_payload;  // the memo; meaningless while absent
    bool _M_engaged;          // whether there is a memo
};

// A Device or nothing, in c10's own optional: the flag comes first.
struct OptionalDevice {
    bool init_;       // whether there is a device
    Device storage_;  // the device; meaningless while absent
};

// A Device or nothing, in std::optional: the flag comes last.
struct OptionalDevice {
    Device _M_payload;  // the device; meaningless while absent
    bool _M_engaged;    // whether there is a device
};

// Where data lives.
struct Device {
    int8_t type_;   // the DeviceType
    int8_t index_;  // which device of that type; -1 for the current one
};

// An owning pointer to data on some device.
struct DataPtr {
    UniqueVoidPtr ptr_;  // the data and its deleter
    Device device_;      // where the data lives
};

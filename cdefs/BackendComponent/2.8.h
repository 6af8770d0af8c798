// Backends. Number n is bit n - 1 of a key set.
enum BackendComponent {
    InvalidBit = 0, CPUBit = 1, CUDABit = 2, HIPBit = 3, XLABit = 4, MPSBit = 5, IPUBit = 6,
    XPUBit = 7, HPUBit = 8, VEBit = 9, LazyBit = 10, MTIABit = 11, MAIABit = 12,
    PrivateUse1Bit = 13, PrivateUse2Bit = 14, PrivateUse3Bit = 15, MetaBit = 16,
    EndOfBackendKeys = 16,
};

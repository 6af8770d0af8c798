// The link from a C++ object to its Python object.
struct PyObjectSlot {
    void *pyobj_;  // the Python object, if one was made
};

// The link from a C++ object to its Python object.
struct PyObjectSlot {
    void *pyobj_interpreter_;  // the Python interpreter that owns the PyObject
    void *pyobj_;              // the Python object, if one was made
};

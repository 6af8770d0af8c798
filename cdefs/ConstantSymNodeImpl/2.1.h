// The node of an integer too negative to fit in a SymInt.
struct ConstantSymNodeImpl : intrusive_ptr_target {
    IntOrBool value_;  // the constant
};

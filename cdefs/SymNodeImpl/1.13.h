// The base of the nodes that symbolic values point to. In 1.13 its name is SymIntNodeImpl.
struct SymNodeImpl : intrusive_ptr_target {
};

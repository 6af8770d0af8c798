// One word that is an integer or a tagged pointer to a node.
struct SymInt {
    int64_t data_;  // an integer from -2^62 up, or a tagged node pointer
};

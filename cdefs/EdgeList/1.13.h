// A std::vector of edges.
struct EdgeList {
    Edge *begin;     // the first edge
    Edge *end;       // just past the last edge
    Edge *capacity;  // just past the room that the block has
};

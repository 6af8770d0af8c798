// An extension with no Python in it. Given a real tensor, it reports what its own headers see.
#include <c10/core/TensorImpl.h>

extern "C" void look(const c10::TensorImpl* tensor, int64_t* seen) {
  seen[0] = tensor->numel();
  seen[1] = tensor->storage_offset();
  seen[2] = tensor->dim();
}

// As any kernel does, this inlines functions that have assertions in them.
extern "C" bool is_strided(const c10::TensorImpl* tensor) {
  return tensor->layout() == c10::kStrided && tensor->is_contiguous();
}

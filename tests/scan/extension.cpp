// An extension with a stride bug, and subclasses of TensorImpl whose names are hard to read.
#include <ATen/core/Tensor.h>

#include <vector>

struct Mixin {
  virtual ~Mixin() = default;
};

namespace myext {
struct OpaqueImpl : c10::TensorImpl, Mixin {
  using c10::TensorImpl::TensorImpl;
};

struct [[gnu::abi_tag("v2")]] Tagged : c10::TensorImpl {
  using c10::TensorImpl::TensorImpl;
};

std::vector<at::Tensor> kept;

template <class Impl>
void keep_like(const at::Tensor& other) {
  kept.emplace_back(c10::make_intrusive<Impl>(c10::Storage(other.storage()), other.key_set(), other.dtype()));
}

void keep_subclasses(const at::Tensor& other) {
  struct Local : c10::TensorImpl {
    using c10::TensorImpl::TensorImpl;
  };
  keep_like<OpaqueImpl>(other);
  keep_like<Tagged>(other);
  keep_like<Local>(other);
}

// The bug: it steps from row to row by the row's length, where it should ask for stride(0).
[[gnu::noipa]] float sum_first_column(const at::Tensor& input, const c10::SymInt& rows) {
  const float* data = input.data_ptr<float>();
  const int64_t length = input.size(1);
  float sum = 0;
  for (int64_t row = 0; row < rows.expect_int(); ++row) sum += data[row * length];
  return sum / input.size(0);
}
}  // namespace myext

extern "C" float run(c10::TensorImpl* impl, c10::TensorImpl* other) {
  using Pointer = c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;
  myext::keep_subclasses(at::Tensor(Pointer::reclaim_copy(other)));
  static at::Tensor undefined [[gnu::used]];
  static c10::SymInt promoted [[gnu::used]] (INT64_MIN);
  at::Tensor input(Pointer::reclaim_copy(impl));
  return myext::sum_first_column(input, input.sym_size(0));
}

// A C++ program with an at::Tensor in a frame, and a subclass of TensorImpl of its own.
#include <ATen/core/Tensor.h>
#include <c10/core/CPUAllocator.h>

struct Mixin {
  virtual ~Mixin() = default;
};

struct OwnTensorImpl : c10::TensorImpl, Mixin {
  using c10::TensorImpl::TensorImpl;
};

template <class Impl>
at::Tensor make() {
  c10::Storage storage(c10::Storage::use_byte_size_t(), 24, c10::GetCPUAllocator(), true);
  for (int i = 0; i < 6; ++i) static_cast<float*>(storage.mutable_data())[i] = i * 1.5f;
  auto impl = c10::make_intrusive<Impl>(std::move(storage), c10::DispatchKeySet(c10::DispatchKey::CPU),
                                        caffe2::TypeMeta::Make<float>());
  impl->set_sizes_contiguous({2, 3});
  return at::Tensor(std::move(impl));
}

void my_kernel(const at::Tensor& input) {}

int main() {
  at::Tensor own = make<OwnTensorImpl>();
  my_kernel(make<c10::TensorImpl>());
}

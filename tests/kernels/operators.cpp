// Custom operators with one memory bug each. `mended` gives the same operator without it.

#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <torch/library.h>

#include <cstring>
#include <thread>

using at::Tensor;

namespace {

constexpr int64_t kLanes = 8;
typedef float Aligned __attribute__((vector_size(16)));

const float* in(const Tensor& x) { return x.const_data_ptr<float>(); }
float* to(const Tensor& x) { return x.mutable_data_ptr<float>(); }
Tensor like(const Tensor& x) { return at::empty(x.sizes(), x.options()); }

// One vector: it loads `loaded` floats, doubles them, and stores `stored`.
void twice(const float* from, float* into, int64_t loaded, int64_t stored) {
  float lanes[kLanes] = {};
  std::memcpy(lanes, from, loaded * sizeof(float));
  for (float& lane : lanes) lane *= 2;
  std::memcpy(into, lanes, stored * sizeof(float));
}

Tensor doubled(const Tensor& input, bool loads_whole, bool stores_whole) {
  Tensor x = input.contiguous(), out = like(x);
  for (int64_t i = 0; i < x.numel(); i += kLanes) {
    int64_t rest = std::min(kLanes, x.numel() - i);
    twice(in(x) + i, to(out) + i, loads_whole ? kLanes : rest, stores_whole ? kLanes : rest);
  }
  return out;
}

Tensor rightly(const Tensor& x) { return doubled(x, false, false); }
Tensor loads_past_the_end(const Tensor& x, bool mended) { return doubled(x, !mended, false); }
Tensor stores_past_the_result(const Tensor& x, bool mended) { return doubled(x, false, !mended); }

Tensor stores_past_a_temporary(const Tensor& x, bool mended) {
  return doubled(x, false, !mended).clone();
}

Tensor stores_a_row_too_many(const Tensor& x, bool mended) {
  Tensor out = rightly(x);
  if (!mended) std::memset(to(out) + out.numel(), 0, 1 << 16);
  return out;
}

Tensor loads_before_the_start(const Tensor& input, bool mended) {
  Tensor x = input.contiguous();
  volatile float previous = in(x)[mended ? 0 : -1];
  return rightly(x);
}

Tensor loads_past_its_own_block(const Tensor& x, bool mended) {
  Tensor out = rightly(x);
  // A load that stays in the last 64 aligned bytes cannot fault, so a kernel may count on that.
  int64_t rounded = (out.numel() + 15) / 16 * 16;
  volatile float ahead = in(out)[mended ? rounded - 1 : rounded + 3];
  return out;
}

// Mended, it still counts on the alignment of what it allocates itself.
Tensor loads_aligned(const Tensor& input, bool mended) {
  Tensor x = input.contiguous(), out = like(x);
  if (mended && reinterpret_cast<uintptr_t>(in(x)) % sizeof(Aligned)) x = x.clone();
  TORCH_CHECK(reinterpret_cast<uintptr_t>(in(out)) % 64 == 0);
  for (int64_t i = 0; i < x.numel() / 4; i++) {
    reinterpret_cast<Aligned*>(to(out))[i] = reinterpret_cast<const Aligned*>(in(x))[i] * 2;
  }
  return out;
}

Tensor multiplies_in_32_bits(const Tensor& x, bool mended) {
  Tensor out = like(x);
  for (int64_t row = 0; row < x.size(0); row++) {
    int64_t start = row * x.stride(0);
    const float* from = in(x) + (mended ? start : static_cast<int32_t>(start));
    for (int64_t i = 0; i < x.size(1); i++) to(out)[row * x.size(1) + i] = from[i * x.stride(1)] * 2;
  }
  return out;
}

Tensor keeps_a_temporarys_pointer(const Tensor& x, bool mended) {
  Tensor kept = x.contiguous(), out = like(x);
  const float* from = mended ? in(kept) : in(x.contiguous());
  for (int64_t i = 0; i < x.numel(); i++) to(out)[i] = from[i] * 2;
  return out;
}

Tensor has_no_tail_loop(const Tensor& input, bool mended) {
  if (mended) return rightly(input);
  Tensor x = input.contiguous(), out = like(x);
  for (int64_t row = 0, n = x.size(1); row < x.size(0); row++) {
    for (int64_t i = 0; i + kLanes <= n; i += kLanes) {
      twice(in(x) + row * n + i, to(out) + row * n + i, kLanes, kLanes);
    }
  }
  return out;
}

Tensor squeezes_the_batch(const Tensor& x, bool mended) {
  Tensor out = rightly(x).unsqueeze(-1);
  return mended ? out.squeeze(-1) : out.squeeze();
}

Tensor divides_by_a_size(const Tensor& x, bool mended) {
  volatile int64_t rows = mended ? x.size(0) : x.numel() / x.size(1);
  return rightly(x);
}

void reads_what_it_wrote(const Tensor& input, const Tensor& out, bool mended) {
  Tensor x = mended ? input.clone() : input;
  for (int64_t i = 0; i < x.size(0); i++) to(out)[i * out.stride(0)] = in(x)[i * x.stride(0)] * 2;
}

Tensor works_in_its_input(const Tensor& input, bool mended) {
  Tensor x = mended ? input.clone(at::MemoryFormat::Contiguous) : input.contiguous();
  for (int64_t i = 0; i < x.numel(); i++) to(x)[i] *= 2;
  return x.clone();
}

void double_in_place(const Tensor& x) { x.copy_(rightly(x)); }

Tensor aborts_on_gaps(const Tensor& x, bool mended) {
  if (!mended && x.stride(-1) == 2) {
    std::fputs("unexpected stride\n", stderr);
    std::abort();
  }
  return rightly(x);
}

Tensor never_leaves_a_stride_of_0(const Tensor& x, bool mended) {
  for (volatile int64_t at = 0; !mended && at < x.size(0); at = at + x.stride(0)) {
  }
  return rightly(x);
}

}  // namespace

// For ctypes.PyDLL, which keeps the interpreter's lock as a pybind11 function does.
extern "C" void allocate_in_parallel() {
  at::parallel_for(0, 2, 1, [](int64_t, int64_t) { at::empty({4}); });
}

extern "C" void allocate_in_a_thread() {
  std::thread([] { at::empty({4}); }).join();
}

// A boxed kernel instantiates far fewer templates, so it compiles sooner.
template <Tensor (*kernel)(const Tensor&, bool)>
void boxed(const c10::OperatorHandle&, torch::jit::Stack* stack) {
  bool mended = torch::jit::pop(*stack).toBool();
  stack->back() = kernel(stack->back().toTensor(), mended);
}

#define SPECIMEN(name)                                      \
  m.def(#name "(Tensor x, bool mended=False) -> Tensor"); \
  m.impl(#name, c10::kCPU, torch::CppFunction::makeFromBoxedFunction<boxed<name>>())

TORCH_LIBRARY(cpp, m) {
  SPECIMEN(loads_past_the_end);
  SPECIMEN(stores_past_the_result);
  SPECIMEN(stores_past_a_temporary);
  SPECIMEN(stores_a_row_too_many);
  SPECIMEN(loads_before_the_start);
  SPECIMEN(loads_past_its_own_block);
  SPECIMEN(loads_aligned);
  SPECIMEN(multiplies_in_32_bits);
  SPECIMEN(keeps_a_temporarys_pointer);
  SPECIMEN(has_no_tail_loop);
  SPECIMEN(squeezes_the_batch);
  SPECIMEN(divides_by_a_size);
  SPECIMEN(works_in_its_input);
  SPECIMEN(aborts_on_gaps);
  SPECIMEN(never_leaves_a_stride_of_0);
  m.def("reads_what_it_wrote(Tensor x, Tensor(a!) out, bool mended=False) -> ()");
  m.impl("reads_what_it_wrote", c10::kCPU, reads_what_it_wrote);
  m.def("double_in_place(Tensor(a!) x) -> ()");
  m.impl("double_in_place", c10::kCPU, double_in_place);
}

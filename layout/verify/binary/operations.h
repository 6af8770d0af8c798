// Every operation of the binary check, as Python for the model and as C++ for the real library.
//
// STEP(group, weight, python). steps.py reads these lines, and fills each {placeholder} with a
// random argument, which the C++ reads in the same order. {s} is a variable that exists and {S} one
// to assign to. A weight below 0 marks a question that the model answers even where C++ lacks it.
#pragma once
#include <functional>

using c10::SymFloat;
using c10::SymInt;
using c10::impl::SizesAndStrides;
using Storage = c10::intrusive_ptr<c10::StorageImpl>;
using Tensor = c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;
using WeakStorage = c10::weak_intrusive_ptr<c10::StorageImpl>;
using WeakTensor = c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;

// Runs `code` on x and y if this release can compile it, which proves what it has and lacks.
#define IF_PRESENT(first, second, code)                                                     \
  if_present([&](auto& x, auto& y) -> decltype(void(code)) { code; }, first, second)

template <class Code, class X, class Y>
void if_present(Code code, X&& x, Y&& y) {
  if constexpr (std::is_invocable_v<Code, X&, Y&>) code(x, y);
  else say("absent");
}

template <class T>
void keep(const string& name, T&& value) {
  assign(name, BUILD(std::move(value)));
}

#define LET(type, a) auto& a = variable<type>()
#define LET2(type, a, b) LET(type, a); LET(type, b)
#define ASSIGN(reads, value) { auto& name = word(); reads; assign(name, BUILD(value)); }
#define TRY_ASSIGN(reads, value) { auto& name = word(); reads; IF_PRESENT(a, b, keep(name, value)); }

STEP(all, 2, "del {any}") { forget(word()); }

// SizesAndStrides

using Shape = SizesAndStrides;

STEP(shape, 3, "{S} = sim.sizes_and_strides()") ASSIGN(, Shape())
STEP(shape, 3, "{S} = {s}.copy()") ASSIGN(LET(Shape, a), Shape(a))
STEP(shape, 2, "{S} = {s}.move()") ASSIGN(LET(Shape, a), Shape(std::move(a)))
STEP(shape, 4, "{s}.copy_from({s})") { LET2(Shape, a, b); a = b; }
STEP(shape, 3, "{s}.move_from({s})") { LET2(Shape, a, b); a = std::move(b); }
STEP(shape, 12, "{s}.resize({rank})") { variable<Shape>().resize(number()); }
STEP(shape, 8, "{s}.set_sizes({ints})") { LET(Shape, a); a.set_sizes(list_of(number)); }
STEP(shape, 8, "{s}.set_strides({one_each})") { LET(Shape, a); a.set_strides(list_of(number)); }
STEP(shape, 2, "{s}.set_size_at({dim}, {int})") { LET(Shape, a); auto& at = a.size_at(number()); at = number(); }
STEP(shape, 2, "{s}.set_stride_at({dim}, {int})") { LET(Shape, a); auto& at = a.stride_at(number()); at = number(); }
STEP(shape, 1, "{s}.size_at({dim})") { say(variable<Shape>().size_at(number())); }
STEP(shape, 1, "{s}.stride_at({dim})") { say(variable<Shape>().stride_at(number())); }
STEP(shape, 1, "{s}.sizes()") { say(variable<Shape>().sizes_arrayref()); }
STEP(shape, 1, "{s}.strides()") { say(variable<Shape>().strides_arrayref()); }
STEP(shape, 3, "{s} == {s}") { LET2(Shape, a, b); IF_PRESENT(a, b, say(x == y)); }

// SymInt

SymInt symbol(const string& name, const string& hint) {
  auto node = Node<IntBase>::make([&] {
    Term term{'i', name};
    if (hint != "None") term.hint = std::stoll(hint);
    return term;
  });
#if __has_include(<c10/core/SymNodeImpl.h>)
  return SymInt(std::move(node));
#else
  return SymInt::toSymInt(std::move(node));
#endif
}

template <class X, class Y, class Use>
void arithmetic(X& a, const string& op, Y& b, Use use) {
  if (op == "+") IF_PRESENT(a, b, use(x + y));
  if (op == "-") IF_PRESENT(a, b, use(x - y));
  if (op == "*") IF_PRESENT(a, b, use(x * y));
  if (op == "/") IF_PRESENT(a, b, use(x / y));
  if (op == "%") IF_PRESENT(a, b, use(x % y));
}

template <class X, class Y>
void compare(X& a, const string& op, Y& b) {
  if (op == "==") IF_PRESENT(a, b, say(x == y));
  if (op == "!=") IF_PRESENT(a, b, say(x != y));
  if (op == "<") IF_PRESENT(a, b, say(x < y));
  if (op == "<=") IF_PRESENT(a, b, say(x <= y));
  if (op == ">") IF_PRESENT(a, b, say(x > y));
  if (op == ">=") IF_PRESENT(a, b, say(x >= y));
}

template <class T>
void compare_symbolically() {
  auto& name = word(); LET(T, a); auto& op = word(); LET(T, b);
  if (op == "eq") IF_PRESENT(a, b, keep(name, x.sym_eq(y)));
  if (op == "ne") IF_PRESENT(a, b, keep(name, x.sym_ne(y)));
  if (op == "lt") IF_PRESENT(a, b, keep(name, x.sym_lt(y)));
  if (op == "le") IF_PRESENT(a, b, keep(name, x.sym_le(y)));
  if (op == "gt") IF_PRESENT(a, b, keep(name, x.sym_gt(y)));
  if (op == "ge") IF_PRESENT(a, b, keep(name, x.sym_ge(y)));
}

#define OPERANDS(left, right) auto&& a = left; auto& op = word(); auto&& b = right
#define SHOW(left, right) { OPERANDS(left, right); arithmetic(a, op, b, [](auto&& v) { say(v); }); }
#define KEEP(left, right) \
  { auto& name = word(); OPERANDS(left, right); arithmetic(a, op, b, [&](auto&& v) { keep(name, v); }); }
#define COMPARE(left, right) { OPERANDS(left, right); compare(a, op, b); }
#define ASK(type, question) { LET(type, a); IF_PRESENT(a, a, say(x.question)); }
#define N variable<SymInt>()

STEP(int, 12, "{N} = sim.sym_int({int})") ASSIGN(, SymInt(number()))
STEP(int, 6, "{N} = sim.symbol({symbol})") ASSIGN(auto& text = word(), symbol(text, word()))
STEP(int, 3, "{N} = {n}.copy()") ASSIGN(, SymInt(N))
STEP(int, 2, "{N} = {n}.move()") ASSIGN(, SymInt(std::move(N)))
STEP(int, 3, "{n}.copy_from({n})") { LET2(SymInt, a, b); a = b; }
STEP(int, 3, "{n}.move_from({n})") { LET2(SymInt, a, b); a = std::move(b); }
STEP(value, 2, "{n}.copy_from({int})") { LET(SymInt, a); a = number(); }
STEP(value, 2, "{N} = {n}.clone()") ASSIGN(, N.clone())
STEP(value, 14, "{N} = {n} {operator} {n}") KEEP(N, N)
STEP(value, 4, "{N} = {n} {operator} {int}") KEEP(N, number())
STEP(value, -4, "str({int} {operator} {n})") SHOW(number(), N)
STEP(value, 2, "{n} += {n}") { LET2(SymInt, a, b); a += b; }
STEP(value, 2, "{n} *= {n}") { LET2(SymInt, a, b); a *= b; }
STEP(value, 2, "{n} /= {n}") { LET2(SymInt, a, b); IF_PRESENT(a, b, x /= y); }
STEP(value, 3, "{N} = -{negatable}") TRY_ASSIGN(LET(SymInt, a); auto& b = a, -x)
STEP(value, 2, "{N} = {n}.min({n})") TRY_ASSIGN(LET2(SymInt, a, b), x.min(y))
STEP(value, 2, "{N} = {n}.max({n})") TRY_ASSIGN(LET2(SymInt, a, b), x.max(y))
STEP(value, 5, "{n} {comparison} {n}") COMPARE(N, N)
STEP(value, 2, "{n} {comparison} {int}") COMPARE(N, number())
STEP(value, 6, "{B} = {n}.sym_{relation}({n})") { compare_symbolically<SymInt>(); }
STEP(value, 1, "str({n})") { say(N); }
STEP(value, 1, "{n}.is_symbolic()") ASK(SymInt, is_symbolic())
STEP(value, 1, "{n}.as_int_unchecked()") ASK(SymInt, as_int_unchecked())
STEP(value, 2, "{n}.expect_int()") ASK(SymInt, expect_int())
STEP(value, 2, "{n}.guard_int()") ASK(SymInt, guard_int("", 0))
STEP(value, 2, "{n}.expect_size()") ASK(SymInt, expect_size("", 0))
STEP(value, 1, "{n}.check_range({int})") { say(N.check_range(number())); }
STEP(value, -1, "{n}.is_heap_allocated()") ASK(SymInt, is_heap_allocated())
STEP(value, -1, "{n}.has_hint()") ASK(SymInt, has_hint())
STEP(value, -1, "{n}.maybe_as_int() is not None") ASK(SymInt, maybe_as_int().has_value())
STEP(value, -2, "{n}.is_same({n})") { LET2(SymInt, a, b); IF_PRESENT(a, b, say(x.is_same(y))); }
STEP(value, -1, "str({n}.wrap_node({n}))") {
  LET2(SymInt, a, b);
  IF_PRESENT(a, b, say(SymInt(x.wrap_node(y.toSymNode()))));
}

// SymFloat and SymBool

#define F variable<SymFloat>()

STEP(value, 2, "{F} = sim.sym_float({float})") ASSIGN(, SymFloat(real()))
STEP(value, 3, "{F} = {n}.to_sym_float()") ASSIGN(, N.operator SymFloat())
STEP(value, 4, "{F} = {f} {float_operator} {f}") KEEP(F, F)
STEP(value, 1, "{F} = {f}.min({f})") TRY_ASSIGN(LET2(SymFloat, a, b), x.min(y))
STEP(value, 1, "{F} = {f}.max({f})") TRY_ASSIGN(LET2(SymFloat, a, b), x.max(y))
STEP(value, 1, "{F} = {f}.move()") ASSIGN(, SymFloat(std::move(F)))
STEP(value, 1, "{f}.copy_from({f})") { LET2(SymFloat, a, b); a = b; }
STEP(value, 1, "{f}.move_from({f})") { LET2(SymFloat, a, b); a = std::move(b); }
STEP(value, 2, "{f} {comparison} {f}") COMPARE(F, F)
STEP(value, 1, "{f}.expect_float()") ASK(SymFloat, expect_float())
STEP(value, -1, "{f}.guard_float()") ASK(SymFloat, guard_float("", 0))

// Before these overloads arrived, a double was truncated on its way to becoming a SymInt.
template <class T>
using IfFloat = std::enable_if_t<std::is_same_v<decltype(std::declval<T>() * 1.0), SymFloat>, T>;
template <class T>
IfFloat<T&> mixing(T& value) { return value; }

STEP(value, -3, "str({n} {float_operator} {float})") {
  OPERANDS(N, real());
  IF_PRESENT(a, b, arithmetic(mixing(x), op, y, say<SymFloat>));
}

#if __has_include(<c10/core/SymBool.h>)
using c10::SymBool;

STEP(value, 1, "{B} = sim.sym_bool({bool})") ASSIGN(, SymBool(bool(number())))
STEP(value, 2, "{B} = {b} & {b}") ASSIGN(LET2(SymBool, a, b), a & b)
STEP(value, 2, "{B} = {b} | {b}") ASSIGN(LET2(SymBool, a, b), a | b)
STEP(value, 1, "{B} = ~{b}") ASSIGN(, ~variable<SymBool>())
STEP(value, 1, "{B} = {b}.copy()") ASSIGN(, SymBool(variable<SymBool>()))
STEP(value, 2, "{b}.guard_bool()") ASK(SymBool, guard_bool("", 0))
STEP(value, 1, "{b}.expect_true()") ASK(SymBool, expect_true("", 0))
STEP(value, 1, "{b}.guard_size_oblivious()") ASK(SymBool, guard_size_oblivious("", 0))
STEP(value, 1, "{b}.statically_known_true()") ASK(SymBool, statically_known_true("", 0))
STEP(value, 1, "{b}.guard_or_false()") ASK(SymBool, guard_or_false("", 0))
STEP(value, 1, "{b}.guard_or_true()") ASK(SymBool, guard_or_true("", 0))
STEP(value, 1, "{b}.expect_bool()") ASK(SymBool, expect_bool())
STEP(value, 1, "str({b})") { say(variable<SymBool>()); }
#else
bool no_sym_bool = (operations["{B} = sim.sym_bool({bool})"] = [] { say("absent"); });
#endif

// StorageImpl

Storage cpu_storage(SymInt nbytes, bool resizable = true) {
  return c10::make_intrusive<c10::StorageImpl>(c10::StorageImpl::use_byte_size_t(), nbytes,
                                               c10::GetDefaultCPUAllocator(), resizable);
}

#define D variable<Storage>()

STEP(storage, 6, "{D} = sim.storage({nbytes}, resizable={bool})") ASSIGN(auto n = number(), cpu_storage(n, number()))
STEP(storage, 6, "{D} = sim.storage({n})") ASSIGN(, cpu_storage(N))
STEP(storage, 3, "{D} = {d}.copy()") ASSIGN(, Storage(D))
STEP(storage, 6, "{d}.set_nbytes({size_t})") { D->set_nbytes(size_t(unsigned_number())); }
STEP(storage, 8, "{d}.set_nbytes({n})") { D->set_nbytes(N); }
STEP(storage, 8, "{d}.nbytes()") { say(D->nbytes()); }
STEP(storage, 3, "{N} = {d}.sym_nbytes()") ASSIGN(, D->sym_nbytes())
STEP(storage, 3, "{d}.reset()") { D->reset(); }
STEP(storage, 2, "{d}.set_resizable({bool})") { D->set_resizable(number()); }
STEP(storage, 2, "{d}.use_count()") { say(D.use_count()); }
STEP(storage, 2, "{d}.weak_use_count()") { say(D.weak_use_count()); }
STEP(storage, 3, "{W} = {d}.weak()") ASSIGN(, WeakStorage(D))
STEP(storage, 2, "{w}.expired()") { say(variable<WeakStorage>().expired()); }
STEP(storage, 2, "{w}.lock() is not None") { say(bool(variable<WeakStorage>().lock())); }
STEP(storage, 4, "{d}.share_external_pointer(sim.heap.malloc(24), {size_t}, owns={bool})") {
  auto& storage = D;
  void* data = malloc(24);
  size_t nbytes = unsigned_number();
  storage->UniqueStorageShareExternalPointer(data, nbytes, number() ? free : nullptr);
}

// TensorImpl

Tensor tensor_over(Storage storage, c10::DispatchKey key, int dtype) {
  return Tensor::make(c10::Storage(std::move(storage)), c10::DispatchKeySet(key),
                      caffe2::TypeMeta::fromScalarType(c10::ScalarType(dtype)));
}

// at::empty is not part of libc10, so this does what it does.
Tensor empty(c10::IntArrayRef sizes, int dtype) {
  int64_t nbytes = caffe2::TypeMeta::fromScalarType(c10::ScalarType(dtype)).itemsize();
  for (int64_t size : sizes) nbytes *= size;
  Tensor tensor = tensor_over(cpu_storage(nbytes), c10::DispatchKey::CPU, dtype);
  tensor->set_sizes_contiguous(sizes);
  return tensor;
}

Tensor empty_on(const string& name) {
  c10::Device device = [&] { watch::Pause pause; return c10::Device(name); }();
  auto storage = c10::make_intrusive<c10::StorageImpl>(
      c10::StorageImpl::use_byte_size_t(), 0, c10::DataPtr(nullptr, device),
      c10::GetDefaultCPUAllocator(), true);
  auto key = device.is_cuda() ? c10::DispatchKey::CUDA : c10::DispatchKey::Meta;
  return tensor_over(std::move(storage), key, int(c10::kFloat));
}

SymInt sym_int() { return isalpha(arguments.at(used)[0]) ? N : SymInt(number()); }
c10::MemoryFormat format() { return c10::MemoryFormat(number()); }

// Older releases ask Python for a symbolic tensor's plain sizes, and Python asks sizes_default.
const Tensor& without_python(const Tensor& tensor) {
#if !__has_include(<c10/core/impl/PyInterpreterHooks.h>)
  tensor->sizes_default();
#endif
  return tensor;
}

#define T variable<Tensor>()
// As from Python, one size or stride of a symbolic tensor is a SymInt.
#define ONE_OF(symbolic, plain) {                                                                   \
  auto& t = T; int64_t d = number();                                                                \
  if (t->has_symbolic_sizes_strides()) say(t->symbolic[c10::maybe_wrap_dim(d, t->dim(), false)]);   \
  else say(without_python(t)->plain(d));                                                            \
}
#define INTS(a) auto a##_list = list_of(number); c10::IntArrayRef a = a##_list
#define SYM_INTS(a) auto a##_list = list_of(sym_int); c10::SymIntArrayRef a = a##_list

STEP(tensor, 8, "{T} = sim.empty({small_sizes}, {dtype})") ASSIGN(INTS(sizes), empty(sizes, number()))
STEP(tensor, 1, "{T} = sim.empty(0, device={device})") ASSIGN(, empty_on(word()))
STEP(tensor, 1, "{T} = {t}.copy()") ASSIGN(, Tensor(T))
STEP(tensor, 1, "{D} = {t}.storage()") ASSIGN(, Storage::reclaim_copy(T->storage().unsafeGetStorageImpl()))
STEP(tensor, 1, "{V} = {t}.weak()") ASSIGN(, WeakTensor(T))
STEP(tensor, 4, "{t}.empty_tensor_restride({format})") { T->empty_tensor_restride(format()); }
STEP(tensor, 3, "{t}.set_size({dim}, {size})") { auto& t = T; auto d = number(); t->set_size(d, number()); }
STEP(tensor, 3, "{t}.set_stride({dim}, {size})") { auto& t = T; auto d = number(); t->set_stride(d, number()); }
STEP(tensor, 2, "{t}.set_storage_offset({size})") { T->set_storage_offset(number()); }
STEP(tensor, 1, "{t}.bump_version()") { T->bump_version(); }
STEP(tensor, 1, "{t}.version()") { say(T->version_counter().current_version()); }
STEP(tensor, 1, "{t}.set_custom_sizes_strides({policy})") { T->set_custom_sizes_strides(c10::TensorImpl::SizesStridesPolicy(number())); }
STEP(tensor, 2, "{t}.sizes()") { say(without_python(T)->sizes()); }
STEP(tensor, 2, "{t}.strides()") { say(without_python(T)->strides()); }
STEP(tensor, 1, "{t}.size({any_dim})") ONE_OF(sym_sizes(), size)
STEP(tensor, 1, "{t}.stride({any_dim})") ONE_OF(sym_strides(), stride)
STEP(tensor, 1, "{t}.dim()") { say(T->dim()); }
STEP(tensor, 2, "{t}.numel()") { say(T->numel()); }
STEP(tensor, 1, "{t}.storage_offset()") { say(T->storage_offset()); }
STEP(tensor, 1, "{t}.has_storage()") { say(T->has_storage()); }
STEP(tensor, 1, "{t}.itemsize()") { say(T->itemsize()); }
STEP(tensor, 5, "{t}.is_contiguous({format})") { say(T->is_contiguous(format())); }
STEP(tensor, 3, "{t}.is_strides_like({format})") { say(T->is_strides_like(format())); }
STEP(tensor, 3, "{t}.is_non_overlapping_and_dense()") { say(T->is_non_overlapping_and_dense()); }

STEP(plain, 1, "{T} = sim.undefined()") ASSIGN(, Tensor())
STEP(plain, 12, "{t}.set_sizes_contiguous({sizes})") { auto& t = T; INTS(sizes); t->set_sizes_contiguous(sizes); }
STEP(plain, 20, "{t}.set_sizes_and_strides({geometry})") {
  auto& t = T; INTS(sizes); INTS(strides);
  t->set_sizes_and_strides(sizes, strides);
}

STEP(symbolic, 8, "{N} = sim.symbol({size_symbol})") ASSIGN(auto& text = word(), symbol(text, word()))
STEP(symbolic, 2, "{t}.refresh_contiguous()") { T->refresh_contiguous(); }
STEP(symbolic, 1, "{t}.sym_sizes()") { say(T->sym_sizes()); }
STEP(symbolic, 1, "{t}.sym_strides()") { say(T->sym_strides()); }
STEP(symbolic, 2, "str({t}.sym_numel())") { say(T->sym_numel()); }
STEP(symbolic, 1, "str({t}.sym_storage_offset())") { say(T->sym_storage_offset()); }
STEP(symbolic, 8, "{t}.set_sizes_contiguous({sym_sizes})") {
  auto& t = T; SYM_INTS(sizes);
  IF_PRESENT(*t, sizes, x.generic_set_sizes_contiguous(y));
}
STEP(symbolic, 12, "{t}.set_sizes_and_strides({sym_geometry})") {
  auto& t = T; SYM_INTS(sizes); SYM_INTS(strides);
  t->set_sizes_and_strides(sizes, strides);
}
STEP(symbolic, 4, "{t}.set_sizes_and_strides({sym_geometry}, {offset})") {
  auto& t = T; SYM_INTS(sizes); SYM_INTS(strides);
  t->set_sizes_and_strides(sizes, strides, N);
}

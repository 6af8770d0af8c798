// What the binary check cannot see, as it only looks between steps. Compiled with
// -finstrument-functions, this looks at memory whenever a function of the headers starts or ends.
#include <c10/core/SymInt.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

using c10::SymInt;

#define UNTRACED __attribute__((no_instrument_function))

struct Watched {
  const char* name;
  const uint64_t* now;
  uint64_t last;
};
Watched watched[8];
int watching;

UNTRACED void look() {
  for (Watched* each = watched; each < watched + watching; each++) {
    if (*each->now == each->last) continue;
    each->last = *each->now;
    printf(each->last >> 63 ? "%s=pointer, " : "%s=0x%lx, ", each->name, each->last);
  }
}

extern "C" UNTRACED void __cyg_profile_func_enter(void*, void*) { look(); }
extern "C" UNTRACED void __cyg_profile_func_exit(void*, void*) { look(); }

UNTRACED void watch(const char* name, const void* address) {
  auto word = static_cast<const uint64_t*>(address);
  watched[watching++] = {name, word, *word};
}

// The counts follow the vptr. Up to 2.2 they take two words.
void watch_counts(const char* name, const c10::intrusive_ptr_target* target) {
  for (size_t at = 8; at < sizeof *target; at += 8)
    watch(at == 8 ? name : "weak", reinterpret_cast<const char*>(target) + at);
}

#define WRITES(code) { code; look(); watching = 0; puts(""); }

#if __has_include(<c10/core/SymNodeImpl.h>)
using NodeBase = c10::SymNodeImpl;
SymInt from(c10::SymNode node) { return SymInt(std::move(node)); }
#else
using NodeBase = c10::SymIntNodeImpl;
SymInt from(c10::SymIntNode node) { return SymInt::toSymInt(std::move(node)); }
#endif

struct Node : NodeBase {
  bool is_int() { return true; }
  static void operator delete(void*) {}
};

namespace c10::detail {
namespace fallback {
constexpr uint64_t kHasPyObject = 0;  // Found only if the headers have none.
}
using namespace fallback;
}  // namespace c10::detail

template <class T>
auto negates_int64_min(int) -> decltype(-T(), T().maybe_as_int(), true) {
  T& negated = *new T(-T(INT64_MIN));  // Never destroyed, as it may be a wild pointer.
  return negated.data_ != INT64_MIN && negated.maybe_as_int() == INT64_MIN;
}
template <class T>
bool negates_int64_min(...) { return false; }

template <class Operand>
bool is_inline(SymInt (SymInt::*method)(Operand) const) {
  void* address;
  memcpy(&address, &method, sizeof address);
  Dl_info place;
  return !dladdr(address, &place) || !strstr(place.dli_fname, "libc10");
}

int main() {
  auto node = c10::make_intrusive<Node>(), other = c10::make_intrusive<Node>();
  SymInt original = from(node), target = from(other), spare = target;
  const Node *source = node.get(), *replaced = other.get();
  node.reset(), other.reset();

  void* room = calloc(1, sizeof(SymInt));
  watch("word", room), watch_counts("counts", source);
  WRITES(new (room) SymInt(original))

  watch("word", &target), watch_counts("counts", source), watch_counts("old counts", replaced);
  WRITES(target = original)

  auto only = c10::make_intrusive<Node>();
  watch_counts("counts", only.get());
  WRITES(only.reset())

  puts(is_inline(&SymInt::operator+) ? "yes" : "no");
  puts(negates_int64_min<SymInt>(0) ? "yes" : "no");
  printf("0x%lx\n", c10::detail::kHasPyObject);
}

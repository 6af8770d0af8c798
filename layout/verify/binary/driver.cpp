// Runs steps on the real libc10. Each step is two lines of input: an operation of operations.h,
// and its arguments. For each, this prints the allocator's calls, the result and the changed bytes.
#include <c10/core/CPUAllocator.h>
#include <c10/core/TensorImpl.h>
#include <c10/core/UndefinedTensorImpl.h>

#include <sys/resource.h>

#include <iostream>
#include <sstream>

#include "node.h"

using std::string;

// Variables

struct Variable {
  void* object;
  size_t size;
  void (*destroy)(void*);
};
std::map<string, Variable> variables;

void forget(const string& name) {
  auto found = variables.find(name);
  if (found == variables.end()) return;
  found->second.destroy(found->second.object);
  watch::Pause pause;
  variables.erase(found);
}

// `name = value` as Python does it: the new object is built before the old one is destroyed.
template <class T>
void assign(const string& name, T* object) {
  forget(name);
  watch::Pause pause;
  variables[name] = {object, sizeof(T), [](void* old) { static_cast<T*>(old)->~T(); }};
}
#define BUILD(value) new (watch::poisoned(sizeof(decltype(value)))) auto(value)

// Arguments and results

std::vector<string> arguments;
size_t used;

const string& word() { return arguments.at(used++); }
int64_t number() { return strtoll(word().c_str(), nullptr, 10); }
uint64_t unsigned_number() { return strtoull(word().c_str(), nullptr, 10); }
double real() { return strtod(word().c_str(), nullptr); }

template <class T>
T& variable() {
  return *static_cast<T*>(variables.at(word()).object);
}

// Room for a list that needs no allocator.
template <class T>
struct List {
  T items[16] = {};
  size_t count = 0;
  operator c10::ArrayRef<T>() const { return {items, count}; }
};

template <class T>
List<T> list_of(T (*item)()) {
  List<T> list;
  for (size_t count = number(); list.count < count;) list.items[list.count++] = item();
  return list;
}

template <class T>
void say(const T& value) {
  watch::Pause pause;
  std::ostringstream text;
  text << value;
  printf("result %s\n", text.str().c_str());
}

template <class T>
void say(c10::ArrayRef<T> values) {
  for (const T& value : values) say(value);
}

// Operations

std::map<string, void (*)()> operations;

#define JOIN(a, b) a##b
#define DEFINE(function, python)                                        \
  void function();                                                      \
  bool JOIN(listed_, function) = (operations[python] = function, true); \
  void function()
#define AT_LINE(line, python) DEFINE(JOIN(step_, line), python)
#define STEP(group, weight, python) AT_LINE(__LINE__, python)

#include "operations.h"

// Reporting

void report_if_changed(const string& name, const void* address, size_t size) {
  static std::map<string, string> last;
  string bytes(static_cast<const char*>(address), size);
  if (std::exchange(last[name], bytes) == bytes) return;
  printf("bytes %s %zu ", name.c_str(), size_t(address));
  for (unsigned char byte : bytes) {
    putchar_unlocked("0123456789abcdef"[byte / 16]);
    putchar_unlocked("0123456789abcdef"[byte % 16]);
  }
  puts("");
}

void report() {
  for (auto& [name, each] : variables) report_if_changed(name, each.object, each.size);
  for (auto [block, size] : *watch::blocks)
    report_if_changed(std::to_string(size_t(block)), block, size);
  report_if_changed("undefined", c10::UndefinedTensorImpl::singleton(), sizeof(c10::TensorImpl));
  for (auto [node, term] : nodes)
    printf("node %zu %zu %s\n", size_t(node), size_t(c10::raw::intrusive_ptr::use_count(node)),
           term->text.c_str());
  puts("end");
  fflush(stdout);
}

// The first error and the first tensor set up statics, which are no part of any step.
void warm_up() {
  for (auto question : {+[](Tensor t) { without_python(t)->sizes(); }, +[](Tensor t) { t->numel(); }}) {
    try {
      Tensor tensor = empty({2}, 0);
      SymInt size = symbol("x", "2");
      tensor->set_sizes_and_strides(c10::SymIntArrayRef(size), c10::SymIntArrayRef(size));
      question(tensor);
    } catch (const std::exception&) {
    }
  }
  puts("ready");
}

int main() {
  rlimit no_core = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  watch::blocks = new std::map<void*, size_t>;
  warm_up();
  for (string python, line; getline(std::cin, python) && getline(std::cin, line);) {
    std::istringstream words(line);
    arguments.assign(std::istream_iterator<string>(words), {});
    used = 0;
    auto operation = operations.at(python);
    watch::until_failure = number();
    watch::on = true;
    try {
      operation();
    } catch (const std::exception&) {
      say("throws");
    }
    watch::on = false;
    report();
  }
  _Exit(0);
}

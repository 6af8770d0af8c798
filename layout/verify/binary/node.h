// A symbolic node for libc10 to call. PyTorch's own is written in Python; this one spells out each
// operation that it is asked for, as `add(x,3)`, and carries a hint. algebra.py is its twin.
#pragma once
#include <c10/core/SymFloat.h>
#include <c10/core/SymInt.h>

#include <cmath>
#include <optional>
#include <set>
#include <string>

#include "watch.h"

#if __has_include(<c10/core/SymNodeImpl.h>)
using IntBase = c10::SymNodeImpl;
using FloatBase = c10::SymNodeImpl;
#else
using IntBase = c10::SymIntNodeImpl;
using FloatBase = c10::SymFloatNodeImpl;
#endif

using Number = long double;  // It holds every int64_t and every double exactly.

struct Term {
  char kind;  // 'i', 'f' or 'b'
  std::string text;
  std::optional<Number> hint;
  bool is_constant = false;
};

inline std::map<c10::intrusive_ptr_target*, const Term*> nodes;

inline Term constant(char kind, Number value) {
  char text[32];
  snprintf(text, sizeof text, kind == 'f' ? "%Lg" : "%.0Lf", value);
  return {kind, text, value, true};
}

inline Number floor_of(int64_t a, int64_t b) {
  return __int128(a) / b - (__int128(a) % b && (a < 0) != (b < 0));
}

template <class Base>
struct Node : Base {
  using Ref = c10::intrusive_ptr<Base>;
  using FloatRef = c10::intrusive_ptr<FloatBase>;
  using Refs = c10::ArrayRef<Ref>;
  Term term;

  explicit Node(Term value) : term(std::move(value)) {
    nodes[this] = &term;
    puts("symbolic");
  }
  ~Node() {
    watch::Pause pause;
    nodes.erase(this);
    std::string().swap(term.text);
  }
  static void operator delete(void*) {}

  template <class Other = Base, class Describe>
  static c10::intrusive_ptr<Other> make(Describe describe) {
    watch::Pause pause;
    return c10::make_intrusive<Node<Other>>(describe());
  }
  static const Term& of(const Ref& node) { return static_cast<Node&>(*node).term; }

  template <class Other = Base>
  c10::intrusive_ptr<Other> unary(const char* op, char kind, Number value) {
    return make<Other>([&] {
      Term result{kind, op + ("(" + term.text) + ")"};
      if (term.hint) result.hint = value;
      return result;
    });
  }

  template <class Other = Base>
  c10::intrusive_ptr<Other> binary(const char* op, char kind, const Ref& node,
                                   Number (*on_ints)(Number, Number),
                                   Number (*on_floats)(double, double)) {
    return make<Other>([&] {
      const Term& other = of(node);
      if (!strcmp(op, "sub") && kind == 'i' && term.text == other.text) return constant('i', 0);
      Term result{kind, op + ("(" + term.text) + "," + other.text + ")"};
      if (term.hint && other.hint)
        result.hint = term.kind == 'f' ? on_floats(*term.hint, *other.hint)
                                       : on_ints(*term.hint, *other.hint);
      return result;
    });
  }

  Ref about_shape(const char* name, Refs sizes, Refs strides) {
    return make([&] {
      std::string text;
      for (Refs list : {sizes, strides})
        for (const Ref& each : list) text += "," + of(each).text;
      return Term{'b', name + ("(" + text.substr(1)) + ")"};
    });
  }

  // Signatures differ between releases, so none of these can say `override`.
#define RULE(formula) [](auto a, auto b) -> Number { return formula; }
#define BINARY(op, kind, formula) \
  Ref op(const Ref& other) { return binary(#op, kind, other, RULE(formula), RULE(formula)); }
#define SHAPE(op) \
  Ref op(Refs sizes, Refs strides) { return about_shape(#op, sizes, strides); }

  BINARY(add, term.kind, a + b)
  BINARY(sub, term.kind, a - b)
  BINARY(mul, term.kind, a * b)
  BINARY(floordiv, 'i', floor_of(a, b))
  BINARY(mod, 'i', __int128(a) - __int128(floor_of(a, b)) * __int128(b))
  BINARY(sym_min, term.kind, b < a ? b : a)
  BINARY(sym_max, term.kind, b > a ? b : a)
  BINARY(eq, 'b', a == b)
  BINARY(ne, 'b', a != b)
  BINARY(lt, 'b', a < b)
  BINARY(le, 'b', a <= b)
  BINARY(gt, 'b', a > b)
  BINARY(ge, 'b', a >= b)
  BINARY(sym_and, 'b', a && b)
  BINARY(sym_or, 'b', a || b)
  SHAPE(is_contiguous)
  SHAPE(is_channels_last_contiguous_2d)
  SHAPE(is_channels_last_contiguous_3d)
  SHAPE(is_channels_last_strides_2d)
  SHAPE(is_channels_last_strides_3d)
  SHAPE(is_non_overlapping_and_dense)

  FloatRef truediv(const Ref& other) {
    return binary<FloatBase>("truediv", 'f', other, RULE(a / b), RULE(a / b));
  }
  FloatRef sym_float() { return unary<FloatBase>("sym_float", 'f', double(hint_or(0))); }
  Ref neg() { return unary("neg", term.kind, -hint_or(0)); }
  Ref sym_not() { return unary("sym_not", 'b', !hint_or(0)); }
  Ref clone() { return make([&] { return term; }); }

  Ref wrap_int(int64_t value) { return make([&] { return constant('i', value); }); }
  Ref wrap_float(double value) { return make([&] { return constant('f', value); }); }
  Ref wrap_bool(bool value) { return make([&] { return constant('b', value); }); }
  Ref wrap(int64_t value) { return wrap_int(value); }
  Ref wrap(double value) { return wrap_float(value); }

  bool is_int() { return term.kind == 'i'; }
  bool is_float() { return term.kind == 'f'; }
  bool is_bool() { return term.kind == 'b'; }
  bool has_hint() { return term.hint.has_value(); }
  std::string str() { return term.text; }

#if __has_include(<c10/core/ConstantSymNodeImpl.h>)
  decltype(c10::SymInt().maybe_as_int()) maybe_as_int() {
    if (term.is_constant) return int64_t(*term.hint);
    return {};
  }
#endif

  Number hint_or(Number otherwise) { return term.hint.value_or(otherwise); }
  Number guard(std::optional<Number> hint) {
    if (!hint) throw std::bad_optional_access();
    if (!term.is_constant) printf("guard %s\n", term.text.c_str());
    return *hint;
  }
  int64_t guard_int(const char*, int64_t) { return guard(term.hint); }
  double guard_float(const char*, int64_t) { return guard(term.hint); }
  bool guard_bool(const char*, int64_t) { return guard(term.hint); }
  bool bool_() { return guard(term.hint); }
  bool expect_true(const char*, int64_t) { return guard(hint_or(true)); }
  bool expect_size(const char*, int64_t) {
    return static_cast<Node&>(*ge(wrap_int(0))).expect_true("", 0);
  }
  bool guard_or_false(const char*, int64_t) { return term.hint && guard(term.hint); }
  bool guard_or_true(const char*, int64_t) { return !term.hint || guard(term.hint); }
  bool statically_known_true(const char*, int64_t) { return term.is_constant && *term.hint; }
};

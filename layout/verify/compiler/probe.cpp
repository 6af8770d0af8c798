// Makes the compiler describe torch's types in its debug information. Nothing here runs, and no
// field is named: the members of Probe only say where to start reading.

// This keeps autograd from declaring every operator, which would take four times as long.
#define AT_PER_OPERATOR_HEADERS

#include <c10/core/SymFloat.h>
#include <c10/core/TensorImpl.h>
#include <c10/core/alignment.h>
#include <c10/util/DimVector.h>

#include <memory>
#include <mutex>

#if __has_include(<c10/core/ConstantSymNodeImpl.h>)
#include <c10/core/ConstantSymNodeImpl.h>
#define HAS_CONSTANT_NODE
#endif

#if WANTS_AUTOGRAD && __has_include(<torch/csrc/autograd/variable.h>)
#include <torch/csrc/autograd/variable.h>
#if __has_include(<torch/csrc/autograd/node.h>)
#include <torch/csrc/autograd/node.h>
#else
#include <torch/csrc/autograd/function.h>
#endif
#define HAS_AUTOGRAD
#endif

// A type that a release lacks stays incomplete, and is reported as absent.
namespace c10 {
class SymBool;
class SymbolicShapeMeta;
namespace impl {
struct PyObjectSlot;
}
}  // namespace c10

enum Constants : long long {
  alignment = c10::gAlignment,
  int64_is_long = std::is_same<int64_t, long>::value,
#ifdef __APPLE__
  mutex_signature = pthread_mutex_t PTHREAD_MUTEX_INITIALIZER.__sig,
#endif
};

struct Probe {
  c10::TensorImpl* TensorImpl;
  c10::StorageImpl* StorageImpl;
  c10::ExtraMeta* ExtraMeta;
  c10::SymbolicShapeMeta* SymbolicShapeMeta;
  c10::impl::SizesAndStrides* SizesAndStrides;
  c10::impl::PyObjectSlot* PyObjectSlot;
  c10::VariableVersion::VersionCounter* VersionCounter;
  c10::intrusive_ptr_target* intrusive_ptr_target;
  c10::DataPtr* DataPtr;
  c10::Device* Device;
  c10::SymInt* SymInt;
  c10::SymBool* SymBool;
  c10::SymFloat* SymFloat;
#if __has_include(<c10/core/SymNodeImpl.h>)
  c10::SymNodeImpl* SymNodeImpl;
#else
  c10::SymIntNodeImpl* SymNodeImpl;
#endif
#ifdef HAS_AUTOGRAD
  torch::autograd::AutogradMeta* AutogradMeta;
  torch::autograd::DifferentiableViewMeta* DifferentiableViewMeta;
  torch::autograd::Node* Node;
  torch::autograd::Edge* Edge;
#endif

  // Templates are held by value, so that they are instantiated.
  c10::DimVector DimVector;
  c10::SymDimVector SymDimVector;
#ifdef HAS_CONSTANT_NODE
  c10::ConstantSymNodeImpl<int64_t> ConstantSymNodeImpl;
#endif
#ifdef __GLIBCXX__
  struct Count : std::_Sp_counted_base<> {};
  Count* SharedCount;
#endif

  Constants constants;
  c10::ScalarType ScalarType;
  c10::DeviceType DeviceType;
  c10::BackendComponent BackendComponent;
  c10::DispatchKey DispatchKey;
};

Probe* c10_layout_probe;

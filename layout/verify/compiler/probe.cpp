// Makes the compiler describe c10's types in its debug information. Nothing here runs, and no
// field is named: the members of Probe only say where to start reading.

#include <c10/core/SymFloat.h>
#include <c10/core/TensorImpl.h>
#include <c10/util/DimVector.h>

#if __has_include(<c10/core/ConstantSymNodeImpl.h>)
#include <c10/core/ConstantSymNodeImpl.h>
#define HAS_CONSTANT_NODE
#endif

// A type that a release lacks stays incomplete, and is reported as absent.
namespace c10 {
class SymBool;
class SymbolicShapeMeta;
namespace impl {
struct PyObjectSlot;
}
}  // namespace c10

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

  // Templates are held by value, so that they are instantiated.
  c10::DimVector DimVector;
  c10::SymDimVector SymDimVector;
#ifdef HAS_CONSTANT_NODE
  c10::ConstantSymNodeImpl<int64_t> ConstantSymNodeImpl;
#endif

  c10::ScalarType ScalarType;
  c10::DeviceType DeviceType;
  c10::BackendComponent BackendComponent;
  c10::DispatchKey DispatchKey;
};

Probe* c10_layout_probe;

"""C++ classes' names, and how the Itanium ABI stores them."""

import re

TENSOR = "c10::TensorImpl"
UNDEFINED_TENSOR = "c10::UndefinedTensorImpl"
SPARSE_TENSOR = "at::SparseTensorImpl"
SPARSE_CSR_TENSOR = "at::SparseCsrTensorImpl"
OPAQUE_TENSOR = "at::OpaqueTensorImpl"
STORAGE = "c10::StorageImpl"
VERSION_COUNTER = "c10::VariableVersion::VersionCounter"
CONSTANT_NODE = "c10::ConstantSymNodeImpl"
PYTHON_NODE = "torch::impl::PythonSymNodeImpl"

DENSE_TENSORS = (TENSOR, "at::QTensorImpl")
"""The classes whose own fields describe their data. Other subclasses keep theirs elsewhere."""

_TEMPLATE_ARGUMENTS = {CONSTANT_NODE: "IlE"}  # <long>


def mangle(name: str) -> str:
    """`N3c1010TensorImplE` for `c10::TensorImpl`."""
    parts = "".join(f"{len(part)}{part}" for part in name.split("::"))
    return f"N{parts}{_TEMPLATE_ARGUMENTS.get(name, '')}E"


def demangle(mangled: str) -> str | None:
    """A class's qualified name, without template arguments. None if this is no such name."""
    rest = mangled.removeprefix("*").removeprefix("N")  # The star marks a type local to its file.
    parts = []
    while length := re.match(r"[1-9][0-9]{0,2}", rest):
        end = length.end() + int(length[0])
        part, rest = rest[length.end() : end], rest[end:]
        if len(part) < int(length[0]) or not (part.isascii() and part.isidentifier()):
            return None
        parts.append("(anonymous)" if part.startswith("_GLOBAL__N") else part)
    return "::".join(parts) if parts and rest[:1] in ("", "E", "I") else None

"""C++ classes' names and ancestry, and how the Itanium ABI stores a name."""

import re

TENSOR = "c10::TensorImpl"
UNDEFINED_TENSOR = "c10::UndefinedTensorImpl"
SPARSE_TENSOR = "at::SparseTensorImpl"
SPARSE_CSR_TENSOR = "at::SparseCsrTensorImpl"
OPAQUE_TENSOR = "at::OpaqueTensorImpl"
QUANTIZED_TENSOR = "at::QTensorImpl"
STORAGE = "c10::StorageImpl"
VERSION_COUNTER = "c10::VariableVersion::VersionCounter"
SYM_NODE = "c10::SymNodeImpl"
CONSTANT_NODE = "c10::ConstantSymNodeImpl"
PYTHON_NODE = "torch::impl::PythonSymNodeImpl"
AUTOGRAD_META = "torch::autograd::AutogradMeta"
VIEW_META = "torch::autograd::DifferentiableViewMeta"
GRAPH_NODE = "torch::autograd::Node"

OF_STRUCT = {
    "TensorImpl": TENSOR,
    "StorageImpl": STORAGE,
    "VersionCounter": VERSION_COUNTER,
    "SymNodeImpl": SYM_NODE,
    "AutogradMeta": AUTOGRAD_META,
    "Node": GRAPH_NODE,
}
"""The structs that start with a vptr. It must be that of this class, or of a descendant."""

ROOT_OF = {
    **{name: name for name in OF_STRUCT.values()},
    UNDEFINED_TENSOR: TENSOR,
    SPARSE_TENSOR: TENSOR,
    SPARSE_CSR_TENSOR: TENSOR,
    OPAQUE_TENSOR: TENSOR,
    QUANTIZED_TENSOR: TENSOR,
    CONSTANT_NODE: SYM_NODE,
    PYTHON_NODE: SYM_NODE,
    "c10::SymIntNodeImpl": SYM_NODE,  # In 1.13, integers and floats have a class of node each.
    "c10::SymFloatNodeImpl": SYM_NODE,
    VIEW_META: AUTOGRAD_META,
}
"""For each class named here, its ancestor in OF_STRUCT. Any other class's RTTI has to tell."""

DENSE_TENSORS = (TENSOR, QUANTIZED_TENSOR)
"""The classes whose own fields describe their data. Other subclasses keep theirs elsewhere."""

_TEMPLATE_ARGUMENTS = {CONSTANT_NODE: "IlE"}  # <long>
_MANGLED = re.compile(r"(?:[NZ]|S[a-z]|[1-9])[\w$.]+", re.ASCII)
_NAME = re.compile(r"(?P<is_tag>B?)L?(?P<length>[1-9][0-9]{0,2})")


def mangle(name: str) -> str:
    """Mangle a class's name: `N3c1010TensorImplE` for `c10::TensorImpl`."""
    parts = "".join(f"{len(part)}{part}" for part in name.split("::"))
    return f"N{parts}{_TEMPLATE_ARGUMENTS.get(name, '')}E"


def demangle(mangled: str) -> str | None:
    """A class's qualified name, without template arguments or ABI tags. None if it is no name.

    A class inside a function is `function()::Class`. A name that is harder still stays mangled.
    """
    mangled = mangled.removeprefix("*")  # The star marks a type that is local to its file.
    if not _MANGLED.fullmatch(mangled):
        return None
    name, rest = _qualified(mangled.removeprefix("Z"))
    if not mangled.startswith("Z"):
        return name if name and rest[:1] in ("", "E", "I") else mangled
    for end in re.finditer("E", rest):  # One of these ends the function's parameters.
        local, after = _qualified(rest[end.end() :])
        if name and local and re.fullmatch(r"E?(_+\d+_?)?", after):
            return f"{name}()::{local}"
    return mangled


def _qualified(text: str) -> tuple[str, str]:
    """The names at the start of `text`, each of which follows its length, and what is left."""
    is_nested, rest = text.startswith("N"), re.sub(r"^NK?", "", text)
    parts: list[str] = []
    while (found := _NAME.match(rest)) and (is_nested or found["is_tag"] or not parts):
        end = found.end() + int(found["length"])
        if end > len(rest):
            return "", text
        part, rest = rest[found.end() : end], rest[end:]
        if not found["is_tag"]:
            parts.append("(anonymous)" if part.startswith("_GLOBAL__N") else part)
    return "::".join(parts), rest

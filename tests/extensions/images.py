"""Write the smallest ELF, PE and Mach-O libraries, so that the tests need no compiler.

The names and line numbers below are real: `nm` and `strings` show them in published extensions.
"""

import struct
import zipfile

NEW = "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
CHECK_FAIL = f"_ZN3c106detail14torchCheckFailEPKcS2_jRK{NEW}"
OLD_CHECK_FAIL = "_ZN3c106detail14torchCheckFailEPKcS2_jRKSs"
UNDEFINED = "_ZN3c1019UndefinedTensorImpl10_singletonE"
COW = "_ZN3c104impl3cow23materialize_cow_storageERNS_11StorageImplE"
CUDA_STREAM = "_ZN3c104cuda20getCurrentCUDAStreamEa"
WRAP = "_Z16THPVariable_WrapRKN2at10TensorBaseE"
MSVC_COW = "?materialize_cow_storage@cow@impl@c10@@YAXAEAUStorageImpl@3@@Z"
MSVC_THREADS = "?get_num_threads@at@@YAHXZ"

LINES_OF_2_12 = (1335, 1768)
LINES_OF_2_13 = (1338, 1799)


def messages(lines, header="/venv/lib/torch/include/c10/core/TensorImpl.h"):
    text = 'x INTERNAL ASSERT FAILED at "{}":{}, please report a bug to PyTorch. \0'
    return "".join(text.format(header, line) for line in lines).encode()


class Names(bytearray):
    def __init__(self):
        super().__init__(b"\0")

    def add(self, name):
        self += name.encode("latin-1") + b"\0"
        return len(self) - len(name) - 1


def elf(imports=(), links=("libc10.so",), constants=b"", exports=(), weak=(), machine=62, **tags):
    names, titles = Names(), Names()
    rows = [(0, 0, 0), *((names.add(each), 0x10, 0) for each in imports)]
    rows += [(names.add(each), 0x20, 0) for each in weak]
    rows += [(names.add(each), 0x12, 4) for each in exports]
    entries = [(1, names.add(each)) for each in links]
    entries += [({"soname": 14, "runpath": 29}[tag], names.add(v)) for tag, v in tags.items()]
    sections = [
        (titles.add(".dynstr"), 3, names),
        (titles.add(".dynsym"), 11, b"".join(struct.pack("<IBxH16x", *row) for row in rows)),
        (titles.add(".dynamic"), 6, b"".join(struct.pack("<qQ", *e) for e in [*entries, (0, 0)])),
        (titles.add(".rodata"), 1, constants),
        (titles.add(".shstrtab"), 3, titles),
    ]
    body, table = b"", bytes(64)
    for title, kind, content in sections:
        table += struct.pack("<II16xQQI20x", title, kind, 64 + len(body), len(content), 1)
        body += content
    header = struct.pack("<HHI16xQ4xH4xHHH", 3, machine, 1, 64 + len(body), 64, 64, 6, 5)
    return b"\x7fELF\2\1\1".ljust(16, b"\0") + header + body + table


def pe(imports, constants=b"", exports=()):
    """`imports` has the names that are taken from each DLL."""
    start, data = 0x1000, bytearray(constants + bytes(8))

    def put(content):
        data.extend(bytes(-len(data) % 8) + content)
        return start + len(data) - len(content)

    descriptors = b""
    for library, symbols in imports.items():
        hints = [put(b"\0\0" + each.encode() + b"\0") for each in symbols]
        thunks = put(struct.pack(f"<{len(hints) + 1}Q", *hints, 0))
        descriptors += struct.pack("<I8xII", thunks, put(library.encode() + b"\0"), thunks)
    imported = (put(descriptors + bytes(20)), len(descriptors) + 20)
    directory = put(bytes(40))
    names = [put(each.encode() + b"\0") for each in exports]
    pointers = put(struct.pack(f"<{len(names)}I", *names))
    struct.pack_into("<24xI4xI4x", data, directory - start, len(names), pointers)
    exported = (directory, start + len(data) - directory)
    data += bytes(-len(data) % 512)
    optional = struct.pack("<H22xQII16xII44xI", 0x20B, 2**32, 0x1000, 512, 2**20, 512, 16)
    optional += struct.pack("<4I112x", *exported, *imported)
    head = b"MZ".ljust(60, b"\0") + struct.pack("<I4sHH12xHH", 64, b"PE", 0x8664, 1, 240, 0x2022)
    section = struct.pack("<8s4I12xI", b".rdata", len(data), start, len(data), 512, 0x40000040)
    return (head + optional + section).ljust(512, b"\0") + data


def macho(imports, constants=b"", exports=(), anywhere=(), processor=0x0100000C):
    """`imports` has the names that are taken from each library; those `anywhere` name none."""
    names, rows, commands = Names(), [], []
    for ordinal, (library, symbols) in enumerate(imports.items(), 1):
        commands.append((0xC, struct.pack("<I12x48s", 24, f"@rpath/{library}".encode())))
        rows += [(names.add(f"_{each}"), 1, ordinal << 8) for each in symbols]
    rows += [(names.add(f"_{each}"), 1, 0xFE00) for each in anywhere]
    rows += [(names.add(f"_{each}"), 0xF, 0) for each in exports]
    table = b"".join(struct.pack("<IBxH8x", *row) for row in rows)
    start = 1024
    section = struct.pack("<16s16s8xQI28x", b"__cstring", b"__TEXT", len(constants), start)
    commands.append((0x19, struct.pack("<16s40xI4x", b"__TEXT", 1) + section))
    at = start + len(constants)
    commands.append((2, struct.pack("<4I", at, len(rows), at + len(table), len(names))))
    packed = b"".join(struct.pack("<II", kind, 8 + len(body)) + body for kind, body in commands)
    header = struct.pack("<II4xIII8x", 0xFEEDFACF, processor, 6, len(commands), len(packed))
    return (header + packed).ljust(start, b"\0") + constants + table + names


def universal(*parts):
    head, body = struct.pack(">II", 0xCAFEBABE, len(parts)), b""
    for part in parts:
        head += part[4:8][::-1] + struct.pack(">4xII4x", 256 + len(body), len(part))
        body += part
    return head.ljust(256, b"\0") + body


def built_on(lines, *more, **options):
    """A usual Linux extension, with these assertions of TensorImpl.h."""
    return elf([CHECK_FAIL, UNDEFINED, *more], constants=messages(lines), **options)


def save(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def wheel(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, bytes(content))
    return path

def is_pointer(word):
    return word >> 62 == 0b10


def pack(address):
    return 0b101 << 61 | address


def unpack(word):
    return word % 2**61


def from_int(value, new_node):
    return pack(new_node(value)) if value < -(2**62) else value % 2**64

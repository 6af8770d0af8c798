"""A word's bits, and what they mean to a SymInt."""

import textwrap

from layout.abi import Release
from layout.decode.word import Word
from layout.render.terminal import WIDTH


def word_text(release: Release, word: Word) -> str:
    tag = release.traits.pointer_tag
    bits = " ".join(word.bits[i : i + 8] for i in range(0, 64, 8))
    ruler = "".join(f"{top:<9}" for top in range(63, 0, -8)).rstrip()
    marked = 2 if word.meaning == "integer" else len(tag)
    top = word.bits[:marked]
    read = {
        "integer": f"the plain integer {word.integer}. Only words that start with the bits 10, "
        "which are those below -2^62, are pointers.",
        "pointer": f"a tagged pointer to a node at {word.pointer}. The tag {tag} marks it, and "
        "the other bits are the address.",
        "bad tag": f"a bad tag. The bits 10 make it a pointer, but real ones start with {tag}. "
        f"torch would follow it to {word.pointer}.",
    }[word.meaning]
    stored = {
        "inline": "is stored inline, as this very word.",
        "constant node": "is below -2^62, so it is promoted: it goes in a constant node on the "
        f"heap, and the SymInt holds that node's address under the tag {tag}.",
        "throws": "is below -2^62, so this release cannot store it. The constructor throws.",
    }[word.stored_as]
    return "\n\n".join(
        [
            f"torch {release}: {word.word} = {word.integer}",
            f"  bit {ruler}\n      {bits}\n      {'^' * marked} top bits {top}",
            textwrap.fill(f"Found in a SymInt, this word is {read}", WIDTH),
            textwrap.fill(f"Given to a SymInt, the integer {word.integer} {stored}", WIDTH),
        ]
    )

import json

import pytest

TAGGED = 0xA00055D0C0DE1230


def word(cli, *argv):
    status, out, err = cli("word", *argv, "--json")
    assert (status, err) == (0, "")
    return json.loads(out)


@pytest.mark.parametrize(
    "spelling",
    [
        hex(TAGGED),
        hex(TAGGED).upper(),
        str(TAGGED),
        str(TAGGED - 2**64),
        hex(TAGGED - 2**64),
        f"\N{MINUS SIGN}{2**64 - TAGGED:,}",
        f"$1 = {{data_ = {TAGGED - 2**64}}}",
        f"0x7ffe12345678:\t{TAGGED:#x}\r\n",
        f"(long) {TAGGED:#x}ULL",
        "0xa00055d0`c0de1230",
        f"$3 = {{static MASK = 16140901064495857664, data_ = {TAGGED}, static IS_SYM = 1}}",
        f"rdi            {TAGGED:#x}  {TAGGED - 2**64}",
    ],
)
def test_spellings_of_one_word(cli, spelling):
    body = word(cli, spelling, "--torch", "2.13")
    assert (body["meaning"], body["pointer"]) == ("pointer", "0x55d0c0de1230")
    assert (body["schema"], body["release"], body["word"]) == (1, "2.13", hex(TAGGED))


@pytest.mark.parametrize(
    ("value", "release", "meaning", "stored_as"),
    [
        (-(2**62), "2.13", "integer", "inline"),
        (-(2**62) - 1, "2.13", "pointer", "constant node"),
        (-(2**63), "2.13", "bad tag", "constant node"),
        (-(2**63), "2.0", "bad tag", "throws"),
        (-(2**63), "1.13", "pointer", "throws"),
    ],
)
def test_meanings(cli, value, release, meaning, stored_as):
    body = word(cli, value, "--torch", release)
    assert (body["meaning"], body["stored_as"]) == (meaning, stored_as)
    out = cli("word", value, "--torch", release)[1]
    assert (meaning in " ".join(out.split()), f"torch {release}" in out) == (True, True)
    assert max(map(len, out.splitlines())) <= 80


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (str(2**64), "does not fit in 64 bits"),
        ("a00055d0c0de1230", "start a hexadecimal one with 0x"),
        ("0000000000000010", "could be decimal or hexadecimal"),
        ("$1 = {{data_ = 4}, {data_ = 3}}", "holds 2 words"),
        ("{a = 4, b = 3}", "not one decimal"),
        ("1 2", "not one decimal"),
        ("", "not one decimal"),
    ],
)
def test_bad_input(cli, text, cause):
    status, out, err = cli("word", text)
    assert (status, out) == (2, "")
    assert cause in err

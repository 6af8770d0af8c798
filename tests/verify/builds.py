"""Copies of the installed torch's c10, to patch and to pack."""

import shutil
import zipfile

from layout.abi import versions


def copy_of_installed(folder, *, version=None, library=True):
    """The headers, and perhaps libc10 and a version.py, in a new folder."""
    torch = versions.installed_folder()
    for part in ("include/c10", "include/torch/headeronly"):
        shutil.copytree(torch / part, folder / part)
    if library:
        (folder / "lib").mkdir()
        shutil.copy(torch / "lib/libc10.so", folder / "lib")
    if version:
        (folder / "version.py").write_text(f"__version__ = '{version}'\n")
    return folder


def patch(folder, header, replacements):
    """Make all the replacements at once, so that two strings can swap."""
    path = folder / "include" / header
    text = path.read_text()
    for number, old in enumerate(replacements):
        assert text.count(old) == 1, f"{old!r} is not in {header} exactly once"
        text = text.replace(old, f"\0{number}\0")
    for number, new in enumerate(replacements.values()):
        text = text.replace(f"\0{number}\0", new)
    path.write_text(text)


def swap(first, second):
    return {first: second, second: first}


def archive(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zip_:
        for name, content in members.items():
            zip_.writestr(name, content)
    return path


def files_in(folder, top):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {f"{top}/{path.relative_to(folder).as_posix()}": path.read_bytes() for path in found}

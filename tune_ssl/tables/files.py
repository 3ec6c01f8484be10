"""Opening a user's file as bytes or as text, also where it is compressed."""

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any

from tune_ssl.errors import InputError

MAX_ROW_CHARACTERS = 2**25
_CODECS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"\xfd7zXZ\0": lzma} | {b"BZh%d1AY" % n: bz2 for n in range(1, 10)}
_ZIP, _ZSTANDARD = b"PK\x03\x04", b"\x28\xb5\x2f\xfd"
_SPREADSHEET_PARTS = {"[Content_Types].xml", "mimetype"}
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zip")
_NOT_DATA = (".", "~$", "__macosx", "thumbs.db", "desktop.ini")


def visible_files(folder: Path) -> list[Path]:
    """Without hidden files, and those that an operating system or Office leaves about."""
    return [file for file in sorted(folder.rglob("*")) if file.is_file() and _is_data(file.relative_to(folder))]


def _is_data(path: PurePath) -> bool:
    return not any(part.lower().startswith(_NOT_DATA) for part in path.parts)


@contextlib.contextmanager
def unpacked(path: Path) -> Iterator[tuple[IO[bytes], str]]:
    """The content of a plain, gzip, bzip2 or xz file, or of a zip of one file; and that content's suffix."""
    try:
        with contextlib.ExitStack() as stack:
            file: IO[bytes] = stack.enter_context(path.open("rb"))
            name, start = PurePath(path), _start(file)
            if codec := next((codec for mark, codec in _CODECS.items() if start.startswith(mark)), None):
                file = stack.enter_context(codec.open(file))
                name = PurePath(path.stem) if path.suffix.lower() in COMPRESSED_SUFFIXES else name
            elif start.startswith(_ZIP) and (member := _only_member(file)):
                file, name = stack.enter_context(member), PurePath(member.name)
            if (start := _start(file)).startswith(_ZSTANDARD) or start[257:263] in (b"ustar\0", b"ustar "):
                raise InputError("it is a tar or Zstandard archive. Unpack it first.")
            yield file, name.suffix.lower()
    except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"it is a damaged compressed file or spreadsheet ({error}). Copy it again.") from error


def _start(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(512)
    file.seek(0)
    return start


def _only_member(file: IO[bytes]) -> IO[bytes] | None:
    """None for a spreadsheet, which is a zip too."""
    archive = zipfile.ZipFile(file)
    if _SPREADSHEET_PARTS.intersection(archive.namelist()):
        return None
    names = [each.filename for each in archive.infolist() if not each.is_dir() and _is_data(PurePath(each.filename))]
    if len(names) != 1:
        raise InputError(f"it is a zip of {len(names):,} files. Unpack it, and name the one to read.")
    try:
        return archive.open(names[0])
    except RuntimeError as error:  # It has a password, or a compression that `zipfile` lacks.
        raise InputError(f"it is a zip that can't be opened here ({error}). Unpack it first.") from error


@contextlib.contextmanager
def opened(path: Path, encoding: str | None) -> Iterator[IO[str]]:
    try:
        with unpacked(path) as (content, _):
            is_utf8 = codecs.lookup(encoding or "utf-8").name == "utf-8"
            file = io.TextIOWrapper(content, "utf-8-sig" if is_utf8 else encoding)
            # UTF-16 without its mark passes for UTF-8 that is half NULs.
            if (start := file.read(4096)).count("\0") > len(start) / 4:
                raise UnicodeError
            file.seek(0)
            yield file
    except UnicodeError as error:
        raise InputError(
            f"it is not {encoding or 'UTF-8'} text. Name its encoding, as in --encoding "
            f"{path}={'utf-8' if encoding else 'cp1252'}. Excel on Windows saves CSV as cp1252 in western Europe and "
            "the Americas, and Unicode text as utf-16."
        ) from error


def lines_of(file: IO[str]) -> Iterator[str]:
    """From the start. A small compressed file can hold a line that would fill the memory, and that is refused."""
    file.seek(0)
    for line in iter(partial(file.readline, MAX_ROW_CHARACTERS + 1), ""):
        if len(line) > MAX_ROW_CHARACTERS:
            raise InputError(f"it has a line of over {MAX_ROW_CHARACTERS:,} characters. Write one row a line.")
        yield line

"""Files in a local folder or at a URI, written so that a reader, or a crash, sees all of one or none."""

import contextlib
import os
import posixpath
import re
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pyarrow import fs

from tune_ssl.errors import InputError, StorageError

STUDIES_VARIABLE = "TUNE_SSL_STUDIES"
PARTIAL_SUFFIX = ".partial"
READ_ATTEMPTS = 20
_HARMLESS_OPTIONS = ("region", "scheme", "endpoint_override")
_WHOLE_UPLOADS = ("s3", "gcs", "abfs")
"""Object stores show a file only once all of it is there."""


@dataclass(frozen=True)
class StoragePath:
    """A path on a file system that `pyarrow.fs` opens."""

    system: fs.FileSystem
    path: str
    shown: str
    """As the user gave it, without any password."""
    query: str = ""
    """The options of its URI that are no secret, after a question mark."""

    @classmethod
    def of(cls, where: "str | os.PathLike[str] | StoragePath") -> "StoragePath":
        if isinstance(where, StoragePath):
            return where
        if "://" not in str(where):
            return cls(fs.LocalFileSystem(), local_path(where).resolve().as_posix(), local_path(where).as_posix())
        shown, mark, options = without_secrets(str(where)).partition("?")
        try:
            system, path = fs.FileSystem.from_uri(str(where))
        except (OSError, ValueError) as error:
            cause = str(error) if without_secrets(str(where)) == str(where) else "it is not a valid URI"
            raise InputError(
                f"Can't open {shown}: {cause}. Give a folder, or a URI such as s3://bucket/study."
            ) from None
        return cls(system, path.rstrip("/"), shown.rstrip("/"), mark + options)

    def __str__(self) -> str:
        return self.shown

    def __truediv__(self, name: str) -> "StoragePath":
        return replace(self, path=posixpath.join(self.path, name), shown=posixpath.join(self.shown, name))

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> "StoragePath":
        named = self.shown.endswith("/" + self.name)
        path = posixpath.dirname(self.path)
        return replace(self, path=path, shown=posixpath.dirname(self.shown) if named else path)

    @property
    def local(self) -> Path | None:
        return Path(self.path) if self.system.type_name == "local" else None

    def info(self) -> fs.FileInfo:
        with self._reachable():
            return self.system.get_file_info(self.path)

    def exists(self) -> bool:
        return self.info().type != fs.FileType.NotFound

    def files(self, recursive: bool = False) -> dict[str, fs.FileInfo]:
        """The files in this folder, by their path from it."""
        with self._reachable(), contextlib.suppress(NotADirectoryError):
            found = self.system.get_file_info(fs.FileSelector(self.path, allow_not_found=True, recursive=recursive))
            return {posixpath.relpath(info.path, self.path): info for info in found if info.is_file}
        return {}

    def folders(self) -> list[str]:
        """The names of the folders in this one."""
        with self._reachable():
            found = self.system.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return [info.base_name for info in found if info.type == fs.FileType.Directory]

    def read(self) -> bytes | None:
        """The file's content, or None if there is no such file."""
        with self._reachable(), contextlib.suppress(FileNotFoundError, NotADirectoryError):
            for _ in range(READ_ATTEMPTS):
                # An object store is asked for the size and then for that many bytes, and may get a new file between.
                with self.system.open_input_file(self.path) as file:
                    size, content = file.size(), file.read()
                if self.local or size == len(content) == self.system.get_file_info(self.path).size:
                    return content
            raise OSError("it is replaced faster than it can be read")
        return None

    def write(self, content: bytes) -> None:
        self.parent.write_files({self.name: content})

    def write_files(self, files: Mapping[str, bytes]) -> None:
        """Write files into this folder. None replaces its earlier version until all are on the disk."""
        partials = {name: self / f".{name}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}" for name in files}
        name = ""
        try:
            if self.system.type_name in _WHOLE_UPLOADS:
                for name, content in files.items():
                    (self / name)._put(content)
                return
            self.system.create_dir(self.path)
            try:
                for name, content in files.items():
                    partials[name]._put(content)
                for name, partial in partials.items():
                    self.system.move(partial.path, (self / name).path)
            except BaseException:
                for partial in partials.values():
                    partial.delete()
                raise
        except OSError as error:
            raise StorageError(
                f"Could not write {self / name}: {os.strerror(error.errno) if error.errno else error}. Results written "
                "so far are whole. Free some space (`tune-ssl cache --prune` can) or allow writing there, then run the "
                "same command again."
            ) from error

    def _put(self, content: bytes) -> None:
        with self.system.open_output_stream(self.path, compression=None) as stream:
            stream.write(content)
        if self.local:
            with self.local.open("rb+") as file:  # Windows syncs no handle that only reads.
                os.fsync(file.fileno())

    def delete(self) -> None:
        with contextlib.suppress(OSError):
            self.system.delete_file(self.path)

    @contextlib.contextmanager
    def _reachable(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(
                f"Could not read {self}: {error}. Check the connection and your access to it."
            ) from error


def studies_root() -> StoragePath:
    return StoragePath.of(os.environ.get(STUDIES_VARIABLE) or "studies")


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def local_path(given: "str | os.PathLike[str]") -> Path:
    """A path as a user gave it. It need not exist, but one that can't be asked about is refused."""
    try:
        (path := Path(given).expanduser()).resolve().exists()
    except (OSError, RuntimeError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"The path {str(given)[:80]!r} can't be used: {cause}. Check it, or give another.") from None
    return path


def without_secrets(where: str) -> str:
    """A URI without the key or signature that it may hold, for output and stored commands."""
    if "://" not in where:
        return where
    address, _, query = re.sub(r"://[^/@:]*:.*@", "://", where).partition("?")
    harmless = [option for option in query.split("&") if option.partition("=")[0] in _HARMLESS_OPTIONS]
    return "?".join([address, "&".join(harmless)]) if harmless else address

"""A user's own class as source text, which can be hashed and sent to workers."""

import ast
import importlib
import importlib.util
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from tune_ssl.errors import InputError
from tune_ssl.hashing import digest
from tune_ssl.spec.settings import parse_value

MAX_FILES = 500
_classes: dict[str, type] = {}


@dataclass(frozen=True)
class Code:
    path: str
    """As `module:Class`."""
    root: Path
    files: Mapping[str, bytes]
    """The module, and whatever it imports from under `root`, by their paths from there."""

    @classmethod
    def find(cls, path: str, folders: Sequence[Path]) -> "Code":
        """In the first of `folders` that has the module, or else on Python's own path. Nothing is run."""
        module = path.partition(":")[0]
        if module == "__main__":
            raise InputError(f"{path}: workers can't import a script or notebook. Put the class in a file of its own.")
        root = next((folder for folder in (*folders, *map(Path, sys.path)) if _file_of(module, folder)), None)
        if root is None:
            raise InputError(
                f"{path}: there is no {module.replace('.', '/')}.py in {', '.join(dict.fromkeys(map(str, folders)))} "
                "or on Python's path. Put it there, or install it."
            )
        # Beside an installed package lie all the others, which workers have too.
        only = module.partition(".")[0] if root.name in ("site-packages", "dist-packages") else None
        files: dict[str, bytes] = {}
        waiting = list(_with_parents(module))
        while waiting:
            name = waiting.pop()
            top, file = name.partition(".")[0], _file_of(name, root)
            if file and file not in files and top != "tune_ssl" and only in (None, top):
                files[file] = (root / file).read_bytes()
                waiting += (each for imported in _imports(root, file, files[file]) for each in _with_parents(imported))
            if len(files) > MAX_FILES:
                raise InputError(f"{path} imports over {MAX_FILES} files of {root}. Move it to a folder of its own.")
        return cls(path, root.resolve(), dict(sorted(files.items())))

    @cached_property
    def fingerprint(self) -> str:
        # Git changes line ends between systems.
        return digest(self.path, list(self.files), *(text.replace(b"\r\n", b"\n") for text in self.files.values()))

    def load(self) -> type:
        """The class as these files define it, whatever this process has imported or its disk holds."""
        if self.fingerprint not in _classes:
            finder, (module, _, name) = _Finder(self), self.path.partition(":")
            earlier = {each: sys.modules.pop(each) for each in finder.modules if each in sys.modules}
            sys.meta_path.insert(0, finder)
            try:
                found = getattr(importlib.import_module(module), name, None)
            finally:
                sys.meta_path.remove(finder)
                for each in finder.modules:
                    sys.modules.pop(each, None)
                sys.modules.update(earlier)
            if not isinstance(found, type):
                raise InputError(f"{self.path}: {module} has no class {name}. Check its spelling and letter case.")
            _classes[self.fingerprint] = found
        return _classes[self.fingerprint]


def check_trusted(codes: Iterable[Code], trusted: str | Sequence[str], named_by: object) -> None:
    """A study or model may come from anyone, so the code that it names runs only if the user names it too."""
    named = {parse_value("model", each) for each in ([trusted] if isinstance(trusted, str) else trusted)}
    if unnamed := {code.path: code for code in codes if code.path not in named}:
        files = dict.fromkeys(str(code.root / file) for code in unnamed.values() for file in code.files)
        options = shlex.join(word for path in unnamed for word in ("--trust-code", path))
        raise InputError(
            f"{named_by} needs to run {' and '.join(unnamed)}, from {', '.join(files)}. If you trust that code, add "
            f"{options}; or in Python, trust_code={list(unnamed)}."
        )


class _Finder(MetaPathFinder, SourceLoader):  # type: ignore[misc]
    def __init__(self, code: Code):
        self._code = code
        self._files = {_module_of(file): file for file in code.files}
        self.modules = {each for name in self._files for each in _with_parents(name)}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in self._files:
            return importlib.util.spec_from_loader(name, self)
        return ModuleSpec(name, None, is_package=True) if name in self.modules else None

    def get_filename(self, name: str) -> str:
        return str(self._code.root / self._files[name])

    def get_data(self, path: str) -> bytes:
        return self._code.files[Path(path).relative_to(self._code.root).as_posix()]


def _file_of(module: str, root: Path) -> str | None:
    stem = module.replace(".", "/")
    return next((file for file in (f"{stem}/__init__.py", f"{stem}.py") if (root / file).is_file()), None)


def _module_of(file: str) -> str:
    return file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _with_parents(module: str) -> Iterator[str]:
    while module:
        yield module
        module = module.rpartition(".")[0]


def _imports(root: Path, file: str, source: bytes) -> Iterator[str]:
    """Every name that may be a module which the file imports."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{root / file} is not valid Python: {error}.") from error
    package = file.split("/")[:-1]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package[: max(0, len(package) + 1 - node.level)] if node.level else []
            yield from (".".join([*start, *filter(None, [node.module]), alias.name]) for alias in node.names)

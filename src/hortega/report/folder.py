"""The output folder, which changes all at once or not at all, and never at a user's expense.

A manifest records the hash of each file that Hortega wrote. A rerun replaces or removes only the
files that still have that hash. Every other file is the user's, and a new file that would take
its name is given another.
"""

import hashlib
import itertools
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from hortega.core.errors import InputError, warn
from hortega.core.storage import PathLike, read_bytes

PAGE = "report.html"
FIGURES = "figures"
MANIFEST = ".hortega-manifest.json"
VERSION = 1

_MANIFEST_LIMIT = 10_000_000
_OWN_NAME = re.compile(rf"({FIGURES}/)?\w[\w.-]*")


class Folder:
    """A place for results. Make it before the long work: it refuses a path that cannot be used.

    `inputs` are files that the work reads. They are left alone, even if Hortega wrote them.
    """

    def __init__(self, path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
        if not isinstance(path, str | os.PathLike) or "\0" in str(path) or not str(path):
            raise InputError(f"The output folder must be a path, not {path!r:.60}.")
        self.path = Path(path).expanduser()
        self._inputs = {os.path.realpath(file) for file in inputs}
        with self._explaining():
            nearest = next(p for p in (self.path, *self.path.parents) if os.path.lexists(p))
            for folder in (nearest, self.path / FIGURES):
                if os.path.lexists(folder):
                    Path(tempfile.mkdtemp(prefix=".hortega-", dir=folder)).rmdir()
            if os.path.lexists(self.path / PAGE) and PAGE not in self._own_files():
                raise InputError(
                    f"{self.path / PAGE} was not written by Hortega, or has been edited since, "
                    "so it will not be replaced. Move it, or choose another output folder."
                )

    def free_names(self, wanted: Iterable[str]) -> list[str]:
        """A distinct name for each wanted file: its own, unless a file of the user's has it."""
        with self._explaining():
            own = self._own_files()
        taken: set[str] = set()
        names = []
        for name in map(portable, wanted):
            stem, dot, suffix = name.rpartition(".") if "." in name else (name, "", "")
            numbered = (f"{stem}-{number}{dot}{suffix}" for number in itertools.count(2))
            free = next(
                option
                for option in itertools.chain([name], numbered)
                if option.casefold() not in taken
                and (option in own or not os.path.lexists(self.path / option))
            )
            if free != name and name.casefold() not in taken:
                warn(f"{self.path / name} is yours, and was kept. The new one is {free}.")
            taken.add(free.casefold())
            names.append(free)
        return names

    def replace(self, files: Mapping[str, bytes]) -> None:
        """Put `files`, named by `free_names`, in place of the earlier results."""
        with self._explaining():
            self.path.mkdir(parents=True, exist_ok=True)
            stage = Path(tempfile.mkdtemp(prefix=".hortega-", dir=self.path))
            try:
                own = self._own_files()
                hashes = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
                # With the earlier hashes too, files are still known if the swap loses power.
                manifest = {"version": VERSION, "files": hashes, "earlier": own}
                incoming = {MANIFEST: json.dumps(manifest, indent=1).encode(), **files}
                for number, content in enumerate(incoming.values()):
                    (stage / str(number)).write_bytes(content)
                self._swap(stage, list(incoming), [*own, MANIFEST])
            finally:
                shutil.rmtree(stage, ignore_errors=True)

    def _swap(self, stage: Path, incoming: list[str], outgoing: list[str]) -> None:
        """Rename the old files out and the staged ones in, and undo it all if that is cut short."""
        moves = []
        for number, name in enumerate(dict.fromkeys([*incoming, *outgoing])):
            if name in outgoing and (self.path / name).exists():
                moves.append((self.path / name, stage / f"old-{number}"))
            if number < len(incoming):
                moves.append((stage / str(number), self.path / name))
        begun = []
        try:
            for source, target in moves:
                if os.path.lexists(target):
                    raise FileExistsError(f"{target} appeared while the results were being made")
                target.parent.mkdir(exist_ok=True)
                begun.append((source, target))
                source.rename(target)
        except BaseException:
            for source, target in reversed(begun):
                with suppress(FileNotFoundError):
                    target.rename(source)
            raise

    def _own_files(self) -> dict[str, str]:
        """The hash of each file that Hortega wrote here and that nobody has changed."""
        file = self.path / MANIFEST
        if not os.path.lexists(file):
            return {}
        try:
            manifest = json.loads(read_bytes(file, _MANIFEST_LIMIT))
            if manifest["version"] != VERSION:
                raise ValueError
            recorded = [*manifest["files"].items(), *manifest["earlier"].items()]
        except ValueError, KeyError, TypeError, AttributeError, RecursionError:
            raise InputError(
                f"{file} is damaged, or from another version of Hortega, so earlier results "
                "cannot be told from your own files. Choose another output folder."
            ) from None
        return {
            name: digest
            for name, digest in recorded
            if _OWN_NAME.fullmatch(name) and self._is_unchanged(self.path / name, digest)
        }

    def _is_unchanged(self, file: Path, digest: str) -> bool:
        if file.is_symlink() or not file.is_file() or os.path.realpath(file) in self._inputs:
            return False
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest() == digest

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"Cannot write results to {self.path}: {error.strerror or error}. "
                "What was there is unchanged."
            ) from error


def portable(name: str) -> str:
    """A name that every file system takes, and that cannot lead out of the folder."""
    folder = f"{FIGURES}/" if name.startswith(f"{FIGURES}/") else ""
    plain = re.sub(r"[^\w.-]+", "-", name.removeprefix(folder))
    return folder + (plain[-80:].lstrip(".-") or "file")

"""The folder, bucket or HDFS directory that holds an archive."""

import os
import posixpath
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, Final
from urllib.parse import urlsplit

import pyarrow as arrow
from pyarrow import fs

from store.archive import ArchiveError

_UNLISTED: Final = "_unlisted"
"""Files wait here before they are listed, and after. Spark and Trino pass over a name that begins like this."""


class Place:
    """Paths are relative to its root."""

    def __init__(self, location: str) -> None:
        self.location, self._local = location, "://" not in location
        with self.failing("open"):
            found: tuple[Any, str] = (fs.LocalFileSystem(), location) if self._local else _remote(location)
        self._files, self._root = found

    def open(self, path: str) -> Any:
        """A snapshot can still need a file that has been retired since."""
        try:
            return self._files.open_input_file(self._full(path))
        except FileNotFoundError:
            return self._files.open_input_file(self._full(_unlisted(path)))

    def put(self, path: str, content: bytes) -> None:
        """The file appears whole or not at all, and is durable when this returns."""
        draft, final = self._full(_unlisted(path)), self._full(path)
        with self.failing(f"write {path} in"):
            if self._local:
                self._put_locally(Path(draft), Path(final), content)
                return
            with self._files.open_output_stream(draft, compression=None) as file:
                file.write(content)
            self._make_folder_for(final)
            self._files.move(draft, final)

    def hide(self, path: str) -> None:
        with self.failing(f"move {path} in"):
            if self._exists(path):
                self._make_folder_for(self._full(_unlisted(path)))
                with suppress(FileNotFoundError):  # Another archiver was quicker.
                    self._files.move(self._full(path), self._full(_unlisted(path)))

    def keep_only(self, paths: Collection[str]) -> int:
        """Show just these files to other tools. Returns how many others were hidden."""
        with self.failing("tidy"):
            found = self._files.get_file_info(fs.FileSelector(self._full("v1"), allow_not_found=True, recursive=True))
            shown = {posixpath.relpath(each.path, self._root) for each in found if each.extension == "parquet"}
            for path in set(paths) - shown:
                self._make_folder_for(self._full(path))
                self._files.move(self._full(_unlisted(path)), self._full(path))
        for path in (others := shown - set(paths)):
            self.hide(path)
        return len(others)

    def has(self, path: str, size: int) -> bool:
        return size in (self.size(path), self.size(_unlisted(path)))

    def delete(self, path: str) -> None:
        with self.failing(f"delete {path} in"):
            for each in filter(self._exists, (path, _unlisted(path))):
                with suppress(FileNotFoundError):
                    self._files.delete_file(self._full(each))

    def size(self, path: str) -> int | None:
        with self.failing("read"):
            size: int | None = self._files.get_file_info(self._full(path)).size
        return size

    @contextmanager
    def failing(self, action: str) -> Iterator[None]:
        try:
            yield
        except (OSError, arrow.ArrowException) as error:
            cause = " ".join(str(getattr(error, "strerror", None) or error).split()).rstrip(".")
            raise ArchiveError(
                f"Cannot {action} the archive {self.location}: {cause}. Check its address, rights and free space."
            ) from error

    def _exists(self, path: str) -> bool:
        return self.size(path) is not None

    def _full(self, path: str) -> str:
        return posixpath.join(self._root, path)

    def _make_folder_for(self, full: str) -> None:
        if self._local:
            self._make_locally(Path(full).parent)
        elif self._files.type_name != "s3":  # S3 has no folders.
            self._files.create_dir(posixpath.dirname(full))

    def _put_locally(self, draft: Path, final: Path, content: bytes) -> None:
        for folder in (draft.parent, final.parent):
            self._make_locally(folder)
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, self._mode() & 0o666)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(final)
        _sync(final.parent)

    def _make_locally(self, folder: Path) -> None:
        if not folder.is_dir():
            self._make_locally(folder.parent)
            folder.mkdir(self._mode(), exist_ok=True)
            _sync(folder.parent)

    def _mode(self) -> int:
        """Only the owner may read, unless the root's setgid bit shares it with a group."""
        root = Path(self._root)
        return 0o750 if root.exists() and root.stat().st_mode & stat.S_ISGID else 0o700


@cache
def _remote(location: str) -> Any:
    if location.startswith("hdfs://"):
        url, private = urlsplit(location), {"fs.permissions.umask-mode": "077"}
        return fs.HadoopFileSystem(url.hostname or "default", url.port or 0, extra_conf=private), url.path
    return fs.FileSystem.from_uri(location)


def _unlisted(path: str) -> str:
    return f"{_UNLISTED}/{posixpath.basename(path).removesuffix('.parquet')}"


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

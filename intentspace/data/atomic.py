"""Replace a file, or a set of files in a directory, in one step: a kill or a full disk leaves the old ones intact."""

import ctypes
import os
import secrets
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from errno import EDQUOT, EFBIG, ENOSPC
from pathlib import Path


@contextmanager
def atomic_file(path: str | Path) -> Iterator[Path]:
    """Yield an empty temporary file that replaces `path` if the block succeeds.

    Args:
        path: The file to write. It keeps its mode. A device or a pipe is yielded as it is.
    """
    path = Path(path)
    if path.is_dir():
        raise IsADirectoryError(f"{path}: is a directory; name a file to write")
    if is_stream(path):
        yield path
        return
    with _create_sibling(path, is_directory=False) as temporary_path:
        with suppress(OSError):  # the file is new, or the file system has no modes
            shutil.copymode(path, temporary_path)
        yield temporary_path
        _sync_file(temporary_path)
        temporary_path.replace(path.resolve())


@contextmanager
def atomic_directory(path: str | Path, obsolete: Collection[str] = ()) -> Iterator[Path]:
    """Yield an empty staging directory whose files, if the block succeeds, replace those of the same name in `path`.

    Args:
        path: The output directory. Everything else in it is kept. The new files get the umask's mode.
        obsolete: Relative paths in `path` to remove in the same step.
    """
    path, target = Path(path), Path(path).resolve()
    _check_replaceable(path)
    with _create_sibling(path, is_directory=True) as staging_directory:
        file_mode = staging_directory.stat().st_mode & 0o666
        yield staging_directory
        for file in _list_files(staging_directory):
            with suppress(OSError):  # the file system has no modes
                file.chmod(file_mode)
            _sync_file(file)
        if not target.exists():
            staging_directory.rename(target)
            return
        # Several renames are not atomic, so an updated clone stands at `path` while the original is updated. The
        # original then returns with its inode, owner and ACLs, and with any file created in it in the meantime.
        with _clone_directory(path) as sibling:
            for _ in ("clone", "original"):
                _update_directory(sibling, staging_directory, obsolete)
                _exchange_directories(sibling, target)


def check_output_directory(path: str | Path) -> None:
    """Raise now the error that `atomic_directory` would raise after the work.

    Args:
        path: The output directory, which need not exist.
    """
    _check_replaceable(path := Path(path))
    with _clone_directory(path) if path.exists() else _create_sibling(path, is_directory=True):
        pass


def is_stream(path: Path) -> bool:
    """Return whether `path` is a device, a pipe or an open descriptor, which can be written but not replaced."""
    if path.absolute().as_posix().startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")):
        return True
    return path.exists() and not path.is_file() and not path.is_dir()


def _check_replaceable(path: Path) -> None:
    if path.exists() and not path.is_dir():
        raise NotADirectoryError(f"{path}: is not a directory")
    if os.path.ismount(path.resolve()) or (os.name == "nt" and Path.cwd().is_relative_to(path.resolve())):
        raise ValueError(f"{path}: a mount point or a directory in use cannot be replaced; name a directory inside it")


@contextmanager
def _create_sibling(path: Path, is_directory: bool) -> Iterator[Path]:
    """Yield an empty hidden file or directory beside the resolved `path`, and remove it afterwards."""
    target = path.resolve()
    sibling = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.partial")
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"{path}: is read-only")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            target.lstat()  # raises for a name that is too long
        (sibling.mkdir if is_directory else sibling.touch)(exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        yield sibling
    except OSError as error:
        if error.errno in (ENOSPC, EDQUOT, EFBIG):  # these name no file, or only the sibling
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        with suppress(OSError):
            _remove_path(sibling)


@contextmanager
def _clone_directory(path: Path) -> Iterator[Path]:
    with _create_sibling(path, is_directory=True) as clone:
        try:
            shutil.copytree(path, clone, symlinks=True, copy_function=_link_file, dirs_exist_ok=True)
        except shutil.Error as error:
            raise OSError(f"{path}: cannot preserve its contents: {error.args[0][0][2]}") from None
        yield clone


def _update_directory(directory: Path, staging_directory: Path, obsolete: Collection[str]) -> None:
    for name in obsolete:
        removed = Path(os.path.normpath(directory / name))
        if not removed.parent.resolve().is_relative_to(directory):
            raise ValueError(f"`obsolete` names {name!r}, which is outside the output directory")
        _remove_path(removed)
    for file in _list_files(staging_directory):
        destination = directory / file.relative_to(staging_directory)
        destination.parent.mkdir(parents=True, exist_ok=True)
        destination.unlink(missing_ok=True)
        _link_file(file, destination)


def _list_files(directory: Path) -> list[Path]:
    return [file for file in directory.rglob("*") if file.is_file()]


def _link_file(source: str | Path, destination: str | Path) -> None:
    try:
        os.link(source, destination)
    except OSError:  # the file system has no hard links, or the file has another owner
        shutil.copy2(source, destination)


def _remove_path(path: Path) -> None:
    if not path.is_dir(follow_symlinks=False):
        path.unlink(missing_ok=True)
        return
    for directory, _, _ in path.walk():
        with suppress(OSError):
            directory.chmod(0o700)  # entries cannot be removed from a read-only directory
    shutil.rmtree(path)


def _sync_file(file: Path) -> None:
    """Without `fsync`, a power failure could keep the new name and lose the contents."""
    with file.open("rb" if os.name == "posix" else "rb+") as opened:
        os.fsync(opened.fileno())


def _exchange_directories(sibling: Path, target: Path) -> None:
    """Swap two directories: atomically on Linux, and elsewhere with `target` absent between two renames."""
    at_fdcwd, rename_exchange = -100, 2
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None) if os.name == "posix" else None
    if renameat2 and not renameat2(at_fdcwd, bytes(sibling), at_fdcwd, bytes(target), rename_exchange):
        return
    backup = sibling.with_suffix(".backup")
    try:
        target.rename(backup)
        sibling.rename(target)
    finally:
        if backup.exists():
            backup.rename(sibling if target.exists() else target)

"""Tells a trace from another tool's file, and from a later one that has taken its name."""

from contextlib import suppress
from pathlib import Path

# The header and the first frame, which has the checksum of the run's start. They stay as it grows.
HEAD_BYTES = 60
MAGIC = b"\x89GPREC"


def are_foreign(paths: list[Path]) -> bool:
    """Whether all of these exist, and none is a trace or a folder with one."""
    found = recordings(paths).items()
    return all(path.exists() for path in paths) and not any(
        path.suffix == ".gpt" or head.startswith(MAGIC) for path, (_, head) in found
    )


def recordings(paths: list[Path]) -> dict[Path, tuple[int, bytes]]:
    """The inode and first bytes of each trace. It is for ganalyze to refuse an unreadable one."""
    found = {}
    for path in paths:
        for trace in path.glob("*.gpt") if path.is_dir() else [path]:
            with suppress(OSError):
                if trace.is_file():
                    with trace.open("rb") as file:
                        found[trace] = (trace.stat().st_ino, file.read(HEAD_BYTES))
    return found

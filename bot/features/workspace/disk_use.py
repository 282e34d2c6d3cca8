"""How much of its quota a workspace uses. A job's supervisor loads this too, so it imports nothing but `os`."""

import os

MIN_ENTRY_BYTES = 4096
MAX_DEPTH = 100


def bytes_used(folder: int, enough: float = float("inf"), depth: int = MAX_DEPTH) -> int:
    """Add up what is in the open folder, following no links. Counting stops beyond `enough`."""
    total = 0
    with os.scandir(folder) as entries:
        for entry in entries:
            try:
                found = entry.stat(follow_symlinks=False)
                total += max(found.st_size, found.st_blocks * 512, MIN_ENTRY_BYTES)
                if depth and entry.is_dir(follow_symlinks=False):
                    child = os.open(entry.name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
                    try:
                        total += bytes_used(child, enough - total, depth - 1)
                    finally:
                        os.close(child)
            except OSError:
                continue  # a job has just removed it, or made it unreadable
            if total > enough:
                break
    return total

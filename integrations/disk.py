"""A full disk, which is a passing fault: the work goes on when there is room again."""

import errno
import re
import shutil
from contextlib import suppress
from pathlib import Path

from council_bot.errors import Unavailable

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
SAYS_NO_ROOM = re.compile(  # in the output of git, cp or a shell
    r"No space left on device|Disk quota exceeded|File too large|File size limit|Out of disks"
)
FULL_BYTES = 1024 * 1024  # with less than this free, a disk counts as full


def is_full(place: Path) -> bool:
    with suppress(OSError):
        return shutil.disk_usage(place).free < FULL_BYTES
    return False


def disk_full(place: Path | str) -> Unavailable:
    return Unavailable(f"The disk that holds {place} is full. Free some space on it.")


def raise_if_full(error: OSError, place: Path | str) -> None:
    if error.errno in NO_ROOM:
        raise disk_full(place) from None

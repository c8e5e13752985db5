"""Finding processes."""

from contextlib import suppress

import psutil


def family(pid):
    with suppress(psutil.NoSuchProcess):
        return [parent := psutil.Process(pid), *parent.children(recursive=True)]
    return []

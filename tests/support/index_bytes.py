"""All that someone with the index's files could read in them."""

import re
import zlib
from contextlib import suppress

from stream_fusion.web.index.compression import compress, decompress

HEADER = compress(b"")[:6]  # It names the dictionary, so little else looks like it.


def readable_bytes(files):
    """The files' bytes, and each compressed value in them, whether or not a row still has it."""
    parts = [stored := b"".join(each.read_bytes() for each in files if each.is_file())]
    for found in re.finditer(re.escape(HEADER), stored):
        with suppress(zlib.error):
            parts.append(decompress(stored[found.start() : found.start() + 8192]))
    return b"".join(parts)

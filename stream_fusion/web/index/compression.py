"""Compresses the index's longest JSON values, which shrinks them to about a fifth."""

import zlib

# A value is too short to repeat much, so zlib starts from the text that most of them share. Stored
# values cannot be read without it, so it must never change.
_DICTIONARY = (
    b'{"version":1,"changes":[["",null,"",false]],"is_first":true,"joined":'
    b'{"cluster_id":"","version":1,"model":"","values":{"},"evidence":{"facts":{},"members":[],'
    b'"members_total":,"alternatives":[{"value":"","confidence":0.0}],"records_total":1,'
    b'"alternatives_total":0},"":{"confidence":0.9,"decided_by":"model",'
    b'"records":[{"source":"","record_id":"'
)


def compress(data: bytes) -> bytes:
    """Compress a value, with a small window and small tables, which are quick to set up."""
    compressor = zlib.compressobj(level=1, wbits=12, memLevel=5, zdict=_DICTIONARY)
    return compressor.compress(data) + compressor.flush()


def decompress(data: bytes) -> bytes:
    """Return the value that `compress` was given.

    >>> decompress(compress(b"[1]"))
    b'[1]'
    """
    return zlib.decompressobj(zdict=_DICTIONARY).decompress(data)

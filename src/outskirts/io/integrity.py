"""Telling a damaged stored file before HDF5, which can hang or read zeros, is shown it."""

import hashlib
import io
import math
import re
from typing import IO

import h5py

HEADER = 512  # bytes that HDF5 leaves free at the start of a file, as its "user block"
_HDF5 = b"\x89HDF\r\n\x1a\n"


def seal(stream: IO[bytes]) -> None:
    """Put the checksum of all that follows the header into the header."""
    header = _header(stream)
    stream.seek(0)
    stream.write(header)


def verify(stream: IO[bytes]) -> None:
    """Raise `OSError` if the file is damaged."""
    start = stream.read(HEADER)
    if start.startswith(_HDF5):
        _inspect(start + stream.read())
    elif start != _header(stream):
        raise OSError("it has no checksum that matches its contents")


def _header(stream: IO[bytes]) -> bytes:
    digest = hashlib.sha256()
    stream.seek(HEADER)
    while block := stream.read(2**20):
        digest.update(block)
    return f"Outskirts sha256 {digest.hexdigest()}".ljust(HEADER - 1).encode() + b"\n"


def _inspect(image: bytes) -> None:
    """Format version 1 has no checksum, so look for the marks that lost blocks leave."""
    # HDF5 keeps text in "global heaps", and never leaves one that has an entry of no length.
    for heap in re.finditer(rb"GCOL\x01\0\0\0(.{8})", image, re.DOTALL):
        at, end = heap.end(), min(heap.start() + int.from_bytes(heap[1], "little"), len(image))
        while at + 16 <= end:
            size = int.from_bytes(image[at + 8 : at + 16], "little")
            at += size if image[at : at + 2] == b"\0\0" else 16 + -(-size // 8) * 8
            if size == 0:
                raise OSError("some of its text is blank")
    blanks = [run.span() for run in re.finditer(rb"\0{500,}", image)]

    def check(name: str, array: h5py.HLObject) -> None:
        if not isinstance(array, h5py.Dataset) or array.size == 0:
            return
        start, size = array.id.get_offset(), array.id.get_storage_size()
        if array.chunks:  # each chunk has a checksum of its own, but a lost one reads as zeros
            counts = (-(-n // chunk) for n, chunk in zip(array.shape, array.chunks, strict=True))
            lost = not array.compression or array.id.get_num_chunks() != math.prod(counts)
        else:
            lost = not start
        if start and "/arrays/" in name and array.dtype.itemsize >= 4:  # a model's fitted numbers
            blank = max((min(b, start + size) - max(a, start) for a, b in blanks), default=0)
            lost = blank >= min(6 * array.dtype.itemsize, size)
        if lost:
            raise OSError(f"part of {name} is blank")

    with h5py.File(io.BytesIO(image)) as file:
        file.visititems(check)

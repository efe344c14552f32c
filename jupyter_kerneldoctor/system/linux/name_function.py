"""A program: prints, as JSON, the function at each OFFSET of the 64-bit ELF file LIBRARY.

The file is not ours and demangling can crash, so this does not run in the server.
"""

import ctypes
import json
import mmap
import struct
import sys
from collections.abc import Iterator

_LOADED_SEGMENT = 1
_SYMBOL_TABLES = (2, 11)
_FUNCTION = 2


def address_of(elf: mmap.mmap, offset: int) -> int:
    segments_at, count = struct.unpack_from("<Q16xH", elf, 32)
    segments = struct.iter_unpack("<I4x2Q8xQ16x", elf[segments_at : segments_at + 56 * count])
    return next(
        int(loaded_at + offset - start)
        for kind, start, loaded_at, size in segments
        if kind == _LOADED_SEGMENT and start <= offset < start + size
    )


def functions_at(elf: mmap.mmap, offsets: list[int]) -> Iterator[tuple[int, bytes, bool]]:
    """Each with its offset, and whether that is the function's last byte."""
    addresses = {address_of(elf, offset): offset for offset in offsets}
    lowest, highest = min(addresses), max(addresses)
    sections_at, count = struct.unpack_from("<Q12xH", elf, 40)
    table = elf[sections_at : sections_at + 64 * count]
    sections = list(struct.iter_unpack("<4xI16x2QI20x", table))
    for kind, start, size, names_section in sections:
        symbols = elf[start : start + size] if kind in _SYMBOL_TABLES else b""
        for name, info, value, length in struct.iter_unpack("<IB3x2Q", symbols):
            if info & 15 == _FUNCTION and value <= highest and lowest < value + length:
                for address in [each for each in addresses if value <= each < value + length]:
                    at = name + sections[names_section][1]
                    symbol = elf[at : elf.find(b"\0", at)]
                    yield addresses.pop(address), symbol, address == value + length - 1


def demangled(symbol: bytes) -> bytes:
    if not symbol.startswith(b"_Z"):
        return symbol
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    return bytes(demangle(symbol, None, None, None) or symbol)


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as file:
        library = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    found = functions_at(library, [int(offset) for offset in sys.argv[2:]])
    names = [(at, demangled(name).decode(errors="replace")[:500], end) for at, name, end in found]
    json.dump(names, sys.stdout)

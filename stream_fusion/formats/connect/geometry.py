"""Convert Debezium's geometries from well-known binary (WKB) to well-known text (WKT).

Shapely is not used, because it cannot read the curves and surfaces that PostGIS stores.
"""

import struct
from collections.abc import Callable
from io import BytesIO

_NAMES = {
    1: "POINT", 2: "LINESTRING", 3: "POLYGON", 4: "MULTIPOINT", 5: "MULTILINESTRING",
    6: "MULTIPOLYGON", 7: "GEOMETRYCOLLECTION", 8: "CIRCULARSTRING", 9: "COMPOUNDCURVE",
    10: "CURVEPOLYGON", 11: "MULTICURVE", 12: "MULTISURFACE", 15: "POLYHEDRALSURFACE", 16: "TIN",
    17: "TRIANGLE",
}  # fmt: skip
_LINES, _POLYGONS, _COLLECTION = (2, 8), (3, 17), 7
_HAS_Z, _HAS_M, _HAS_SRID = 1 << 31, 1 << 30, 1 << 29  # PostGIS's flags. ISO adds thousands.


def well_known_text(wkb: bytes) -> str:
    """Return the WKT of a geometry in WKB.

    >>> well_known_text(bytes.fromhex("0101000000000000000000f83f0000000000000040"))
    'POINT(1.5 2)'
    """
    try:
        return _shape(BytesIO(wkb), is_named=True)
    except struct.error:
        raise ValueError("The shape is cut short") from None


def _shape(data: BytesIO, is_named: bool) -> str:
    """Read one geometry, and return its text. `is_named` forces its type name in front."""
    order = "<" if data.read(1) == b"\1" else ">"

    def number() -> int:
        return int(struct.unpack(f"{order}I", data.read(4))[0])

    def listed(read: Callable[[], str]) -> str:
        parts = [read() for _ in range(number())]
        return f"({','.join(parts)})" if parts else " EMPTY"

    def point() -> str:
        coordinates = struct.unpack(f"{order}{2 + len(axes)}d", data.read(8 * (2 + len(axes))))
        return " ".join(repr(coordinate).removesuffix(".0") for coordinate in coordinates)

    code = number()
    thousands, kind = divmod(code & 0xFFFF, 1000)
    axes = "Z" * bool(code & _HAS_Z or thousands & 1) + "M" * bool(code & _HAS_M or thousands & 2)
    if code & _HAS_SRID:
        number()
    if kind == 1:
        body = " EMPTY" if "nan" in (place := point()) else f"({place})"
    elif kind in _LINES:
        body = listed(point)
    elif kind in _POLYGONS:
        body = listed(lambda: listed(point))
    else:
        body = listed(lambda: _shape(data, is_named=kind == _COLLECTION))
    name = _NAMES[kind] + f" {axes} " * bool(axes)
    return name + body if is_named or _COLLECTION < kind < 16 else body

"""Describes the coordinate reference systems and units that a scan declares."""

from dataclasses import dataclass, replace
from functools import cache

from pyproj import CRS
from pyproj.crs import Datum, VerticalCRS
from pyproj.exceptions import CRSError

from viewer.core.errors import UsageError
from viewer.geo.datums import ELLIPSOIDAL, UNKNOWN_DATUM, get_datum_label
from viewer.geo.proj import is_on_wgs_84


@dataclass(frozen=True)
class SpatialReference:
    """Each field has its default value unless the scan declares it."""

    horizontal_crs: CRS | None = None
    """A projected, geographic or geocentric CRS."""
    vertical_crs: CRS | None = None
    """The CRS of the heights, unless they are ellipsoidal or not declared."""
    is_ellipsoidal: bool = False
    height_unit_meters: float | None = None
    """The length of the unit of z. It is negative for depths."""
    horizontal_unit_meters: float | None = None
    """The length of the unit of x and y, if the file declares one separately from `horizontal_crs`."""

    @classmethod
    def from_crs(cls, crs: CRS) -> SpatialReference:
        horizontal_crs, *vertical_crs_list = crs.sub_crs_list or [crs]
        if horizontal_crs.is_geocentric:
            return cls(horizontal_crs, is_ellipsoidal=True)
        if not (horizontal_crs.is_projected or horizontal_crs.is_geographic):
            axes = horizontal_crs.axis_info if horizontal_crs.is_engineering else []
            has_unit = axes and axes[0].unit_name.lower() != "unknown"
            return cls(horizontal_unit_meters=axes[0].unit_conversion_factor if has_unit else None)
        if len(crs.axis_info) < 3 and not vertical_crs_list:
            return cls(horizontal_crs)
        height_axis = (vertical_crs_list[0] if vertical_crs_list else horizontal_crs).axis_info[-1]
        unit_meters = height_axis.unit_conversion_factor * (-1 if height_axis.direction == "down" else 1)
        if not vertical_crs_list:
            return cls(horizontal_crs.to_2d(), is_ellipsoidal=True, height_unit_meters=unit_meters)
        reference = cls.from_vertical_crs(vertical_crs_list[0])
        return replace(reference, horizontal_crs=horizontal_crs, height_unit_meters=unit_meters)

    @classmethod
    def from_vertical_crs(cls, vertical_crs: CRS) -> SpatialReference:
        """Interpret `vertical_crs`, which writers also use to declare ellipsoidal heights or only a unit."""
        name = vertical_crs.name.lower()
        if "ellipsoid" in name or name.startswith(("unknown", "unnamed")):
            return cls(is_ellipsoidal="ellipsoid" in name)
        return cls(vertical_crs=vertical_crs)

    @property
    def has_height_datum(self) -> bool:
        return self.is_ellipsoidal or self.vertical_crs is not None

    @property
    def height_datum(self) -> str:
        """The label of the datum of the file's heights."""
        crs = self.horizontal_crs
        if not (self.is_ellipsoidal and crs):
            return get_datum_label(self.vertical_crs.name) if self.vertical_crs else UNKNOWN_DATUM
        if crs.is_geocentric or is_on_wgs_84(crs):
            return ELLIPSOIDAL
        return f"{(crs.geodetic_crs or crs).name} ellipsoid"

    @property
    def projected_unit_meters(self) -> float | None:
        """The length of the file's unit of x and y, if `horizontal_crs` is projected."""
        if not (self.horizontal_crs and self.horizontal_crs.is_projected):
            return None
        return self.horizontal_unit_meters or self.horizontal_crs.axis_info[0].unit_conversion_factor

    @property
    def axis_scales(self) -> tuple[float, float, float]:
        """The factors that convert x and y to the unit of `horizontal_crs`, and z to meters upward."""
        crs, unit_meters = self.horizontal_crs, self.projected_unit_meters
        scale = unit_meters / crs.axis_info[0].unit_conversion_factor if unit_meters and crs else 1.0
        # Heights without a declared unit have the unit of x and y.
        return scale, scale, self.height_unit_meters or unit_meters or 1.0

    def apply_defaults(self, defaults: SpatialReference) -> SpatialReference:
        """Return a copy that takes each undeclared part from `defaults`."""
        has_horizontal = self.horizontal_crs or (self.horizontal_unit_meters and not defaults.horizontal_crs)
        horizontal = self if has_horizontal else defaults
        vertical = self if self.has_height_datum else defaults
        return SpatialReference(
            horizontal.horizontal_crs,
            vertical.vertical_crs,
            vertical.is_ellipsoidal,
            self.height_unit_meters or defaults.height_unit_meters,
            horizontal.horizontal_unit_meters,
        )


@cache
def parse_reference(text: str) -> SpatialReference:
    """Parse `text` as a value of `--crs`. Raise UsageError unless it defines a horizontal CRS."""
    try:
        reference = SpatialReference.from_crs(CRS(f"EPSG:{text}" if text[:1].isdigit() else text))
    except CRSError:
        reference = SpatialReference()
    if reference.horizontal_crs is None:
        expected = "an EPSG code such as 26910, or 26910+5703 with a height datum, or WKT"
        raise UsageError(f"--crs is {text[:80]!r}; expected {expected}")
    return reference


def create_vertical_crs(name: str, datum_code: int | None) -> CRS:
    """Return a vertical CRS for a file that declares only a `name` and, optionally, an EPSG `datum_code`."""
    if datum_code and (datum := Datum.from_epsg(datum_code)).type_name.startswith("Vertical"):
        return CRS(VerticalCRS(name or datum.name, datum).to_wkt())
    return CRS(VerticalCRS(name, {"type": "VerticalReferenceFrame", "name": name}).to_wkt())

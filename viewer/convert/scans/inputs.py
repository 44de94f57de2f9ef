"""Resolves the spatial reference of each scan in a conversion, and one transformation for each datum."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from viewer.core.arrays import Floats
from viewer.core.errors import DataError, prefix_errors
from viewer.formats.scan_record import describe_withheld, format_named_messages
from viewer.formats.scans import provenance
from viewer.formats.scans.geoid import select_geoid_model
from viewer.formats.scans.georeference import Georeference, estimate_bounds, resolve_reference
from viewer.formats.scans.options import ScanOptions
from viewer.formats.scans.scan import Scan
from viewer.formats.scans.spatial_reference import SpatialReference
from viewer.formats.tileset_schema import ConverterExtras
from viewer.geo.datums import ELLIPSOIDAL, UNKNOWN_DATUM
from viewer.geo.geographic_bounds import GeographicBounds
from viewer.geo.proj import is_in_area_of_use

_SAMPLES_PER_BATCH = 1000


@dataclass(eq=False)
class ScanInput:
    scan: Scan
    reference: SpatialReference = field(default_factory=SpatialReference)
    """The file's declared reference, combined with the options."""
    samples: list[Floats] = field(default_factory=list)
    georeference: Georeference | None = None
    invalid_count: int = 0
    """The number of points that were skipped because a coordinate is not finite."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """Like `notes`, these concern the georeference, which several scans may share."""

    def list_file_warnings(self) -> list[str]:
        warnings = [*self.scan.warnings]
        if self.invalid_count:
            warnings.append(
                f"{self.invalid_count:,} points are skipped: a coordinate is unreadable or not finite"
            )
        if not self.samples:
            warnings.append("it has no points")
        return warnings


class ScanInputs:
    def __init__(self, options: ScanOptions) -> None:
        self._options, self._inputs = options, list[ScanInput]()
        self._first_paths: dict[bool, Path] = {}
        """The path of the first georeferenced scan (key True) and of the first local scan (key False)."""
        self._validated_references = set[SpatialReference]()
        self.omissions: dict[Path, str] = {}
        """The reason for each file of an input directory that was skipped."""

    @property
    def withheld_count(self) -> int:
        return sum(scan_input.scan.withheld_count for scan_input in self._inputs)

    def add_scan(self, scan: Scan) -> ScanInput:
        self._inputs.append(ScanInput(scan))
        return self._inputs[-1]

    def sample_positions(self, scan_input: ScanInput, positions: Floats) -> None:
        """Store a sample of one batch's `positions`. A scan's first batch also resolves its reference."""
        sample = positions[:: len(positions) // _SAMPLES_PER_BATCH + 1].copy()
        if not scan_input.samples:
            self._resolve_reference(scan_input, sample)
        scan_input.samples.append(sample)

    def select_georeferences(self) -> None:
        """Select each scan's transformation, for the extent of all the scans on its geodetic datum."""
        by_datum = defaultdict[str, dict[ScanInput, GeographicBounds]](dict)
        for scan_input in self._inputs:
            if crs := scan_input.reference.horizontal_crs:
                with prefix_errors(scan_input.scan.path):
                    bounds = estimate_bounds(scan_input.reference, np.vstack(scan_input.samples))
                by_datum[crs.datum.name if crs.datum else crs.name][scan_input] = bounds
        for bounds_by_input in by_datum.values():
            union = GeographicBounds.from_union(list(bounds_by_input.values()))
            georeferences = dict[SpatialReference, Georeference]()
            for scan_input, bounds in bounds_by_input.items():
                if scan_input.reference not in georeferences:
                    with prefix_errors(scan_input.scan.path):
                        georeferences[scan_input.reference] = Georeference(
                            scan_input.reference, union, self._options.geoid
                        )
                scan_input.georeference = georeferences[scan_input.reference]
                _add_georeference_messages(scan_input, scan_input.georeference, bounds)

    def create_extras(self) -> ConverterExtras:
        """Return the `asset.extras` that describe the scans."""
        georeferences = self._get_georeferences()
        references = [scan_input.reference for scan_input in self._inputs if scan_input.samples]
        datum = provenance.get_world_datum(georeferences)
        return ConverterExtras(
            height_datum="" if datum == ELLIPSOIDAL else datum,
            source_system=provenance.describe_source_system(georeferences)
            if georeferences
            else provenance.describe_local_system(references),
            withheld_count=self.withheld_count,
            notes=list(dict.fromkeys(note for scan_input in self._inputs for note in scan_input.notes)),
            warnings=[
                *self._describe_files(),
                *dict.fromkeys(warning for scan_input in self._inputs for warning in scan_input.warnings),
                *self._describe_mixed_datums(),
            ],
        )

    def list_messages(self) -> list[str]:
        """Return each distinct message, prefixed with the name of the first file that it applies to."""
        named_messages = self._list_omissions()
        for scan_input in self._inputs:
            messages = [*scan_input.list_file_warnings(), *scan_input.warnings, *scan_input.notes]
            if scan_input.scan.withheld_count:
                messages.append(describe_withheld(self.withheld_count))
            named_messages += [(scan_input.scan.path.name, message) for message in messages]
        return [*format_named_messages(named_messages), *self._describe_mixed_datums()]

    def _list_omissions(self) -> list[tuple[str, str]]:
        return [(path.name, f"skipped: {cause}") for path, cause in sorted(self.omissions.items())]

    def _describe_files(self) -> list[str]:
        """Return the files' warnings, prefixed with the file name if there are several files."""
        named_warnings = [
            (scan_input.scan.path.name, text)
            for scan_input in self._inputs
            for text in scan_input.list_file_warnings()
        ]
        if len(self._inputs) + len(self.omissions) == 1:
            return [text for _, text in named_warnings]
        return format_named_messages([*self._list_omissions(), *named_warnings])

    def _get_georeferences(self) -> list[Georeference]:
        return list(
            dict.fromkeys(scan_input.georeference for scan_input in self._inputs if scan_input.georeference)
        )

    def _describe_mixed_datums(self) -> list[str]:
        georeferences = self._get_georeferences()
        if len({georeference.world_datum for georeference in georeferences}) < 2:
            return []
        datums = provenance.get_world_datum(georeferences)
        return [f"the scans' height datums differ ({datums}), so they may be tens of metres apart"]

    def _resolve_reference(self, scan_input: ScanInput, sample: Floats) -> None:
        scan, geoid = scan_input.scan, self._options.geoid
        reference = resolve_reference(
            scan.reference, np.median(sample, axis=0), self._options, scan.warnings, scan_input.notes
        )
        scan_input.reference = reference
        self._first_paths.setdefault(reference.horizontal_crs is not None, scan.path)
        if len(self._first_paths) > 1:
            local_path, georeferenced_path = self._first_paths[False], self._first_paths[True]
            raise DataError(
                f"{georeferenced_path.name} declares a coordinate system "
                f"and {local_path.name} does not; pass --crs"
            )
        if reference.horizontal_crs is None:
            if not isinstance(geoid, str):
                raise DataError("it declares no coordinate system, so --geoid requires --crs")
            scan_input.notes.append("it uses local coordinates; --crs would georeference it")
        elif reference not in self._validated_references:
            # These raise for an incorrect CRS or a missing geoid grid, before the rest of the input is read.
            bounds = estimate_bounds(reference, sample)
            if geoid != "prefer":
                select_geoid_model(reference, bounds, geoid)
            self._validated_references.add(reference)


def _add_georeference_messages(
    scan_input: ScanInput, georeference: Georeference, bounds: GeographicBounds
) -> None:
    crs, operation = scan_input.reference.horizontal_crs, georeference.operation
    longitude, latitude = bounds.center
    assert crs
    if not is_in_area_of_use(crs, longitude, latitude):
        scan_input.warnings.append(
            f"it lies at {longitude:.3f}, {latitude:.3f}, outside the area of use of {crs.name}"
        )
    if operation.description:
        messages = scan_input.notes if operation.is_reliable else scan_input.warnings
        messages.append(f"it is georeferenced by {operation.description}")
    if georeference.world_datum == UNKNOWN_DATUM:
        scan_input.notes.append(
            "it declares no height datum, so its heights are unchanged, "
            "and may be up to 100 m off on the globe"
        )

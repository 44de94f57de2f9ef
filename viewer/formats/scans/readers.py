"""Opens a scan with the reader for its format, and imports laspy and pye57 only when they are needed."""

from pathlib import Path

from viewer.formats.scans.detection import ScanFormat, detect_scan_format
from viewer.formats.scans.options import ScanOptions
from viewer.formats.scans.ply import PlyScan
from viewer.formats.scans.ptx import PtxScan
from viewer.formats.scans.scan import Scan
from viewer.formats.scans.text import TextScan


def open_scan(path: Path, options: ScanOptions) -> Scan:
    match detect_scan_format(path):
        case ScanFormat.LAS | ScanFormat.LAZ:
            from viewer.formats.scans.las import LasScan

            return LasScan(path)
        case ScanFormat.E57:
            from viewer.formats.scans.e57 import E57Scan

            return E57Scan(path)
        case ScanFormat.PLY:
            return PlyScan(path)
        case ScanFormat.PTX:
            return PtxScan(path)
        case ScanFormat.TEXT:
            return TextScan(path, options)

"""A static screen for harmful skills. It reads their files and never runs or imports them.

`scanner` takes each text file from `source` through the checks on text (`secrets`, `obfuscation`, `injection`). It
hands scripts, and the code that `documents` finds in other files, to the taint analysis in `code`. All of them add
their findings to one collector, from which the `report` is made.
"""

from typing import TYPE_CHECKING

from skillcue.support.lazy import lazy_exports

if TYPE_CHECKING:
    from skillcue.checks.scan.report import (
        SCAN_RULES as SCAN_RULES,
        SEVERITIES as SEVERITIES,
        Capabilities as Capabilities,
        ScanReport as ScanReport,
    )
    from skillcue.checks.scan.scanner import (
        ScanTarget as ScanTarget,
        find_scan_targets as find_scan_targets,
        scan_folder as scan_folder,
        scan_targets as scan_targets,
    )
else:
    __getattr__ = lazy_exports(__name__)

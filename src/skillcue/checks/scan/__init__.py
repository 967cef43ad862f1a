"""A static screen for harmful skills. It reads their files and never runs or imports them."""

from typing import TYPE_CHECKING

from skillcue.support.lazy import lazy_exports

if TYPE_CHECKING:
    from skillcue.checks.scan.folder import scan_folder as scan_folder
    from skillcue.checks.scan.library import (
        ScanTarget as ScanTarget,
        scan_targets as scan_targets,
        targets_of as targets_of,
    )
    from skillcue.checks.scan.report import (
        SEVERITIES as SEVERITIES,
        Capabilities as Capabilities,
        ScanReport as ScanReport,
    )
    from skillcue.checks.scan.rules import SCAN_RULES as SCAN_RULES
else:
    __getattr__ = lazy_exports(__name__)

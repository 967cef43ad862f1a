"""A static screen for harmful skills. It reads their files and never runs or imports them."""

from skillcue.checks.scan.folder import scan_folder
from skillcue.checks.scan.report import SEVERITIES, Capabilities, Report

__all__ = ["SEVERITIES", "Capabilities", "Report", "scan_folder"]

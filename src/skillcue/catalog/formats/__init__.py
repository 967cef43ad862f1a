"""Parsers for the files that declare a skill: SKILL.md and manifest.json."""

"""What a skill is; finding, reading and caching skills and their cases; dependencies; diagnostics."""

from typing import TYPE_CHECKING

from skillcue.support.lazy import lazy_exports

if TYPE_CHECKING:
    from skillcue.catalog import limits as limits
    from skillcue.catalog.cases.case import Case as Case, Check as Check
    from skillcue.catalog.cases.files import CASE_SUFFIXES as CASE_SUFFIXES, case_files_in as case_files_in
    from skillcue.catalog.cases.reader import CASES_FILE as CASES_FILE, read_cases as read_cases
    from skillcue.catalog.cases.syntax import parse_values as parse_values
    from skillcue.catalog.catalog import (
        Catalog as Catalog,
        DependencyError as DependencyError,
        UnknownSkillError as UnknownSkillError,
        find_unused_settings as find_unused_settings,
    )
    from skillcue.catalog.contents import (
        CASE_FOLDERS as CASE_FOLDERS,
        SKIPPED_FOLDERS as SKIPPED_FOLDERS,
        all_files as all_files,
        check_lock as check_lock,
        content_hash as content_hash,
        is_env_file as is_env_file,
        is_private as is_private,
        shown_files as shown_files,
        unmet_requirements as unmet_requirements,
        user_variables as user_variables,
    )
    from skillcue.catalog.discovery import assign_ids as assign_ids, find_skills as find_skills
    from skillcue.catalog.editing import (
        indent_of as indent_of,
        key_lines as key_lines,
        quoted as quoted,
        with_description as with_description,
        with_longer_description as with_longer_description,
        with_value as with_value,
    )
    from skillcue.catalog.exclusions import (
        Exclusion as Exclusion,
        claims as claims,
        sets_limits as sets_limits,
        split_exclusions as split_exclusions,
    )
    from skillcue.catalog.finding import Finding as Finding, UnreadableFileError as UnreadableFileError
    from skillcue.catalog.folder import (
        digest_files as digest_files,
        main_file as main_file,
        read_folder as read_folder,
        read_sub_skills as read_sub_skills,
    )
    from skillcue.catalog.formats import frontmatter as frontmatter
    from skillcue.catalog.formats.frontmatter import FIX as FIX, KEY as KEY, Repair as Repair
    from skillcue.catalog.formats.keys import parse_json as parse_json, split_names as split_names
    from skillcue.catalog.formats.manifest import (
        OPTION_NAMES as OPTION_NAMES,
        CallOptions as CallOptions,
        read_call_options as read_call_options,
        read_manifest as read_manifest,
    )
    from skillcue.catalog.formats.schemas import (
        Schema as Schema,
        field_name as field_name,
        inner_schemas as inner_schemas,
        repair_parameters as repair_parameters,
        repair_returns as repair_returns,
        resolve_ref as resolve_ref,
        validator_of as validator_of,
    )
    from skillcue.catalog.formats.skill_file import (
        MAX_COMPATIBILITY as MAX_COMPATIBILITY,
        MAX_DESCRIPTION as MAX_DESCRIPTION,
        VALID_NAME as VALID_NAME,
        read_skill as read_skill,
    )
    from skillcue.catalog.limits import NESTING as NESTING
    from skillcue.catalog.live import LiveCatalog as LiveCatalog, matches_disk as matches_disk
    from skillcue.catalog.passages import Passage as Passage, passages_of as passages_of
    from skillcue.catalog.skill import DeclaredSkill as DeclaredSkill, SkillInfo as SkillInfo
    from skillcue.catalog.sources import (
        LeftOut as LeftOut,
        PoolSkill as PoolSkill,
        enabled_file as enabled_file,
        is_listed as is_listed,
        read_enabled as read_enabled,
        write_enabled as write_enabled,
    )
    from skillcue.catalog.translations import (
        for_request as for_request,
        in_language as in_language,
        split_tag as split_tag,
    )
else:
    __getattr__ = lazy_exports(__name__)

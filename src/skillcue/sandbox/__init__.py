"""Runs skills' code where it can reach only its workspace and what the user has granted."""

from typing import TYPE_CHECKING

from skillcue.support.lazy import lazy_exports

if TYPE_CHECKING:
    from skillcue.sandbox.files import real_path as real_path
    from skillcue.sandbox.first_use import (
        CONFIG_FILE as CONFIG_FILE,
        FirstUseSetting as FirstUseSetting,
        Question as Question,
        declared_settings as declared_settings,
        forget_answers as forget_answers,
    )
    from skillcue.sandbox.grants import (
        Access as Access,
        Grant as Grant,
        access_of as access_of,
        declared_grant as declared_grant,
        grant_holder as grant_holder,
        granted_skill_ids as granted_skill_ids,
        parse_grant as parse_grant,
        revoke_grant as revoke_grant,
    )
    from skillcue.sandbox.mounts import content_of as content_of, with_folder_placeholder as with_folder_placeholder
    from skillcue.sandbox.packages import REQUIREMENTS_FILES as REQUIREMENTS_FILES
    from skillcue.sandbox.process import limit_concurrent_runs as limit_concurrent_runs
    from skillcue.sandbox.quota import QuotaError as QuotaError
    from skillcue.sandbox.sandbox import Outcome as Outcome, Sandbox as Sandbox
    from skillcue.sandbox.secrets import HoldsSecretError as HoldsSecretError
    from skillcue.sandbox.workspace import expire_workspaces as expire_workspaces, remove_workspace as remove_workspace
else:
    __getattr__ = lazy_exports(__name__)

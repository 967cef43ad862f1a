"""Declaring and calling function skills: arguments, results, cache, chains."""

from typing import TYPE_CHECKING

from skillcue.support.lazy import lazy_exports

if TYPE_CHECKING:
    from skillcue.functions.arguments import (
        ArgumentError as ArgumentError,
        check_arguments as check_arguments,
        describe_errors as describe_errors,
        parse_arguments as parse_arguments,
    )
    from skillcue.functions.call import (
        Caller as Caller,
        can_run as can_run,
        ids_needing_approval as ids_needing_approval,
    )
    from skillcue.functions.chain import skill_chain as skill_chain
    from skillcue.functions.declare import (
        FunctionSkill as FunctionSkill,
        Skill as Skill,
        SkillParam as SkillParam,
        function_skill as function_skill,
        import_tools as import_tools,
        skill as skill,
    )
    from skillcue.functions.export import (
        Provider as Provider,
        ToolDefinition as ToolDefinition,
        all_schemas as all_schemas,
        export_tools as export_tools,
        portable_schema as portable_schema,
        tool_names as tool_names,
    )
    from skillcue.functions.registry import (
        import_users_module as import_users_module,
        module_skills as module_skills,
        skill_registry as skill_registry,
    )
    from skillcue.functions.result import ANSWER as ANSWER, Result as Result
else:
    __getattr__ = lazy_exports(__name__)

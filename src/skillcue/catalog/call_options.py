"""How a function skill is called. A manifest's keys and the arguments of `@skill` are the same options."""

from typing import Annotated, Any

import msgspec

from skillcue.errors import UsageError

Seconds = Annotated[float, msgspec.Meta(gt=0, le=10**9)]


class CallOptions(msgspec.Struct, frozen=True):
    timeout: Seconds = 30
    """For each attempt."""
    cache_ttl: Annotated[float, msgspec.Meta(ge=0)] = 0
    """For how many seconds a success answers the same user's same arguments."""
    idempotent: bool = False
    """Running it twice does no more than running it once."""
    retries: Annotated[int, msgspec.Meta(ge=0, le=10)] | None = None
    needs_approval: bool = False
    instruction: str = ""
    """What the model is told to do with a success."""
    error_instruction: str = ""
    """What the model is told to do when the skill's code fails."""

    @property
    def attempts(self) -> int:
        return 1 + (2 if self.retries is None else self.retries) if self.idempotent else 1


OPTION_NAMES = CallOptions.__struct_fields__


def read_call_options(values: dict[str, Any]) -> CallOptions:
    """The options among the values. A UsageError names one that is wrong."""
    try:
        options = msgspec.convert(
            {key: value for key, value in values.items() if value is not None}, CallOptions, strict=False
        )
    except msgspec.ValidationError as error:
        cause, _, key = str(error).partition(" - at `$.")
        raise UsageError(f"`{key.rstrip('`')}` is wrong: {cause}. Correct it, or remove it.") from error
    if options.retries and not options.idempotent:
        raise UsageError("`retries` could repeat what the skill does. If that is safe, set `idempotent` to true.")
    return options

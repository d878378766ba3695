"""What a caller is told when a user has asked not to be remembered."""

from mcp_memory.errors import RetentionError
from mcp_memory.records import Retention

_FOR_MODELS = {
    "paused": (
        "Nothing was stored: retention is paused for this user, who asked not to be remembered. Offer to erase what "
        'is held, with set_retention "none". If they want to be remembered again, use set_retention "default".'
    ),
    "none": (
        'Nothing was stored: this user has opted out (data_retention is "none"). '
        'If they want to be remembered again, use set_retention "default".'
    ),
}
_FOR_PEOPLE = {
    "paused": "Nothing was stored: remembering is paused for this user. Resume it first.",
    "none": "Nothing was stored: this user has opted out of being remembered. End the opt-out first.",
}


def refusal(retention: Retention) -> RetentionError:
    return RetentionError(_FOR_MODELS[retention], retention=retention, for_people=_FOR_PEOPLE[retention])

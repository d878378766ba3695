"""Takes the secrets out of a text, so that the rest can be stored."""

from mcp_memory.rules.privacy.detection import find_secrets
from mcp_memory.rules.privacy.vocabulary import Secret

# Taking one secret out can uncover its neighbour. Only a text built for the purpose goes on doing so.
_MOST_PASSES = 4


def redacted(text: str) -> str:
    """`text` with each secret's value replaced by its kind, such as `[password]`. The guard accepts the result."""
    for _ in range(_MOST_PASSES):
        secrets = list(find_secrets(text))
        if not secrets:
            return text
        text = _replaced(text, secrets)
    return "[text full of secrets]"


def _replaced(text: str, secrets: list[Secret]) -> str:
    pieces: list[str] = []
    done = 0
    for kind, start, end in sorted(secrets, key=lambda secret: secret.start):
        if start >= done:
            pieces += text[done:start], f"[{kind.partition(' ')[2]}]"
        done = max(done, end)
    return "".join(pieces) + text[done:]

"""The provider calls that pass through admission."""

from enum import StrEnum


class Endpoint(StrEnum):
    """A value is the path below the provider's base URL."""

    CHAT = "chat/completions"
    COMPLETIONS = "completions"
    EMBEDDINGS = "embeddings"
    RESPONSES = "responses"
    COMPACT = "responses/compact"
    INPUT_TOKENS = "responses/input_tokens"

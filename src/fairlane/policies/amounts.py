"""What a call reserves before it is sent, and what it turned out to use."""

from msgspec import Struct


class Envelope(Struct, frozen=True, array_like=True, gc=False):
    """The most that a call is expected to cost in one pool."""

    input_tokens: int
    output_tokens: int  # the cap times `n`, or the assumed amount
    input_is_rough: bool = False
    output_is_assumed: bool = False

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class Usage(Struct, frozen=True, array_like=True, gc=False):
    """Tokens that a call used. Cached tokens are part of the input, and reasoning tokens part of the output."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    estimated: bool = False

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

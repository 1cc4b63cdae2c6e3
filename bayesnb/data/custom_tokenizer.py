"""A user's tokenizer, which is identified by its results because its code is never stored."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched

type TokenizerFunction = Callable[[str], Iterable[str]]

# Model files contain a digest of the results on these texts, so they must not change.
_PROBE_TEXTS = (
    "the quick brown foxes were running, and i wasn't; a mouse is better than geese!",
    "internationalization happily studies state-of-the-art e-mail: it's 3.14 or 1,000 (50%)?",
    "user@example.com http://example.com/a/b?c=d&e=f #tag @name $5 c++ c# a_b a|b <b>x</b> :-)",
    " two  spaces\ttab\nline\r\n\"quoted\" 'single' [x] {y} 2024-01-31 12:30 007 ... to to",
    "caf\xe9 stra\xdfe \u201cna\xefve\u201d \u043f\u0440\u0438\u0432\u0435\u0442 \ud55c\uad6d",
    "\u6211\u559c\u6b22\u5317\u4eac\u3002\u3053\u3093\u306b\u3061\u306f \U0001f44d\U0001f3fd\u2764",
    "a",
    "x".join(map(chr, range(ord("!"), ord("A")))) + "x\\x^x`x~x",
)
_WORDS_PER_TEXT = 32


@dataclass(frozen=True, eq=False, repr=False)
class CustomTokenizer:
    """Two are equal if they split some fixed texts alike, as a function and its copy do."""

    function: TokenizerFunction

    @property
    def name(self) -> str:
        function = getattr(self.function, "func", self.function)  # That of a partial.
        return str(getattr(function, "__qualname__", type(function).__qualname__))

    def __repr__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CustomTokenizer) and (
            self.function is other.function or self._probe_digest == other._probe_digest
        )

    def __hash__(self) -> int:
        return hash(self._probe_digest)

    @cached_property
    def _probe_digest(self) -> str:
        return self.compute_digest((), False)

    def split_text(self, text: str) -> list[str]:
        """Return the tokens. An empty text is a missing value, which the function never gets."""
        result = self.function(text) if text else ()
        is_sequence = isinstance(result, Iterable) and not isinstance(result, str | Mapping)
        tokens = list(result) if is_sequence else []
        if not (
            is_sequence
            and all(issubclass(token_type, str) for token_type in set(map(type, tokens)))
        ):
            raise ValueError(
                f"Text.tokenizer must return a list of strings; got {tokens or result!r:.80} from "
                f"{self.name}. Convert each token to str."
            )
        return tokens

    def preserves_words(self, words: Sequence[str]) -> bool:
        """Return whether lowercased texts of `words`, joined by spaces, split into those words."""
        groups = batched(map(str, words), _WORDS_PER_TEXT, strict=False)
        return all(self._try_splitting(" ".join(g).lower(), False) == sorted(g) for g in groups)

    def _try_splitting(self, text: str, is_ordered: bool) -> list[str] | None:
        try:
            tokens = self.split_text(text)
        except Exception:  # A tokenizer for one format, such as JSON, rejects other texts.
            return None
        return tokens if is_ordered else sorted(tokens)

    def compute_digest(self, words: Sequence[str], is_ordered: bool) -> str:
        """Return the SHA-256 of the results on the fixed texts and on texts made of `words`.

        Unless `is_ordered`, the order of a text's tokens is ignored.
        """
        digest = hashlib.sha256()
        word_texts = map(" ".join, batched(map(str, words), _WORDS_PER_TEXT, strict=False))
        for text in (*_PROBE_TEXTS, *word_texts):
            digest.update(json.dumps(self._try_splitting(text, is_ordered)).encode())
        return digest.hexdigest()

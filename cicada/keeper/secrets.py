"""Which variables hold secrets, and replacing those with ${NAME} in what a job prints."""

import os
import re
from collections.abc import Container, Iterable, Iterator, Mapping

from cicada.keeper.quoting import printed_forms

SHORTEST_SECRET = 8
SHORTEST_IN_ENV_FILE = 20
SHORTEST_LINE = 16
_SECRET_WORDS = ("PASS", "SECRET", "TOKEN", "KEY", "CREDENTIAL")
# A shorter tail of a secret is not hidden: it reveals little, and ordinary output often matches.
_SHORTEST_REMAINDER = 4

# For each variable with a secret, whether that is its whole value or only a URL's password in it.
# It holds no secret itself, so it may be stored.
SecretVariables = dict[str, bool]
# Each secret as it may be printed, and the text that replaces it.
Replacements = dict[bytes, bytes]


def secret_variables(
    variables: Mapping[str, str], from_env_file: Container[str] = (), directory: str = "."
) -> SecretVariables:
    """`directory` is the job's working folder."""
    found = {}
    for name, value in variables.items():
        has_secret_name = any(word in name.upper() for word in _SECRET_WORDS)
        is_secret = (has_secret_name and len(value) >= SHORTEST_SECRET) or (
            name in from_env_file and len(value) >= SHORTEST_IN_ENV_FILE
        )
        if is_secret and not _is_path(value, directory):
            found[name] = True
        elif _url_passwords(value):
            found[name] = False
    return found


def replacements_for(secret: SecretVariables, variables: Iterable[tuple[str, str]]) -> Replacements:
    replacements: Replacements = {}
    for name, value in variables:
        if name in secret:
            whole = [value.strip(), *_long_lines(value)] if secret[name] else []
            for text in filter(None, [*whole, *_url_passwords(value)]):
                for form in printed_forms(text):
                    replacements.setdefault(form, os.fsencode(f"${{{name}}}"))
    return replacements


def redacted(text: str, replacements: Replacements) -> str:
    redactor = Redactor(replacements)
    data = redactor.feed(text.encode(errors="backslashreplace")) + redactor.finish()
    return data.decode(errors="replace")


def _long_lines(value: str) -> list[str]:
    """A key may be printed line by line. Its BEGIN and END lines are no secret."""
    lines = (line.strip() for line in value.splitlines())
    return [
        line
        for line in lines
        if len(line) >= SHORTEST_LINE and not re.fullmatch("-----[A-Z ]+-----", line)
    ]


def _url_passwords(value: str) -> list[str]:
    """The passwords of the URLs in this value, both as written and percent-decoded."""
    if "://" not in value:
        return []
    from urllib.parse import unquote

    # People leave an @ or a / in a password unescaped, so both readings of where it ends count.
    written = [
        *re.findall(r"://[^\s:/]*:([^\s/]+)@", value),
        *re.findall(r"://[^\s:/]*:(?!\d+/)([^\s@]+)@", value),
        *re.findall(r"(?i)[?&;]password=([^\s&;]+)", value),
    ]
    return [
        form for each in written if len(each) >= SHORTEST_SECRET for form in (each, unquote(each))
    ]


def _is_path(value: str, directory: str) -> bool:
    """One base64 key in 64 begins with a slash, so that alone does not make a path."""
    if value.startswith(("~/", "./", "../")) or re.fullmatch(r"/[a-z0-9_./:-]*", value):
        return True
    if value.startswith("/"):
        return value.split("/")[1] in os.listdir("/")
    # By its look alone, keys/id_ed25519 could as well be a password.
    return "/" in value and os.path.exists(os.path.join(directory, value))


class Redactor:
    """Replaces secrets in a stream of bytes, with the same result however that is cut up."""

    def __init__(self, replacements: Replacements, *, is_resumed: bool = False) -> None:
        """`is_resumed`: an earlier reader died, and may have held the start of a secret."""
        self._replacements = replacements
        self._is_resumed = is_resumed
        # The end of the stream so far, only while the next bytes could make a secret of it.
        self._held = b""
        # How many of the held bytes belong to a secret that is already replaced.
        self._replaced = 0

    def feed(self, data: bytes) -> bytes:
        """Returns what is now safe to store."""
        data, lead = self._held + data, b""
        if self._is_resumed:
            self._is_resumed = False
            self._replaced, lead = max(self._remainders(data), default=(0, b""))
        return lead + self._release(data, min(self._unfinished(data), default=len(data)))

    def finish(self) -> bytes:
        """The stream has ended, so what is held was no secret."""
        return self._release(self._held, len(self._held))

    def _release(self, data: bytes, until: int) -> bytes:
        parts, position = [], self._replaced
        # The longest comes first. A secret that overlaps the one before goes under that one's name.
        for start, secret in sorted(self._matches(data, until), key=lambda m: (m[0], -len(m[1]))):
            if start >= position:
                parts += [data[position:start], self._replacements[secret]]
            position = max(position, start + len(secret))
        parts.append(data[position:until])
        self._held, self._replaced = data[until:], max(0, position - until)
        return b"".join(parts)

    def _matches(self, data: bytes, until: int) -> Iterator[tuple[int, bytes]]:
        for secret in self._replacements:
            start = -1
            while 0 <= (start := data.find(secret, start + 1)) < until:
                yield start, secret

    def _unfinished(self, data: bytes) -> Iterator[int]:
        """For each secret whose start ends the data, where that begins."""
        view = memoryview(data)
        for secret in self._replacements:
            start = max(-1, len(data) - len(secret))
            while (start := data.find(secret[0], start + 1)) >= 0:
                if secret.startswith(view[start:]):
                    yield start
                    break

    def _remainders(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        """The length and the replacement of each secret's end that begins the data."""
        for secret, replacement in self._replacements.items():
            for length in range(_SHORTEST_REMAINDER, len(secret) + 1):
                if data.startswith(memoryview(secret)[-length:]):
                    yield length, replacement

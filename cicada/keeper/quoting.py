"""The forms in which shells and Python print a text."""

import os
import re

_SHELL_SPECIAL = r"""[ !"$&'()*;<>?\[\\\]^`{|}]"""
_CONTROL = rb"[\0-\x1f\x7f'\\]"
_LETTER_ESCAPES = dict(zip(b"\a\b\x1b\f\n\r\t\v\\'", "abEfnrtv\\'", strict=True))


def printed_forms(text: str) -> list[bytes]:
    """Each form is without the quotes around it, since the text may be part of a longer word."""
    forms = [
        text,
        repr(text)[1:-1],
        _in_single_quotes(text),
        # Bash's `export -p`, and its `printf %q`.
        re.sub(r'[$"\\`]', r"\\\g<0>", text),
        re.sub(rf"{_SHELL_SPECIAL}|,", r"\\\g<0>", text),
        # Python's `shlex.quote`, and dash, which opens no new quotes at the end.
        text.replace("'", "'\"'\"'"),
        re.sub("'+", "'\"\\g<0>\"'", text).removesuffix("'"),
    ]
    if len(words := re.split(r"[ \t\n]+", text)) > 1:
        # Used without quotes, it is split into words, which bash's `set -x` quotes one by one.
        forms += [" ".join(words), " ".join(map(_as_traced_word, words))]
    data = os.fsencode(text)
    return [
        *map(os.fsencode, forms),
        # Bash's $'...', in the C locale and in a UTF-8 one.
        re.sub(rb"[^ -~]|['\\]", _escaped, data),
        re.sub(_CONTROL, _escaped, data),
    ]


def _in_single_quotes(text: str) -> str:
    return text.replace("'", "'\\''")


def _as_traced_word(word: str) -> str:
    if re.search(r"[\0-\x1f\x7f]", word):
        return f"$'{os.fsdecode(re.sub(_CONTROL, _escaped, os.fsencode(word)))}'"
    return f"'{_in_single_quotes(word)}'" if re.search(_SHELL_SPECIAL, word) else word


def _escaped(match: re.Match[bytes]) -> bytes:
    (byte,) = match[0]
    return f"\\{_LETTER_ESCAPES.get(byte) or format(byte, '03o')}".encode()

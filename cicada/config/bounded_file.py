"""Reading a file that a user has named, however large or endless it is."""

from cicada.core.errors import BadInputError


def read_bounded(
    path: str, most_bytes: int, of_what: str, failure: type[BadInputError] = BadInputError
) -> bytes:
    """`of_what` names the kind of file, as in "a crontab"."""
    try:
        with open(path, "rb") as file:
            content = file.read(most_bytes + 1)
    except OSError as error:
        raise failure(f"Can't read {path}: {error.strerror}.") from None
    if len(content) > most_bytes:
        raise failure(too_large(path, most_bytes, of_what))
    return content


def too_large(name: str, most_bytes: int, of_what: str) -> str:
    return f"{name} is over {size_in_words(most_bytes)}, the limit for {of_what}."


def size_in_words(size: int) -> str:
    return f"{size // 2**20} MiB" if size >= 2**20 else f"{size // 1024} KiB"

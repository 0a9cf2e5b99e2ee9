"""The account that runs the server for root, since PostgreSQL refuses to run as root.

Any process of that account can reach the database, and so run jobs as root. That is why it is not
a shared one, such as `postgres` or `nobody`.
"""

import pwd

from cicada.core.errors import CicadaError

DEFAULT_NAME = "cicada-db"
VARIABLE = "CICADA_LOCAL_DB_USER"

# The first program that is installed is used. The second is busybox's.
_ADDING_OPTIONS = {
    "useradd": "--system --user-group --no-create-home --home-dir /nonexistent --shell /bin/false",
    "adduser": "-S -D -H -h /nonexistent -s /bin/false",
}
# Cron's PATH lacks the folders of these programs.
_ADMIN_PATH = "/usr/sbin:/sbin:/usr/bin:/bin"


def find_account(name: str) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwnam(name)
    except KeyError:
        return None


def server_account(name: str) -> pwd.struct_passwd:
    """Makes the default account if it is missing."""
    account, complaint = find_account(name), "there is none"
    if not account and name == DEFAULT_NAME:
        complaint = _add_default_account()
        account = find_account(name)  # Whatever the complaint, another start may just have made it.
    if account and account.pw_uid != 0:
        return account
    raise CicadaError(
        f"Under root, the private database needs the account {name}: "
        f"{'it is root' if account else complaint}. Make it, or name an account that nothing else "
        f"uses: {VARIABLE}=NAME cicada local_db start"
    )


def _add_default_account() -> str:
    """Returns what went wrong, if anything."""
    import shutil  # A pass may import this module, and only a first start comes here.
    import subprocess

    for name, options in _ADDING_OPTIONS.items():
        if program := shutil.which(name, path=_ADMIN_PATH):
            result = subprocess.run(
                [program, *options.split(), DEFAULT_NAME],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env={"PATH": _ADMIN_PATH, "LC_ALL": "C"},
                check=False,
            )
            printed = " ".join(result.stderr.decode(errors="replace").split()).rstrip(".")
            return printed or f"{name} did not make it"
    return "useradd is not installed"

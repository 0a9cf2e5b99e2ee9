"""Makes this Python lack what those of conda and uv lack."""

SITECUSTOMIZE = """
import os
import signal

for name in ("memfd_create", "pidfd_open", "P_PIDFD", "getrandom", "copy_file_range", "eventfd"):
    vars(os).pop(name, None)
vars(signal).pop("pidfd_send_signal", None)


def without_setsid(spawn):
    def refusing(*arguments, setsid=False, **options):
        if setsid:
            raise NotImplementedError("posix_spawn: setsid unavailable on this platform")
        return spawn(*arguments, **options)

    return refusing


os.posix_spawn, os.posix_spawnp = map(without_setsid, (os.posix_spawn, os.posix_spawnp))
"""


def use_portable_python(node):
    folder = node.fleet.folder / "portable"
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(SITECUSTOMIZE)
    node.env["PYTHONPATH"] = str(folder)

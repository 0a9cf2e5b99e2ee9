#!/bin/sh
# Installs Debian packages for their programs alone: no daemon starts and no cluster is created.
set -eu

if ! command -v apt-get >/dev/null; then
    echo "Install this system's equivalent of Debian's $*, then try again." >&2
    exit 1
fi
if [ "$(id -u)" != 0 ]; then
    if ! command -v sudo >/dev/null; then
        echo "Run 'apt-get install $*' as root, then try again." >&2
        exit 1
    fi
    echo "Installing $* with sudo." >&2
    exec sudo sh "$0" "$@"
fi

no_cluster=/etc/postgresql-common/createcluster.d/cicada-install.conf
no_daemons=/usr/sbin/policy-rc.d
temporary_files=
trap 'rm -f $temporary_files' EXIT
trap 'exit 1' HUP INT TERM
umask 022

# A policy that the machine already has is its administrator's decision.
if [ ! -e $no_daemons ] && [ ! -L $no_daemons ]; then
    temporary_files=$no_daemons
    printf '#!/bin/sh\nexit 101\n' >$no_daemons
    chmod +x $no_daemons
fi
case " $* " in *" postgresql "*)
    temporary_files="$temporary_files $no_cluster"
    mkdir -p "$(dirname $no_cluster)"
    echo 'create_main_cluster = false' >$no_cluster
esac

export DEBIAN_FRONTEND=noninteractive
apt-get update -qq
apt-get install -qq --no-install-recommends -o DPkg::Lock::Timeout=120 "$@"

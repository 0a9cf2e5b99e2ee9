"""The same crontabs, run by Debian's cron daemon and by Cicada.

A cron with an empty /run takes its start for a boot, so nothing has to wait for a minute.
"""

import pytest

from tests.support.fleet import MARK
from tests.support.private_cron import start_with_private_cron
from tests.support.waiting import wait_until

# Records how it was started, under the name of whoever started it.
PROBE = """#!/usr/bin/perl
use Cwd;
my $who = $ENV{CICADA_RUN_ID} ? "cicada" : "cron";
my $input = join "", <STDIN>;
my %groups = map { $_ => 1 } split " ", $(;
my @facts = ("user=$<", "folder=" . getcwd(), "input=$input", map("arg=$_", @ARGV));
push @facts, map "group=$_", sort keys %groups;
open my $shell, "<", "/proc/" . getppid() . "/cmdline";
push @facts, "parent=" . join(" ", split /\\0/, <$shell>) if $ARGV[0] eq "parent";
# A run's own variables, and the two that Cicada adds for another user.
push @facts, map "$_=$ENV{$_}", sort grep !/^(CICADA_.*|USER|TZ)$/, keys %ENV;
my $path = "RESULTS/$who.$ARGV[0]";
open my $file, ">", "$path.$$.part";
print $file join "\\0", @facts;
close $file;
rename "$path.$$.part", $path;
"""
USER = r"""
@reboot PROBE plain a#b --level=2 # a note
SPACED = x  yBLANKS
QUOTED=" two  words"
SINGLE='"$HOME" ~'
EMPTY=""
HASH=a # b
LOGNAME=other
@reboot PROBE escapes 100\% 'a\\b' 'c\d' '\\\%' "$QUOTED"
@reboot PROBE input%first \% line%%a\b\\c\\%d
@reboot PROBE ended%one%
@reboot PROBE bare%
@reboot PROBE backslash%one%\
SHELL=/bin/bash
HOME=/usr
PATH = /bin
@reboot PROBE parent $0; true
""".replace("BLANKS", " \t")
SYSTEM = "@reboot daemon PROBE system $0%text\n"
NAMES = ["plain", "escapes", "input", "ended", "bare", "backslash", "parent", "system"]
SCRIPT = """
crontab user
install -m 644 system /etc/cron.d/probe
"$1" import_crontab --commit
"$1" import_crontab --system /etc/cron.d/probe --commit
touch imported
exec /usr/sbin/cron -f
"""


@pytest.mark.root
def test_a_job_starts_alike_under_cron_and_under_cicada(fleet, node):
    fleet.folder.chmod(0o755)
    results, probe = fleet.folder / "results", fleet.folder / "probe"
    results.mkdir()
    results.chmod(0o777)
    probe.write_text(PROBE.replace("RESULTS", str(results)))
    probe.chmod(0o755)
    for name, text in {"user": USER, "system": SYSTEM}.items():
        header = f'MAILTO=""\n{MARK}={fleet.folder}\n'
        (fleet.folder / name).write_text(header + text.replace("PROBE", str(probe)))
    cron = start_with_private_cron(node, SCRIPT)

    def have_appeared(*paths):
        assert cron.poll() is None, cron.stdout.read()
        return all(path.exists() for path in paths)

    wait_until(lambda: have_appeared(fleet.folder / "imported"), "the imports")
    fleet.sql("UPDATE schedules SET adhoc_execute = 1")
    node.run_pass()
    by_cron = [results / f"cron.{name}" for name in NAMES]
    wait_until(lambda: have_appeared(*by_cron), "cron's jobs")

    def facts(who):
        # PAM gives cron's jobs the machine's locale, and so the agent that cron starts.
        found = {name: (results / f"{who}.{name}").read_text().split("\0") for name in NAMES}
        return {
            name: [each for each in found[name] if not each.startswith(("LANG", "LC_"))]
            for name in NAMES
        }

    for name in NAMES:
        assert facts("cicada")[name] == facts("cron")[name]
    assert "QUOTED= two  words" in facts("cron")["escapes"]

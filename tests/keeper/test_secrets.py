import random
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cicada.keeper.secrets import Redactor, replacements_for, secret_variables


def redact(replacements, *writes, **options):
    redactor = Redactor(replacements, **options)
    return b"".join(map(redactor.feed, writes)) + redactor.finish()


def shown(name, value, text, is_from_file=False):
    secret = secret_variables({name: value}, [name] if is_from_file else [])
    return redact(replacements_for(secret, [(name, value)]), text.encode()).decode()


@pytest.mark.parametrize(
    ("name", "value", "is_from_file", "expected"),
    [
        ("PGPASSWORD", "8 chars!", False, "${PGPASSWORD}"),
        ("a_secret", "8 chars!", False, "${a_secret}"),
        ("TOKEN", "8 chars!", False, "${TOKEN}"),
        ("API_KEY", "pässwörd", False, "${API_KEY}"),
        ("CREDENTIALS", "line one\nline two", False, "${CREDENTIALS}"),
        ("TOKEN", "7 chars", True, None),
        ("TOKEN", " " * 8, True, None),
        ("OTHER", "x" * 20, True, "${OTHER}"),
        ("OTHER", "x" * 19, True, None),
        ("OTHER", "x" * 20, False, None),
        ("KEY_FILE", "/etc/ssl/Private Key.pem", True, None),
        ("KEY_FILE", "/not/mounted/yet/id_rsa.pem", True, None),
        ("KEY_FILE", "~/.ssh/id_ed25519", True, None),
        ("KEY", "/K7Qd+ENGbPxRfiCY/zq8", False, "${KEY}"),
        ("DB", "postgres://app:hunter22@db/app", False, "postgres://app:${DB}@db/app"),
        ("DB", "postgres://app:hunter22@db/app", True, "${DB}"),
        ("DB", "redis://:hun@ter22@db", False, "redis://:${DB}@db"),
        ("DB", "redis://:hun/ter22@db", False, "redis://:${DB}@db"),
        ("DB", "mysql://db/?password=hunter22&a=b", False, "mysql://db/?password=${DB}&a=b"),
        ("SITE", "https://example.com:8443/users/a@example.com", False, None),
    ],
)
def test_what_counts_as_a_secret(name, value, is_from_file, expected):
    assert shown(name, value, value, is_from_file) == (expected or value)


def test_a_secret_is_known_when_quoted_or_decoded():
    assert shown("KEY", "it's secret", "+ login 'it'\\''s secret'") == "+ login '${KEY}'"
    assert shown("KEY", "back\\slash", "KeyError: 'back\\\\slash'") == "KeyError: '${KEY}'"
    assert shown("DB", "x://a:hunter%4022@db", "hunter@22 hunter%4022") == "${DB} ${DB}"


def test_only_what_could_begin_a_secret_is_held_back():
    redactor = Redactor({b"hunter22": b"${A}"})
    assert redactor.feed(b"50% done") == b"50% done"
    assert redactor.feed(b" hunt") == b" "
    assert redactor.feed(b"ing hunter22") == b"hunting ${A}"


def test_a_reader_that_takes_over_knows_the_end_of_a_secret():
    assert redact({b"hunter22": b"${A}"}, b"ter22 ter22", is_resumed=True) == b"${A} ter22"


def words(least, most):
    return st.text("abc", min_size=least, max_size=most).map(str.encode)


@given(st.lists(words(2, 5), min_size=1, max_size=3), st.lists(words(0, 6), max_size=10))
def test_exactly_the_bytes_of_secrets_go_however_the_writes_are_cut(secrets, writes):
    replacements, whole = dict.fromkeys(secrets, b"$"), b"".join(writes)
    covered = {
        start + offset
        for secret in secrets
        for start in range(len(whole))
        if whole.startswith(secret, start)
        for offset in range(len(secret))
    }
    result = redact(replacements, *writes)
    assert result == redact(replacements, whole)
    assert result.replace(b"$", b"") == bytes(b for at, b in enumerate(whole) if at not in covered)


PEM_LINES = ["MIIEvQIBADANBgkqhkiG9w0BAQEFAASC+/", "BKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj", "Zq9=="]
PEM = "\n".join(["-----BEGIN PRIVATE KEY-----", *PEM_LINES, "-----END PRIVATE KEY-----"])


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
@pytest.mark.parametrize("shell", ["bash", "dash"])
def test_no_form_that_a_shell_prints_is_left(shell, locale):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    rng = random.Random(1)
    values = [PEM, PEM.replace("\n", "\r\n"), "pässwörd-Zq9", "Zq9 pa$s word", "'Zq9''pass'"]
    values += ["Zq9" + "".join(rng.choices("aä$\"'\\`!", k=6)) for _ in range(60)]
    script = 'export -p; set; set -x; : "$KEY"; : $KEY; : "-p$KEY"; COPY=$KEY'
    for value in values:
        ran = subprocess.run(
            [shutil.which(shell), "-c", script],
            env={"KEY": value, "LC_ALL": locale},
            capture_output=True,
            check=True,
        )
        left = shown("KEY", value, (ran.stdout + ran.stderr).decode())
        assert "Zq9" not in left
        assert left.count("${KEY}") >= 6


def test_each_long_line_of_a_key_is_a_secret():
    assert shown("KEY", PEM, f"1: {PEM_LINES[0]} 2: {PEM_LINES[1]}") == "1: ${KEY} 2: ${KEY}"


def test_a_relative_path_is_left_alone_only_if_it_is_there(tmp_path):
    (tmp_path / "postgres").mkdir()
    (tmp_path / "postgres" / "id_ed25519").touch()
    variables = {"SSH_KEY": "postgres/id_ed25519", "KEY": "hunter/twenty2", "PASS": "postgres"}
    assert secret_variables(variables, (), str(tmp_path)) == {"KEY": True, "PASS": True}

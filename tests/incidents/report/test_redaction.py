import subprocess
import sys

import pytest

from jupyter_kerneldoctor.incidents.report.redaction import Redactor
from tests.harness import PATIENCE

redact = Redactor(["/srv/people/a17"], ["alice"], ["gpu-07.corp.example", "gpu-07"], ["known-9x"])
# Made up, and put together here so that no scanner takes this file for a leak.
RANDOM = "q7Zr2Lx9Vb4Nc8Kd1Mf6Hg3Jt5Pw0YsAe2Ru7Io4"
KEY = "PRIVATE " + "KEY-----"
BODY = f"{RANDOM}{RANDOM[:24]}\n{RANDOM[::-1]}{RANDOM[:24]}\nAb3=="


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('File "/home/bob/a.py"', 'File "[home]/a.py"'),
        ("in /Users/bob.smith/x and /root/y.", "in [home]/x and [home]/y."),
        ("cd /home/bob.", "cd [home]."),
        ("-L/home/bob/lib file:///home/bob/a", "-L[home]/lib file://[home]/a"),
        (r"C:\Users\Bob Smith\a.dll", r"[home]\a.dll"),
        (r"'c:\\users\\bob\\a' D:/Users/bob/a", r"'[home]\\a' [home]/a"),
        ("/cluster/home/bob/a", "/cluster/home/[user]/a"),
        ("/mnt/c/Users/bob/a", "[home]/a"),
        ("/srv/people/a17/x /srv/people/a170", "[home]/x /srv/people/a170"),
        ("/scratch/alice/x alice_env Alice malice", "/scratch/[user]/x [user]_env [user] malice"),
        ("[gpu-07:123] gpu-07.corp.example", "[[host]:123] [host]"),
        ("by bob@corp.example.", "by [email]."),
        ("tcp://10.1.2.3:80 tcp://127.0.0.1:80", "tcp://[host]:80 tcp://127.0.0.1:80"),
        ("GET /user/bob/api", "GET /user/[user]/api"),
        ("postgres://bob:p@ss/w@db.example/x", "postgres://[redacted]@db.example/x"),
        ("redis://:pw@db:1", "redis://[redacted]@db:1"),
        ("http://h:8888/lab?token=abc123&x=1", "http://h:8888/lab?token=[redacted]&x=1"),
        ("password = 'two words'", "password = '[redacted]'"),
        ('f(db_pass="a\\"b", n=1)', 'f(db_pass="[redacted]", n=1)'),
        ('apiKey: str = """a\nb"""', 'apiKey: str = """[redacted]"""'),
        ('token = (\n    "abc"\n)', 'token = (\n    "[redacted]"\n)'),
        ('os.environ["MY_API_KEY"] = "abc"', 'os.environ["MY_API_KEY"] = "[redacted]"'),
        ('setdefault("HF_TOKEN", "abc")', 'setdefault("HF_TOKEN", "[redacted]")'),
        ('{"client_secret": "abc"}', '{"client_secret": "[redacted]"}'),
        (r"{\"password\": \"abc\"}", r"{\"password\": \"[redacted]\"}"),
        ("%env PGPASSWORD abc", "%env PGPASSWORD [redacted]"),
        (
            "!x --token abc --ServerApp.token=d",
            "!x --token [redacted] --ServerApp.token=[redacted]",
        ),
        ("Uid=a;Pwd=abc;", "Uid=a;Pwd=[redacted];"),
        (f"WANDB_KEY={RANDOM[:20]}", "WANDB_KEY=[redacted]"),
        ("get(u, auth=('bob', 'abc'))", "get(u, auth=('[redacted]', '[redacted]'))"),
        ("curl -s -u bob:abc x", "curl -s -u [redacted] x"),
        ("Authorization: Basic Ym9iOmE=", "Authorization: [redacted]"),
        (f"login(ghp_{RANDOM})", "login([redacted])"),
        (f"bad sk-proj-{RANDOM}.", "bad [redacted]."),
        (f"hf_\x1b[0m{'aB' * 17}", "[redacted]"),
        ("AKIA" + "A1B2C3D4E5F6G7H8", "[redacted]"),
        (f"(eyJ{RANDOM}.{RANDOM}.{RANDOM})", "([redacted])"),
        (f'Client("{RANDOM}")', 'Client("[redacted]")'),
        ("used known-9x here", "used [redacted] here"),
        (f"a\n-----BEGIN RSA {KEY}\n{BODY}\n-----END RSA {KEY}\nb", "a\n[redacted]\nb"),
        (f"-----BEGIN {KEY}\n{RANDOM}\nAborted here", "[redacted]\nAborted here"),
        (f"{BODY}\n-----END {KEY}\nb", "[redacted]\nb"),
    ],
)
def test_private_text_is_replaced_by_a_mark(text, expected):
    assert redact(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "tokenizer = load(max_tokens=512)",
        "token = os.environ['X']; password = getpass()",
        "sorted(a, key=len); d = {'key': 'name'}",
        "KeyError: 'password'",
        "df[['password', 'age']]",
        "if token == 3: pass",
        "PWD=/tmp/work",
        "/usr/lib/root/libCore.so /rootfs",
        "numpy.libs/libscipy_openblas64_-32a4b2a6.so cuDNN 8.5.0.96",
        "_multiarray_umath.cpython-311-x86_64-linux-gnu.so",
        "undefined symbol: _ZN3c104cuda20CUDACachingAllocator9allocatorE",
        "memcpy@GLIBC_2.14 free@@GLIBC_2.2.5 a@b",
        "hf_hub_download_with_retries sk-learn-is-a-package",
        "ampere_sgemm_128x64_nn_with_a_long_name cudnnConvolutionBackwardFilter_v7Algorithm",
        "http://localhost:8888/tree/a@b",
        "pthread_key_create: 0x00007f3a2c001234",
        "ns::Token::parse(char const*, int) libns.so",
        "db::login(char const*, char const*) Secret::Secret(unsigned char*)",
        "SyntaxError: unexpected token: end; forward pass: 3.25 ms",
    ],
)
def test_what_a_maintainer_needs_is_kept(text):
    assert redact(text) == text


def test_a_name_that_is_a_common_word_is_replaced_only_as_a_name():
    redact = Redactor(["/root", "/"], ["root"], ["main"])
    assert redact("the root cause, in main()") == "the root cause, in main()"
    assert redact("root@main:/root/a USER=root") == "[user]@[host]:[home]/a USER=[user]"


@pytest.mark.heavy
def test_no_text_takes_quadratic_time():
    # Quadratic work on these would take hours. A child, because a regex cannot be interrupted.
    code = f"""
from jupyter_kerneldoctor.incidents.report.redaction import Redactor
for piece in ["a", "a.", "a-", " ", "://a:", "token=", "key='", "-----BEGIN {KEY}", "eyJ", "/home/",
              "C:\\\\Users\\\\a ", "sk-", "a@", "A1+", "curl ", "--token ", "a=", "%env ",
              "A" * 70 + "\\n", "...", "('a', ", "pw=(", "pw=a("]:
    Redactor(["/x/y"], ["alice", "root"], ["h"])("PRIVATE KEY" + piece * (200_000 // len(piece)))
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=3 * PATIENCE)

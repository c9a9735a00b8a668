"""A value arrives as it was written in any place of a shell text, and watching a text changes nothing."""

import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune import InputError
from autotune.workloads import shell_steps, templates
from autotune.workloads.shell_syntax import Syntax

SHELLS = ["/bin/sh", *filter(None, [shutil.which("bash")])]
PIECES = [
    *" \t\n'\"\\$`;&|<>(){}*?#~=!-é日x2",
    "$(touch ran)",
    "`touch ran`",
    ";touch ran;",
    "\nEND\n",
    "{v}",
]
values = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
# Each prints the value between angle brackets.
PLACES = [
    "printf '<%s>' {v}",
    'printf %s "<{v}>"',
    "printf %s '<{v}>'",
    """printf %s "$(printf '<%s>' {v})\"""",
    """printf %s "$(printf %s '<{v}>')\"""",
    "x=`printf '<%s>' {v}`; printf %s \"$x\"",
    """printf %s "$(case a in a) printf %s '<{v}>';; esac)\"""",
    "x={v}; printf '<%s>' \"$x\"",
    "printf '<%s>' ${unset_name:-{v}}",
    "e=; printf '<%s>' $e{v}",
    "printf '<%s>' {v}>out; cat out",
    "for x in {v}; do printf '<%s>' \"$x\"; done",
    "f() { printf '<%s>' {v}; }; f",
    'cat >out <<END\n<{v}>\nEND\nprintf %s "$(cat out)"',
    "cat >out <<-'END'\n\t<{v}>\n\tEND\nprintf %s \"$(cat out)\"",
    """sh -c 'printf "<%s>" {v}'""",
    """sh -c "printf %s '<{v}>'\"""",
]
# Each prints nothing, and misleads a reader that only counts quotes.
DISTRACTIONS = [
    ":",
    "# don't {v}",
    ': # a " and a `',
    ": a#b'c'",
    ": \\' \\\"",
    ": \"it's\" '\"'",
    ": <<END\nit's (\nEND",
    ": <<'END'\n\" $(touch ran) \\\nEND",
    "case a in (a|b) : ;; esac",
    ": $(( (1 + 2) << 1 )) ${#PWD} $#",
]


def output_of(argv, folder):
    ended = subprocess.run(argv, cwd=folder, capture_output=True, text=True, check=False)
    return ended.stdout, ended.returncode


@settings(max_examples=150)
@given(
    values,
    st.lists(st.tuples(st.sampled_from(DISTRACTIONS), st.sampled_from(PLACES)), min_size=1, max_size=4),
    st.sampled_from(SHELLS),
    st.booleans(),
)
def test_a_value_arrives_whole_and_is_never_run(tmp_path_factory, value, lines, shell, is_watched):
    folder = tmp_path_factory.mktemp("shell")
    text = "\n".join(line for pair in lines for line in pair)
    start = ""
    if is_watched:
        text = shell_steps.with_reports(text)[0]
        start = shell_steps.reporting_function("failed")
    script = start + templates.to_script(text, {"v": value})
    assert output_of([shell, "-c", script], folder) == (f"<{value}>" * len(lines), 0)
    assert {path.name for path in folder.iterdir()} <= {"out"}


@settings(max_examples=200)
@given(st.lists(st.sampled_from([*PIECES, "<<", "$((", "case ", "if ", " in ", "for ", "${"])).map("".join))
def test_any_text_is_read(text):
    assert len(Syntax(text).quoting) == len(text)


def test_the_text_of_a_shell_that_is_named_in_the_command_is_a_shell_text(tmp_path):
    argv = templates.to_argv(["env", "sh", "-ec", "printf %s {v}"], {"v": "$(touch ran) *"})
    assert output_of(argv, tmp_path) == ("$(touch ran) *", 0)
    assert templates.to_argv("sh -c {v}", {"v": "a | b"}) == ["sh", "-c", "a | b"]


def test_signs_before_a_placeholder_do_not_act_on_its_value(tmp_path):
    script = templates.to_script(r"""printf '%s ' ${v} "\{v}" \{w} {*w} $(({n} * 2))""", VALUES)
    assert output_of(["sh", "-c", script], tmp_path) == (r"$HOME \HOME a 'b c' a b c 6 ", 0)
    with pytest.raises(InputError, match="no number"):
        templates.to_script("echo $(({w}))", VALUES)


VALUES = {"v": "HOME", "w": "a 'b c'", "n": 3}


@pytest.mark.parametrize(
    ("text", "failed"),
    [
        ("sh -c 'exit 3' | cat", {"sh -c 'exit 3'": 3}),
        ("set -e; { echo a; exit 4; } | cat | cat && echo b", {"{ echo a; exit 4; }": 4}),
        ("ls /no/such\necho $?", {"ls /no/such": 2}),
        ('echo "$(ls /no/such | wc -l)"', {"ls /no/such": 2}),
        ("cat <<END | (cat; exit 5) | cat # note\nit's\nEND", {"(cat; exit 5)": 5}),
        ("case b in a|b) echo a | cat;; esac; cd /; x=1; echo $PWD $x", {}),
        ("if ls /no/such | grep a; then :; fi; ls /no/such || true; ! echo a; rm /no/such; exit 6", {}),
    ],
)
def test_a_watched_text_reports_its_failed_steps_and_does_the_same(tmp_path, text, failed):
    watched, steps = shell_steps.with_reports(text)
    report = tmp_path / "it's failed"
    report.touch()
    script = shell_steps.reporting_function(str(report)) + watched
    assert steps
    assert output_of(["sh", "-c", script], tmp_path) == output_of(["sh", "-c", text], tmp_path)
    lines = map(str.split, report.read_text().splitlines())
    assert {steps[int(index)].text: int(status) for index, status in lines} == failed

import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

from autotune.workloads import templates

seeded = settings(max_examples=60)
values = st.text(alphabet=" \t\n'\"\\$`;&|<>(){}*?#~=-é日x", max_size=12)


@seeded
@given(values)
def test_a_value_stays_one_argument(value):
    assert templates.to_argv("prog --name={v} {v} 'a {v}'", {"v": value}) == [
        "prog",
        f"--name={value}",
        value,
        f"a {value}",
    ]


@seeded
@given(values)
def test_a_shell_reads_a_value_as_text_inside_any_quotes(value):
    script = templates.to_script("""printf '<%s>' {v} "a{v}" 'b{v}' "$(printf '%s.' {v})" """, {"v": value})
    printed = subprocess.run(["/bin/sh", "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed == f"<{value}><a{value}><b{value}><{value}.>"


def test_spreading_and_literal_braces():
    template = """cc {*flags} {*none} '{"a": {"b": 1}}' '{print $1}' {{flags}} ${HOME}"""
    templates.check_names(template, ["flags", "none"])
    assert templates.to_argv(template, {"flags": "-O3 -D'A B'", "none": ""}) == [
        *("cc", "-O3", "-DA B", '{"a": {"b": 1}}', "{print $1}", "{flags}", "${HOME}")
    ]

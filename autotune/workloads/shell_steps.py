"""Makes a shell text report the exit statuses that the shell would drop, as in `a | b` and `a; b`.

`pipefail` would not do: dash lacks it, and it cannot tell which command failed.
"""

import re
import shlex
import subprocess
from functools import lru_cache

from autotune.core.errors import shorten
from autotune.core.trial import Step
from autotune.workloads.shell_syntax import Span, Syntax
from autotune.workloads.shell_values import Edit, edited

_REPORT = "autotune_report"
# These answer a question with status 1.
_PREDICATE = re.compile(
    r"(?<![^\s;|&({])(\[|test|[ef]?grep|rg|diff|cmp|expr|which|command -v|false|read)(?!\S)"
)
# These fail whenever there is nothing to tidy.
_HOUSEKEEPING = re.compile(r"(rm|rmdir|mkdir|kill|pkill|killall|wait)\b")
# Syntax of bash that `Syntax` does not know, or that reads the statuses itself.
_NOT_POSIX = re.compile(r"\[\[|(?<!\$)\(\(|[<>=]\(|\|&|&>|PIPESTATUS|pipestatus|\bfunction |\btime ")


def reporting_function(report_file: str) -> str:
    """What must stand before a text from `with_reports`. It leaves `$?` as it was."""
    return f'{_REPORT}() {{ [ "$2" = 0 ] || echo "$1 $2" >>{shlex.quote(report_file)}; return "$2"; }}; '


@lru_cache(maxsize=64)
def with_reports(text: str) -> tuple[str, tuple[Step, ...]]:
    """The text, changed to report each failed step by its index, and those steps."""
    if _NOT_POSIX.search(text):
        return text, ()
    syntax = Syntax(text)
    steps: list[Step] = []
    edits: list[Edit] = []
    # Outer commands come first, so that their openings do.
    for span in sorted({*syntax.piped, *syntax.followed}, key=lambda span: (span.start, -span.end)):
        command = text[span.start : span.end]
        is_piped = span in syntax.piped
        # Setting the trap would clear `$?`.
        if _HOUSEKEEPING.match(command) or (is_piped and "$?" in command):
            continue
        report = f"{_REPORT} {len(steps)} $?"
        end = Span(span.end, span.end)
        if is_piped:
            # The space keeps `$(` from becoming `$((`.
            edits.append((Span(span.start, span.start), f" ( trap '{report}' EXIT; "))
            edits.append((end, " )"))
        else:
            # As part of a list, a status other than 0 does not set `set -e` off.
            edits.append((end, f"; {report} && :"))
        label = shorten(" ".join(command.split()))
        steps.append(Step(label, is_piped, is_predicate=bool(_PREDICATE.search(command))))
    reporting = edited(text, edits)
    if not steps or not _is_valid(reporting):
        return text, ()
    return reporting, tuple(steps)


def failing_with_its_pipes(text: str) -> tuple[str, str]:
    """What must stand before the text, and the text, so that a failure ahead of a pipe fails it.

    For a build such as `make | tee log`, after which the run would time the binary of an earlier one.
    """
    reporting, steps = with_reports(text)
    watched = [str(index) for index, step in enumerate(steps) if step.is_piped and not step.is_predicate]
    if not watched:
        return "", text
    # The steps run in subshells, from which only a signal reaches the shell. 141 is a closed pipe.
    fail = f'case $2 in 0|141) ;; *) case $1 in {"|".join(watched)}) kill -USR1 $$;; esac;; esac; return "$2"'
    return f"trap 'exit 1' USR1; {_REPORT}() {{ {fail}; }}; ", reporting


def _is_valid(text: str) -> bool:
    """Whether the shell accepts the text's syntax. With `-n` it runs nothing."""
    checked = subprocess.run(
        ["/bin/sh", "-n", "-c", text], stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    return checked.returncode == 0

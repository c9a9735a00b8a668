"""What one run of a command did, as far as can be seen from outside."""

from dataclasses import dataclass, field

# Long or binary output counts as a file of this name.
STANDARD_OUTPUT = "its standard output"


@dataclass(frozen=True)
class Behaviour:
    seconds: float
    # The exit status of each command that failed ahead of a pipe or of another command, by its text.
    failed_steps: dict[str, int] = field(default_factory=dict)
    # Whether processes outlived it, and whether they were computing.
    left_running: bool = False
    left_busy: bool = False
    # The lines that it printed; of a long output the first and the last ones, and none of a binary one.
    lines: tuple[str, ...] = ()
    # The size and the checksum of each file that it wrote, by name.
    sizes: dict[str, int] = field(default_factory=dict)
    checksums: dict[str, str] = field(default_factory=dict)
    # The words of its command that could name a file.
    named: tuple[str, ...] = ()

    @property
    def files(self) -> set[str]:
        return self.sizes.keys() - {STANDARD_OUTPUT}

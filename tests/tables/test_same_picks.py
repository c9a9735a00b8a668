"""Random tables, with hostile names and text, pick the same in every form."""

import random
import shutil
import subprocess

import pytest

from autotune import AutotuneError, InputError, Table
from autotune.core.input_tests import Test as InputTest
from autotune.tables import as_json
from autotune.tables.rule import Branch, DispatchRule, Entry

PIECES = [*"\"'\\\n\r\t{}%@#?*/;$`é😀\u2028\x7f", "*/", "??/", '"""', "\\x", "\\0", "a", "1", " "]
NAMES = [
    "class",
    "EOF",
    "ok",
    "number",
    "machine",
    "sqrt",
    "float",
    "strcmp",
    "_exact",
    "a b",
    "a-b",
    "1",
    "é",
]
INTEGERS = [-7, -1, 0, 1, 2, 3, 6, 10, 64, 2**53, 2**53 + 1]
REALS = [-2.5, -0.1, 0.0, 0.02, 0.1, 0.2, 0.3, 0.5, 0.7, 1.1, 3.0, 8.0, 8.5, 1 / 3, 0.1 + 0.2]


def random_text(rng):
    return "".join(rng.choices(PIECES, k=rng.randrange(5)))


def random_amount(rng, depth):
    if depth == 0:
        return rng.choice(["n", "m", "d", "d", "wide", "2", "3", "0.1", "0.3"])
    left = random_amount(rng, depth - 1)
    right = random_amount(rng, rng.randrange(depth))
    shapes = [f"({left} {sign} {right})" for sign in ("+", "-", "*", "/", "or", "and")]
    shapes += [f"{name}({left}, {right})" for name in ("min", "max")]
    shapes += [f"{name}({left})" for name in ("abs", "floor", "ceil", "int", "-")]
    shapes += [f"({left} {sign} {divisor})" for sign in ("%", "//") for divisor in ("2", "0.1", "(m % 5)")]
    shapes += [
        "round(d)",
        "sqrt(d)",
        "log2(m)",
        "(d ** 2)",
        "(2 ** (m % 9))",
        "(n & m)",
        "(n << 2)",
        "(n >> 1)",
    ]
    return rng.choice([*shapes, f"({left} if wide else {right})"])


def random_condition(rng, texts):
    left = random_amount(rng, rng.randrange(3))
    right = random_amount(rng, rng.randrange(2))
    shapes = [f"{left} {sign} {right}" for sign in ("<", "<=", "==", "!=", ">=")]
    shapes += [f"0 < {left} <= {right}", f"{left} in [1, 0.3, {right}]", f"not {left}", "n % 2 == 0"]
    return rng.choice([*shapes, "3 * d <= 0.3", f"tag != {rng.choice(texts)!r}", "'a' in tag"])


def random_tree(rng, depth, odd, texts):
    if depth == 0:
        return rng.randrange(4)
    tests = [
        InputTest("at_most", ("n",), rng.choice([2.5, float(2**53), 6])),
        InputTest("at_most", ("n", "m"), rng.choice([9.5, float(2**53), float(2**54)])),
        InputTest("at_most", ("d", "m"), 0.6),
        InputTest("multiple_of", (rng.choice(["n", "d"]),), rng.choice([2, 8])),
        InputTest("equals", ("n",), float(2**53)),
        InputTest("equals", ("tag",), rng.choice(texts)),
        InputTest("equals", (odd,), True),
    ]
    branches = [random_tree(rng, depth - 1, odd, texts) for _ in range(2)]
    return Branch(rng.choice(tests), *branches)


def random_case(seed):
    """A table, and look-ups to try on it."""
    rng = random.Random(seed)
    texts = [random_text(rng) for _ in range(3)]
    odd = NAMES[seed % len(NAMES)]
    kinds = {"n": "integer", "m": "integer", "d": "number", "wide": "flag", "tag": "text", odd: "flag"}
    pools = {"integer": INTEGERS, "number": REALS, "flag": [False, True], "text": texts}
    rows = [{name: rng.choice(pools[kind]) for name, kind in kinds.items()} for _ in range(60)]
    entries = [
        Entry(
            {"id": place, "note": random_text(rng)} | ({odd: 1.5, f"has_{odd}": 2} if place else {}),
            tuple(random_condition(rng, texts) for _ in range(rng.randrange(3))),
            tuple(rng.sample(rows, 2)),
        )
        for place in range(4)
    ]
    bounds = {"n": (-1.5, float(2 ** rng.choice([53, 70]))), "d": (-1.0, 9.0)}
    machines = ["m" + random_text(rng), "other" + random_text(rng)]
    rules = {
        machine: DispatchRule(tuple(entries), random_tree(rng, 3, odd, texts), bounds, {"tag": texts})
        for machine in machines
    }
    lookups = [(row, rng.choice([None, "unknown", *machines])) for row in rows]
    return Table(random_text(rng), kinds, {}, rules), lookups


def picks(lookup, lookups):
    found = []
    for inputs, machine in lookups:
        try:
            found.append(lookup(inputs, machine))
        except (AutotuneError, LookupError):
            found.append(None)
    return found


def python_lookup(table):
    module = {}
    exec(table.as_text(".py").encode(), module)
    return module["lookup"]


def test_python_and_json_pick_as_the_table_does():
    for seed in range(150):
        table, lookups = random_case(seed)
        expected = picks(table.lookup, lookups)
        assert picks(python_lookup(table), lookups) == expected, seed
        assert picks(as_json.loads(table.as_text(".json")).lookup, lookups) == expected, seed


def c_value(value):
    if isinstance(value, str):
        return '"' + "".join(f"\\{byte:03o}" for byte in value.encode()) + '"'
    return repr(value if isinstance(value, float) else int(value or 0))


@pytest.mark.parametrize(
    ("compiler", "seeds"), [(["cc", "-std=c99"], range(60)), (["c++", "-std=c++20", "-xc++"], range(60, 73))]
)
def test_a_header_picks_as_the_table_does(compiler, seeds, tmp_path):
    if not shutil.which(compiler[0]):
        pytest.skip(f"needs {compiler[0]}")
    headers = ["#include <stdio.h>"]
    calls = []
    expected = []
    for seed in seeds:
        table, lookups = random_case(seed)
        headers.append(table.as_text(".h", f"t{seed}"))
        headers.append(f"""static void show{seed}(const t{seed}_config *config) {{
            if (config) printf("{seed} %lld %s%c", config->id, config->note, 0);
            else printf("{seed} none%c", 0);
        }}""")
        for inputs, machine in lookups:
            calls.append(
                f"show{seed}(t{seed}_lookup({', '.join(map(c_value, [*inputs.values(), machine]))}));"
            )
        for config in picks(table.lookup, lookups):
            expected.append(f"{seed} {config['id']} {config['note']}" if config else f"{seed} none")
    (tmp_path / "main.c").write_text("\n".join([*headers, "int main(void) {", *calls, "}\n"]))
    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
    subprocess.run([*compiler, *strict, "main.c", "-o", "main", "-lm"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "main"]).decode().split("\0")[:-1] == expected


def test_text_that_is_read_as_a_number_works_in_python_and_is_refused_in_c():
    entries = (Entry({"x": 1}, ("version >= 3.1",)), Entry({"x": 2}))
    table = Table("w", {"version": "text"}, {}, {"m": DispatchRule(entries, 0)})
    lookups = [({"version": version}, None) for version in ("3.10", "002", "0x10", "dev", [4])]
    expected = [{"x": x} for x in (1, 2, 1, 2, 2)]
    assert picks(python_lookup(table), lookups) == picks(table.lookup, lookups) == expected
    with pytest.raises(InputError, match="cannot be written in C"):
        table.as_text(".h")

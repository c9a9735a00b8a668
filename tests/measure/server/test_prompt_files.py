import gzip
import json

import pytest

from autotune.core.errors import InputError
from autotune.workloads.prompt_files import read_prompts

TEXTS = ['Größe, "Gewicht"; Preis?', "Name a river."]
QUOTED = '"Größe, ""Gewicht""; Preis?"'
LINES = "".join(json.dumps({"prompt": text}) + "\n" for text in TEXTS)


def read(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_prompts(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.txt", "\n".join(TEXTS)),
        ("p.txt", "\ufeff\r\n  " + "  \r\n\r\n".join(TEXTS) + "\r\n"),
        ("p.txt", "\r\n".join(TEXTS).encode("utf-16")),
        ("p.txt", LINES),
        ("p.jsonl", "\ufeff" + LINES.replace("\n", "\r\n\r\n").replace("prompt", " Prompt")),
        ("P.JSONL.GZ", gzip.compress(LINES.encode(), mtime=0)),
        ("p.json", json.dumps(TEXTS, indent=2)),
        ("p.json", json.dumps({"prompts": [{"text": text} for text in TEXTS]})),
        (
            "p.json",
            json.dumps([{"conversations": [{"from": "human", "value": text}]} for text in [*TEXTS, ""]]),
        ),
        ("p.csv", f"id,prompt\n1,{QUOTED}\n2,{TEXTS[1]}\n"),
        ("p.csv", f"sep=;\r\nOur prompts\r\n;\r\n ID ; PROMPT \r\n1; {QUOTED}\r\n;\r\n2;{TEXTS[1]} \r\n"),
        ("p.csv", "prompt\n" + "\n".join(TEXTS)),
        ("p.tsv", f"question\tanswer\n{TEXTS[0]}\t1\n{TEXTS[1]}\n"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 12 else "",
)
def test_prompts_are_the_same_however_they_were_saved(tmp_path, name, content):
    assert read(tmp_path, name, content) == [{"prompt": text} for text in TEXTS]


def test_a_conversation_loses_only_the_answer_that_the_server_is_to_give(tmp_path):
    turns = [{"role": role, "content": role} for role in ("system", "user", "assistant", "user", "assistant")]
    batch_line = {"custom_id": "1", "body": {"messages": turns, "max_tokens": 9}}

    assert read(tmp_path, "p.jsonl", json.dumps(batch_line)) == [{"messages": turns[:4], "max_tokens": 9}]


def test_an_instruction_is_joined_to_its_input(tmp_path):
    content = '{"instruction": "Translate.", "input": "Hallo", "output": "Hello"}'

    assert read(tmp_path, "p.jsonl", content) == [{"prompt": "Translate.\n\nHallo"}]


def test_a_table_may_give_each_prompts_length_and_lines(tmp_path):
    content = 'Prompt;Max Tokens\n"one\ntwo";1.024\nthree;64,0\nfour;\n'

    assert read(tmp_path, "p.csv", content) == [
        {"prompt": "one\ntwo", "max_tokens": 1024},
        {"prompt": "three", "max_tokens": 64},
        {"prompt": "four"},
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.txt", " \n\n", "holds no prompts"),
        ("p.jsonl", LINES + '{"prompt": "cut sh', "line 3: not valid JSON"),
        ("p.jsonl", LINES + '{"promt": "a"}', "line 3: no key is named .* it has promt"),
        ("p.json", '["a", {"prompt": [1, 2]}]', "item 2: prompt must be text"),
        ("p.json", "[" * 100_000, "nests too deep"),
        ("p.jsonl", '{"prompt": "a", "max_tokens": 0}', "max_tokens must be a whole number above 0"),
        ("p.csv", "a,b\n1,2\n", "no column is named prompt"),
        ("p.csv", "id,prompt\n1,red, green\n", "line 2 has more cells than the header"),
        ("p.csv", 'id,prompt\n1,"open\n2,b\n3,c\n', "never closed"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_cannot_be_read_for_sure_is_refused_with_its_place(tmp_path, name, content, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read(tmp_path, name, content)

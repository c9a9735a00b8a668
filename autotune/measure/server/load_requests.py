"""What the built-in load asks. No pass repeats the start of an earlier one, for a prefix cache to reuse."""

import random
from collections.abc import Iterator, Mapping
from typing import Any

# Each is one token in the common vocabularies, so that prompts differ in text but not in length.
_WORDS = """
air back bank bed bird black blue boat body book box bread bridge car cat chair child city class cloud
coast cold corn day dog door dream earth east egg end eye face farm field fire fish floor food foot
forest friend game garden glass gold grass green ground group hair hand head heart hill home horse house
ice iron island key king lake land leaf letter light line list map market milk money month moon morning
mountain music name night north number ocean oil page paper park plant rain red river road rock room
salt sand school sea ship sky snow song south star stone story street summer sun table time town train
tree valley village voice wall water week west wheel white wind window winter wood word world year
""".split()  # noqa: SIM905
_WARMUP_OUTPUT_TOKENS = 16


def request_bodies(load: Mapping[str, Any], model: str, *, warmup: bool = False) -> Iterator[dict[str, Any]]:
    """The JSON bodies of one pass of the load, without end."""
    common: dict[str, Any] = {"ignore_eos": True} if load["ignore_eos"] else {}
    common |= {**load["body"], "model": model, "stream": True, "stream_options": {"include_usage": True}}
    for prompt in _tagged(load["prompts"]) if load["prompts"] else _generated(load["prompt_tokens"]):
        body = {**common, "max_tokens": load["output_tokens"], **prompt}
        if warmup:
            body["max_tokens"] = min(body["max_tokens"], _WARMUP_OUTPUT_TOKENS)
        if load["api"] == "chat" and "prompt" in body:
            body["messages"] = [{"role": "user", "content": body.pop("prompt")}]
        yield body


def _generated(tokens: int) -> Iterator[dict[str, Any]]:
    # A generator of its own: the global one is in the same state in every forked child.
    chance = random.Random()
    while True:
        yield {"prompt": " ".join(chance.choices(_WORDS, k=tokens))}


def _tagged(prompts: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """The prompts over and over, with a new tag in front each time through, to defeat a prefix cache."""
    chance = random.Random()
    while True:
        tag = f"[{chance.randrange(10**8, 10**9)}] "
        for prompt in prompts:
            if "prompt" in prompt:
                yield {**prompt, "prompt": tag + prompt["prompt"]}
                continue
            first, *rest = prompt["messages"]
            content = first.get("content") or ""
            content = tag + content if isinstance(content, str) else [{"type": "text", "text": tag}, *content]
            yield {**prompt, "messages": [{**first, "content": content}, *rest]}

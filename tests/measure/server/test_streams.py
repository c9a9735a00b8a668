"""The arithmetic of the load's metrics, on streams with exact times."""

import json

import pytest

from autotune.measure.server.load import load_metrics
from autotune.measure.server.load_stream import Reply

ROLE = {"choices": [{"delta": {"role": "assistant", "content": ""}}]}
FINISH = {"choices": [{"delta": {"content": ""}, "finish_reason": "stop"}]}


def says(**delta):
    return {"choices": [{"delta": delta}], "usage": None}


def usage(tokens):
    return {"choices": [], "usage": {"completion_tokens": tokens}}


def reply_of(*timed_chunks):
    reply = Reply(sent_at=0.0)
    for at, chunk in timed_chunks:
        reply.feed(chunk if isinstance(chunk, bytes) else f"data: {json.dumps(chunk)}\n\n".encode(), at)
    reply.end(timed_chunks[-1][0])
    return reply


@pytest.mark.parametrize(
    "first",
    [says(content="a"), says(reasoning="a"), says(reasoning_content="a"), says(tool_calls=[{"index": 0}])],
)
def test_latencies_count_every_kind_of_output_and_nothing_else(first):
    reply = reply_of(
        (0.01, ROLE),
        (0.05, b": ping\n\n"),
        (0.20, first),
        (0.23, says(content="three tokens here")),
        (0.26, says(content="and three more")),
        (0.50, FINISH),
        (0.60, usage(7)),
        (0.70, b"data: [DONE]\n\n"),
    )

    assert load_metrics([reply], 2.0) == pytest.approx(
        {"seconds": 2, "tokens_per_second": 3.5, "requests_per_second": 0.5}
        | {"median_ttft_ms": 200, "p99_ttft_ms": 200, "median_itl_ms": 30, "p99_itl_ms": 30}
        | {"median_tpot_ms": 10, "p99_tpot_ms": 10, "total_output_tokens": 7, "failed_requests": 0}
    )


def test_p99_shows_the_slow_requests_that_the_median_hides():
    replies = [
        reply_of((at, says(content="a")), (at, FINISH), (at, usage(1))) for at in [0.1] * 95 + [2.0] * 5
    ]

    metrics = load_metrics(replies, 1.0)

    assert (metrics["median_ttft_ms"], metrics["p99_ttft_ms"]) == pytest.approx((100, 2000))
    assert "median_itl_ms" not in metrics and "median_tpot_ms" not in metrics


def test_a_token_that_prints_as_nothing_still_has_its_time():
    reply = reply_of((0.1, says(content="a")), (0.2, says(content="")), (0.2, FINISH), (0.2, usage(2)))

    assert list(reply.output_times) == [0.1, 0.2]


def test_a_stream_may_be_cut_anywhere_and_end_its_lines_with_crlf():
    chunks = [
        json.dumps(chunk, ensure_ascii=False) for chunk in (ROLE, says(content="é\u2028"), FINISH, usage(2))
    ]
    stream = "".join(f"data:{chunk}\r\n\r\n" for chunk in chunks).encode() + b"data: [DONE]"

    reply = reply_of(*((0.1, bytes([byte])) for byte in stream))

    assert (reply.error, reply.tokens, len(reply.output_times)) == ("", 2, 1)


@pytest.mark.parametrize(
    ("chunks", "error"),
    [
        ([{"error": {"message": "engine dead"}}, FINISH, usage(1)], "error event in the stream: engine dead"),
        ([{"object": "error", "message": "engine dead"}], "error event in the stream: engine dead"),
        ([b'error: {"message": "no slot"}\n\n'], "error event in the stream: no slot"),
        ([{"choices": [{"delta": {}, "finish_reason": "abort"}]}, usage(1)], "finish_reason 'abort'"),
        ([FINISH, b"data: [DONE]\n\n"], "no `usage`"),
        ([usage(1)], "ended before the reply was finished"),
        ([FINISH, usage(0)], "no tokens"),
        ([b"data: <html>\n\n"], "not the OpenAI API's"),
        ([[1, 2]], "not the OpenAI API's"),
        ([b'data: {"usage": {"completion_tokens": Infinity}}\n\n'], "not the OpenAI API's"),
    ],
)
def test_a_bad_stream_inside_a_200_is_a_failed_request(chunks, error):
    reply = reply_of(*((0.1, chunk) for chunk in [says(content="a"), *chunks]))

    assert error in reply.error
    metrics = load_metrics([reply], 1.0)
    assert (metrics["failed_requests"], metrics["tokens_per_second"]) == (1, 0)
    assert "median_ttft_ms" not in metrics

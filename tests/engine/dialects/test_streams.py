import struct
import zlib

import orjson
import pytest
from botocore.eventstream import EventStreamBuffer
from hypothesis import given
from hypothesis import strategies as st

from ondol.dialects import DIALECTS, streams
from ondol.errors import UsageError

SSE = (
    ': keep-alive\n\nevent: delta\r\ndata: {"text": "서울\u2028"}\r\n\r\n'
    'data:{"a":\ndata: 1}\n\ndata: [DONE]\n\ndata: {"last": true}'
).encode()
SSE_EVENTS = [{"text": "서울\u2028"}, {"a": 1}, {"last": True}]


def frame(header, kind, payload):
    headers = (
        b"\x01n\x04\x00\x00\x00\x07" + bytes([len(header)]) + header + struct.pack(">BH", 7, len(kind)) + kind
    )
    body = headers + orjson.dumps(payload)
    prelude = struct.pack(">II", len(body) + 16, len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + body
    return message + struct.pack(">I", zlib.crc32(message))


FRAMES = frame(b":event-type", b"contentBlockDelta", {"delta": {"text": "서울"}}) + frame(
    b":exception-type", b"throttlingException", {"message": "Slow down"}
)
FRAME_EVENTS = [
    {"contentBlockDelta": {"delta": {"text": "서울"}}},
    {"throttlingException": {"message": "Slow down"}},
]


@pytest.mark.parametrize(
    ("name", "data", "events"), [("openai", SSE, SSE_EVENTS), ("bedrock", FRAMES, FRAME_EVENTS)]
)
@given(cuts=st.lists(st.integers(0, 200)).map(sorted))
def test_events_are_the_same_wherever_the_chunks_break(name, data, events, cuts):
    chunks = [data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    assert list(DIALECTS[name].events(chunks)) == events


def test_botocore_reads_those_frames_alike():
    buffer = EventStreamBuffer()
    buffer.add_data(FRAMES)

    assert [{list(item.headers.values())[-1]: orjson.loads(item.payload)} for item in buffer] == FRAME_EVENTS


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("openai", b'data: {"cut', "cut short"),
        ("openai", b"data: [1]\n\n", "not a JSON object"),
        ("openai", b"data: " + b"x" * 300, "longer than"),
        ("bedrock", FRAMES[:-1], "cut short"),
        ("bedrock", FRAMES.replace(b"Slow", b"Fast"), "damaged"),
        ("bedrock", b"<html>Bad gateway</html>", "not an AWS event stream"),
    ],
)
def test_a_broken_stream_says_how(monkeypatch, name, data, cause):
    monkeypatch.setattr(streams, "LONGEST_EVENT_BYTES", 256)
    with pytest.raises(UsageError, match=cause):
        list(DIALECTS[name].events([data]))

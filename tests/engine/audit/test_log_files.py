"""A log's files as people have them."""

import csv
import gzip
import io
import json
import os
import random

import pytest

from ondol.audit.logs import Log, files, records
from ondol.files.text import FileError

TEXTS = ["Wo ist Paket 7?", 'A "quoted" {brace},\nand a line', "雪 ☃ 😀\u2028", "]}\r\n"]
BODIES = [{"model": "gpt-6.2-sol", "messages": [{"role": "user", "content": text}]} for text in TEXTS]
LINES = "".join(json.dumps(body, ensure_ascii=False) + "\n" for body in BODIES)


def read(content, **options):
    log = Log([io.BytesIO(content.encode() if isinstance(content, str) else content)], **options)
    texts = [request.messages[-1].text for request in log]
    return texts, [(each.reason, each.count, each.first_lines) for each in log.unread]


def as_csv(delimiter):
    text = io.StringIO()
    rows = [[at, json.dumps(body, indent=1)] for at, body in enumerate(BODIES)]
    csv.writer(text, delimiter=delimiter).writerows([["id", "request"], *rows])
    return text.getvalue()


SAVED = {
    "lines": LINES,
    "no last line end": LINES.rstrip(),
    "crlf and blank lines": "\r\n" + LINES.replace("\n", "\r\n\r\n"),
    "bom": "\ufeff" + LINES,
    "files with boms, joined": "\ufeff" + LINES.replace("}\n", "}\n\ufeff", 2),
    "powershell": LINES.replace("\n", "\r\n").encode("utf-16"),
    "gzip": gzip.compress(LINES.encode()),
    "gzip in two members": b"".join(
        gzip.compress(half) for half in (LINES.encode()[:99], LINES.encode()[99:])
    ),
    "array": json.dumps(BODIES),
    "indented array": json.dumps(BODIES, indent=2).encode("utf-16"),
    "an array a line": f"{json.dumps(BODIES[:2])}\n{json.dumps(BODIES[2:])}\n",
    "indented objects": "\n".join(json.dumps(body, indent=4) for body in BODIES),
    "an API's page": json.dumps({"data": BODIES, "meta": {}}),
    "after a logger's prefix": "".join(
        f"2026-12-01 10:00:00,120 INFO app: {json.dumps(b)}\n" for b in BODIES
    ),
    "csv": as_csv(","),
    "csv from a spreadsheet": "\ufeff" + as_csv(";"),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_way_to_save_a_log_gives_the_same_requests(form):
    assert read(SAVED[form]) == (TEXTS, [])


@pytest.mark.parametrize("chunk", [1, 7, 64])
def test_an_array_is_read_across_the_borders_of_its_chunks(chunk, monkeypatch):
    monkeypatch.setattr(records, "_CHUNK", chunk)
    broken = json.dumps(BODIES, indent=2).replace('"Wo', "Wo")
    assert read(json.dumps(BODIES)) == (TEXTS, [])
    assert read(broken) == (TEXTS[1:], [("It is not valid JSON.", 1, ["log:2"])])


def test_lines_that_cannot_be_read_are_counted_by_reason_and_never_quoted():
    bad = ["SECRET"] * 4 + ['{"SECRET": 1}', '{"messages": ["SECRET"]}', '{"messages": [{"SECRET": 1}]}']
    latin = '{"messages": [{"role": "user", "content": "SECRET é"}]}\n'.encode("latin-1")
    texts, unread = read("\n".join([*bad, LINES]).encode() + latin + b'{"model": "SECR')
    assert texts == TEXTS
    assert unread == [
        ("It is not valid JSON.", 4, ["log:1", "log:2", "log:3"]),
        ("The request does not have the shape that its API takes.", 2, ["log:6", "log:7"]),
        ("It holds no request in a format that Ondol reads.", 1, ["log:5"]),
        ("It is not UTF-8 text.", 1, ["log:12"]),
        ("It is cut off.", 1, ["log:13"]),
    ]


@pytest.mark.parametrize("form", ["lines", "array", "indented objects", "powershell", "gzip"])
def test_a_file_that_is_cut_off_gives_what_stands_before_the_cut(form):
    texts, unread = read(SAVED[form][:-13])
    assert (texts, [each[:2] for each in unread]) == (TEXTS[:-1], [("It is cut off.", 1)])


def test_no_damage_ends_a_pass_with_an_error():
    chance = random.Random(1)
    for saved in SAVED.values():
        for _ in range(15):
            content = bytearray(saved.encode() if isinstance(saved, str) else saved)
            content[chance.randrange(len(content))] = chance.choice(b'\0\n",[]{}\xff')
            texts, unread = read(bytes(content))
            assert texts or unread


def test_objects_are_found_among_a_programs_other_output():
    texts, unread = read("Starting\n[\n" + "\nDone {1}\n".join(json.dumps(each, indent=4) for each in BODIES))
    assert texts == TEXTS
    assert [each[:2] for each in unread] == [("It is not valid JSON.", 4)]


def test_a_record_past_the_limit_is_passed_over(monkeypatch):
    monkeypatch.setattr(records, "LONGEST_RECORD", 200)
    texts, unread = read(json.dumps({"input": "x" * 500}) + "\n" + LINES)
    assert texts == TEXTS
    assert "longer than the limit" in unread[0][0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"PK\x03\x04...", "zip archive"), (b"", "empty"), (f"{BODIES[0]}\n", "json.dumps")],
)
def test_a_file_of_another_kind_is_named_as_one(content, cause):
    [(reason, count, _)] = read(content)[1]
    assert (cause in reason, count) == (True, 1)


def test_a_folder_gives_its_logs_once_each(tmp_path):
    (tmp_path / "2026/12").mkdir(parents=True)
    (tmp_path / "2026/12/app.log.1.gz").write_bytes(SAVED["gzip"])
    for name in ("a.jsonl", "README.md", ".hidden.json"):
        (tmp_path / name).write_bytes(LINES.encode())
    assert len(list(Log([tmp_path, tmp_path / "a.jsonl"]))) == 2 * len(TEXTS)
    with pytest.raises(FileError, match=r"missing\.jsonl cannot be read"):
        Log([tmp_path / "missing.jsonl"])


def test_each_pass_reads_the_same_though_the_log_grows(tmp_path):
    (path := tmp_path / "a.jsonl").write_bytes(LINES.encode() * 100)
    steps = []
    log = Log([path], progress=steps.append)
    first = list(log)
    path.write_bytes(LINES.encode() * 101)
    assert list(log) == first
    assert sum(steps) == 2 * log.size


def test_a_pipe_is_held_in_memory_up_to_a_limit(monkeypatch):
    def piped():
        reading, writing = os.pipe()
        os.write(writing, LINES.encode())
        os.close(writing)
        with os.fdopen(reading, "rb") as pipe:
            return Log([pipe])

    log = piped()
    assert len(list(log)) == len(list(log)) == len(TEXTS)
    monkeypatch.setattr(files, "MOST_PIPED_BYTES", 10)
    with pytest.raises(FileError, match="Name its file"):
        piped()

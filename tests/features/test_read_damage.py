"""A damaged file gives a result or our own error, and one built to exhaust the machine is refused."""

import gzip
import io
import random
import re
import zipfile

import polars as pl
import pytest
import xlsxwriter

from gazezoo import InputError
from gazezoo.features._read import limits, read_fixations, read_labels, read_words
from support import exports
from support.exports import put

pytestmark = pytest.mark.filterwarnings("ignore::gazezoo.GazezooWarning")

TIDY = pl.DataFrame(
    exports.SCANPATH, schema=["onset_ms", "duration_ms", "x", "y"], orient="row"
).with_columns(participant=1)
JUNK = [
    b"",
    b"\0",
    b"\xff\xfe",
    b'"',
    b"\n",
    b"\t",
    b",",
    b";",
    b"-",
    b".",
    b"nan",
    b"inf",
    b"1e999",
    b"9" * 25,
    b"0",
    b"null",
    b"[]",
    b"{}",
    b"<",
    b"\xc3",
]


def packed(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def read_gaze(path, **options):
    return read_fixations(path, px_per_deg=20, screen_px=(1000, 800), **options)


CASES = {
    **{name: (write, read_gaze) for name, (write, _) in exports.WITH_FIXATIONS.items()},
    **{
        f"{name}-detected": (write, lambda path: read_gaze(path, detect="ivt"))
        for name, (write, _) in exports.WITH_SAMPLES.items()
    },
    **{f"{name}-words": (write, read_words) for name, write in exports.TRANSCRIPTS.items()},
    "idt": (exports.WITH_SAMPLES["table"][0], lambda path: read_gaze(path, detect="idt")),
    "csv": (TIDY.write_csv, read_gaze),
    "labels": (TIDY.write_csv, read_labels),
    "trials": (
        lambda: "participant,start,end,stimulus\n1,900,1300,a\n1,1300,1800,b\n",
        lambda path: read_gaze(TIDY, trials=path),
    ),
    "gzip": (lambda: gzip.compress(TIDY.write_csv().encode(), mtime=0), read_gaze),
    "utf-16": (lambda: TIDY.write_csv().encode("utf-16"), read_gaze),
    "parquet": (lambda: packed(TIDY.write_parquet), read_gaze),
    "xlsx": (lambda: packed(TIDY.write_excel), read_gaze),
}


def damaged(content, chance):
    """Damage favours the start of a file, where its structure is."""
    for _ in range(chance.randint(1, 3)):
        at = int(len(content) * chance.random() ** chance.choice([1, 3]))
        lines, tokens = content.splitlines(keepends=True), list(re.finditer(rb"[\w.]+", content))
        match chance.randrange(5):
            case 0:
                content = content[:at]
            case 1:
                content = content[:at] + chance.randbytes(chance.randint(1, 4)) + content[at + 2 :]
            case 2 if lines:
                lines[content.count(b"\n", 0, at) % len(lines)] = chance.choice([b"", *lines[:9]])
                content = b"".join(lines)
            case _ if tokens:
                token = next((token for token in tokens if token.end() >= at), tokens[0])
                content = content[: token.start()] + chance.choice(JUNK) + content[token.end() :]
    return content


def check(path, content, read, seeds):
    for seed in seeds:
        path.write_bytes(damaged(content, random.Random(seed)))
        try:
            table = read()
        except InputError:
            continue
        except BaseException as error:
            raise AssertionError(f"seed {seed} gave {error!r}") from error
        assert table["participant"].null_count() == 0, seed
        for column in {"onset_ms", "duration_ms", "x", "y"} & set(table.columns):
            assert table[column].dtype != pl.Float64 or table[column].is_finite().all(), seed


SEEDS = [pytest.param(range(8), id="few"), pytest.param(range(8, 300), id="many", marks=pytest.mark.long)]


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("seeds", SEEDS)
def test_a_damaged_file_gives_a_result_or_our_own_error(tmp_path, name, seeds):
    write, read = CASES[name]
    path = put(tmp_path / "file", write())
    assert read(path).height
    check(
        path,
        path.read_bytes(),
        lambda: read(path).select("participant") if name == "labels" else read(path),
        seeds,
    )


@pytest.mark.parametrize("seeds", SEEDS)
def test_a_damaged_bids_data_set_too(tmp_path, seeds):
    data = exports.bids(tmp_path)
    for path in sorted(tmp_path.rglob("*_*.*")):
        content = path.read_bytes()
        check(
            path,
            gzip.decompress(content) if path.suffix == ".gz" else content,
            lambda: read_fixations(data),
            seeds,
        )
        path.write_bytes(content)


def zip_bomb(buffer):
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", b" " * (limits.UNPACKED_FREELY_BYTES + 1))


def stray_cell(buffer):
    with xlsxwriter.Workbook(buffer) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "word")
        sheet.write("XFD1048576", "word")


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (
            lambda: gzip.compress(b'{"text": "') + gzip.compress(b" " * 2**22) * 10_000,
            "unpacks to more than the limit",
        ),
        (lambda: packed(zip_bomb), "unpacks to more than the limit"),
        (lambda: packed(stray_cell), "XFD1048576.*limit"),
        (lambda: "onset_ms,word\n1,a\n2," + "b" * (limits.LINE_BYTES + 1), "line 3.*longer than the limit"),
        (lambda: '{"segments": ' + "[" * 100_000, "nests deeper than the limit"),
        (lambda: "<ANNOTATION_DOCUMENT>" + "<a>" * 100_000, "nests deeper than the limit"),
        (
            lambda: '<!DOCTYPE a [<!ENTITY b "c">]><ANNOTATION_DOCUMENT>&b;</ANNOTATION_DOCUMENT>',
            "XML entities",
        ),
        (lambda: exports.textgrid().replace("size = 5", "size = 999999999999"), "cut short"),
    ],
)
def test_limits(tmp_path, write, message):
    with pytest.raises(InputError, match=message):
        read_words(put(tmp_path / "file", write()))

"""Tables as people, spreadsheets and other libraries write them."""

import csv
import io

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from gazezoo import GazezooWarning, InputError
from gazezoo.features._read import file, read_fixations, read_labels, read_samples, read_words
from gazezoo.features._write import write_table
from support import exports
from support.exports import SCANPATH, measures, put

HEADER = "participant,onset_ms,duration_ms,x,y\n"
TIDY = pl.DataFrame(
    {
        "participant": "007",
        "trial": "1",
        "onset_ms": [0.5, 1300.0],
        "duration_ms": [1200.0, 80.25],
        "x": [1.0, -2.5],
        "y": 9.0,
        "pupil": [3, 4],
    }
)
properties = settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])

names = st.sampled_from(
    ["007", "7", "José", "Müller, K", 'the "best"', "a;b", "null", "NA", "1.0", "two\nlines"]
)
hundredths = st.integers(0, 500_000).map(lambda number: number / 100)
tables = st.lists(
    st.tuples(names, hundredths, hundredths, hundredths.map(lambda x: x - 100), hundredths),
    min_size=1,
    max_size=6,
    # A row that repeats a fixation is no fixation of its own.
    unique=True,
)
dialects = st.fixed_dictionaries(
    {
        "container": st.sampled_from(["csv", "csv", "csv", "csv.gz", "xlsx"]),
        "separator": st.sampled_from(",;\t|"),
        "decimal": st.sampled_from(".,"),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"]),
        "newline": st.sampled_from(["\n", "\r\n", "\r"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "title": st.sampled_from([[], [["Study 2, spring"], []], [["Subject:", "12"], ["# exported today"]]]),
        "case": st.sampled_from([str, str.upper, str.title]),
        "padding": st.sampled_from(["", " "]),
        "empty_row": st.sampled_from([None, [], ["", "", ""]]),
        "trailing": st.sampled_from([[], [""]]),
    }
)


def written(folder, header, rows, dialect):
    def cell(value):
        text = value if isinstance(value, str) else f"{value:.2f}".replace(".", dialect["decimal"])
        return (
            value
            if dialect["container"] == "xlsx" and text != value
            else dialect["padding"] + text + dialect["padding"]
        )

    body = [
        [*map(cell, row), *dialect["trailing"]] for row in [[dialect["case"](name) for name in header], *rows]
    ]
    if dialect["empty_row"] is not None:
        body.insert(2, dialect["empty_row"])
    grid, path = dialect["title"] + body, folder / f"table.{dialect['container']}"
    if dialect["container"] == "xlsx":
        with xlsxwriter.Workbook(path, {"in_memory": True}) as book:
            sheet = book.add_worksheet()
            for at, row in enumerate(grid):
                sheet.write_row(at, 0, row)
        return path
    text = io.StringIO()
    csv.writer(
        text, delimiter=dialect["separator"], quoting=dialect["quoting"], lineterminator="\n"
    ).writerows(grid)
    return put(path, text.getvalue().replace("\n", dialect["newline"]), dialect["encoding"])


@pytest.mark.filterwarnings("ignore:(?s).*(begin before|no eye does)")  # The times are random.
@properties
@given(tables, dialects)
def test_fixations_in_any_dialect_read_back_equal(tmp_path, rows, dialect):
    header = ["participant", "onset_ms", "duration_ms", "x", "y"]
    expected = pl.DataFrame(rows, schema=header, orient="row")
    assert_frame_equal(read_fixations(written(tmp_path, header, rows, dialect), insist=True), expected)


@pytest.mark.filterwarnings("ignore:(?s).*make the clock step back")
@properties
@given(
    st.lists(
        st.tuples(names, hundredths, st.sampled_from(["null", "nan", "café", "it's", "3", "x"])),
        min_size=1,
        unique=True,  # A repeated block of rows is left out.
    ),
    dialects,
)
def test_words_in_any_dialect_read_back_equal(tmp_path, rows, dialect):
    assert read_words(written(tmp_path, ["participant", "onset_ms", "word"], rows, dialect)).rows() == rows


@properties
@given(st.lists(st.tuples(names, st.sampled_from(["none", "expert", "très bon", ""])), min_size=1), dialects)
def test_labels_in_any_dialect_read_back_equal(tmp_path, rows, dialect):
    rows = [("first", "expert"), *rows]
    path = written(tmp_path, ["participant", "label"], rows, dialect)
    labels, said = exports.with_warnings(read_labels, path)
    if said:  # A few accented letters may fit another code page.
        assert (dialect["encoding"], "set --encoding" in said) == ("cp1252", True)
        labels = read_labels(path, encoding="cp1252")
    assert labels.rows() == [(person, label or None) for person, label in rows]
    assert labels.columns == ["participant", "label"]


@properties
@given(
    st.lists(st.text("=+-@'\"a1, <$", min_size=1).map(str.strip).filter(bool), min_size=1),
    st.sampled_from(["csv", "tsv.gz", "parquet"]),
)
@example(["=1+1", "'=1+1", "@x", "-1"], "csv")
def test_what_we_write_is_no_formula_and_reads_back_unchanged(tmp_path, words, ending):
    table = pl.DataFrame({"participant": words, "onset_ms": -1.5, "word": words, "=sum": 2.5})
    write_table(table, path := tmp_path / f"words.{ending}")
    assert_frame_equal(read_words(path, keep_punctuation=True), table)
    if ending == "csv":
        cells = [cell for row in csv.reader(io.StringIO(path.read_text())) for cell in row]
        assert all(cell == "-1.5" or cell[0] not in "=+-@" for cell in cells)


def test_frames_pass_through_unchanged(tmp_path):
    shuffled = TIDY.select(reversed(TIDY.columns)).with_columns(image=pl.lit(" a"), time=1.5, empty=None)
    assert_frame_equal(read_fixations(shuffled), shuffled)
    TIDY.write_parquet(tmp_path / "a.parquet")
    frame = pd.DataFrame(TIDY.to_dict(as_series=False))
    for source in (
        TIDY.lazy(),
        frame,
        frame.set_index("participant"),
        frame.convert_dtypes().astype({"trial": "category"}),
        tmp_path / "a.parquet",
    ):
        assert_frame_equal(read_fixations(source), TIDY)


def test_numbers_as_identifiers_become_text():
    assert read_fixations(TIDY.with_columns(participant=7.0, trial=2))["participant", "trial"].row(0) == (
        "7",
        "2",
    )


def test_other_columns_are_kept_with_their_types(tmp_path):
    text = "duration_ms;x;y;onset_ms;n;size;code;hit;note\n5;1;2;;1;2,5;007;TRUE;a\n5;1;2;;NA;3;8;false;\n"
    assert read_fixations(put(tmp_path / "a.csv", text)).drop("participant", "x", "y").to_dicts() == [
        {"duration_ms": 5, "n": 1, "size": 2.5, "code": "007", "hit": True, "note": "a"},
        {"duration_ms": 5, "n": None, "size": 3, "code": "8", "hit": False, "note": None},
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Subject ID,Fixation Start (s),Fixation Duration [ms],Gaze X (px),Gaze Y (px)\na,1.5,250,10,20\n",
        "subj,startTimeUs,endTimeUs,posX,posY\na,1500000,1750000,10,20\n",
        "observer onset_sec  dur_msec avg_x avg_y\n a 1.5 250 10 20\n",
        "participant,onset,duration,x,y\n-,s,ms,px,px\na,1.5,250,10,20\n",
        "participant,start,end,x,y\na,1.5,1.75,10,20\n",
        "participant,start,end,x,y\na,1500,1750,10,20\n",
        "participant,start,end,x,y\na,00:00:01.500,00:00:01.750,10,20\n",
        "sep=;\nparticipant;onset_ms;duration_ms;x;y\na;1.500,0;250 ms;1e1;\uff120\n",
        f'{HEADER}a,"1,500",250,10.0,20\n',
        f"```csv\n{HEADER}a,1 500,250,10,20\n```\n",
    ],
)
def test_spellings_and_units(tmp_path, text):
    assert read_fixations(put(tmp_path / "a.txt", text)).rows() == [("a", 1500, 250, 10, 20)]


@pytest.mark.parametrize(
    ("text", "option", "settled"),
    [
        ("onset,duration,x,y\n1.5,5,10,20\n", "--time-unit", {"time_unit": "s"}),
        (
            "onset_s,duration_s,x_left,y_left,x_right,y_right\n1.5,5,0,0,10,20\n",
            "--eye.*--columns",
            {"eye": "right"},
        ),
        ("onset_s,duration_s,gaze_x,fix_x,y\n1.5,5,0,10,20\n", "--columns x=", {"columns": {"x": "fix_x"}}),
        ("onset_s,duration_s,x,y,x\n1.5,5,10,20,0\n", "--columns x=", {"columns": "x=x"}),
        ("T,len,a,b\n1500,5000,10,20\n", "--columns x=", {"columns": "x=A,y=b,onset_ms=T,duration_ms=len"}),
        ('onset_ms,duration_ms,x,y\n"1,500",5000,10,20\n', "--decimal", {"decimal": "point"}),
        ("onset_ms;duration_ms;x;y\n1.500;5.000;10;20\n900;80;1;1\n", "--decimal", {"decimal": "comma"}),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(tmp_path, text, option, settled):
    path = put(tmp_path / "a.csv", text)
    with pytest.raises(InputError, match=option):
        read_fixations(path)
    assert measures(read_fixations(path, **settled))[0].tolist() == [1500, 5000, 10, 20]


def test_a_sample_clock_without_a_unit_is_read_only_if_one_unit_fits():
    samples = exports.sample_frame().rename({"time_ms": "time"})
    for per_ms in (1e-3, 1, 1e3, 1e6):
        read = read_samples(samples.with_columns(pl.col("time") * per_ms))
        assert read["time_ms"].to_list() == samples["time"].to_list()
    with pytest.raises(InputError, match="--time-unit"):
        read_samples(samples.with_columns(time=pl.int_range(pl.len())))
    with pytest.raises(InputError, match="--time-unit"):
        read_words(pl.DataFrame({"onset": [100, 400], "word": "a"}))


def test_samples_with_a_duration_column_are_not_taken_for_fixations():
    samples = exports.sample_frame().with_columns(duration_ms=740)
    with pytest.raises(InputError, match="--columns time_ms=time_ms"):
        read_fixations(samples)
    assert read_fixations(samples, columns="time_ms=time_ms", px_per_deg=20).height == 3


def test_a_row_for_each_eye_gives_one_eye():
    rows = pl.DataFrame(SCANPATH, schema=["onset_ms", "duration_ms", "x", "y"], orient="row")
    both = pl.concat([rows.with_columns(eye=pl.lit(eye)) for eye in "RL"])
    assert read_fixations(both)["eye"].to_list() == ["L"] * 3
    assert read_fixations(rows.with_columns(eye=pl.Series(["L", "R", "L"]))).height == 3
    samples = pl.concat([exports.sample_frame().with_columns(eye=pl.lit(eye)) for eye in "LR"]).sort(
        "time_ms"
    )
    assert read_fixations(samples, px_per_deg=20, eye="right")["eye", "duration_ms"].row(0) == ("R", 200)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a,1,2,3,4\n\na,1,2,oops,4\n", r"a\.csv, line 4: column 'x' holds 'oops'.*Correct"),
        ("a,1,2,3,inf\n", "line 2: column 'y' has no finite number"),
        ("a,1,2,3,4\na,1,2\n", "line 3: column 'x' has no finite number"),
        ("a,1,2,3,4\na,,2,3,4\n", "line 3: column 'onset_ms'"),
        ("a,1,-2,3,4\n", "line 2: column 'duration_ms' makes the duration negative"),
        ("a,1,2,3,4\n,1,2,3,4\n", "line 3: column 'participant' is blank"),
        ('"a\nb",1,2,3,4\na,1,2,3,5,4\n', "line 4: the row has 6 cells and the header has 5"),
        ("", "has no rows"),
    ],
)
def test_an_error_names_the_file_the_line_and_the_column(tmp_path, body, message):
    with pytest.raises(InputError, match=message):
        read_fixations(put(tmp_path / "a.csv", HEADER + body))


@pytest.mark.parametrize("read", [read_fixations, read_labels])
def test_a_column_named_like_a_pattern_is_refused(tmp_path, read):
    with pytest.raises(InputError, match=r"a\.csv has a column '\^g\$'"):
        read(put(tmp_path / "a.csv", "participant,trial,onset_ms,duration_ms,x,y,^g$\n1,1,0,90,3,4,a\n"))


def test_fixations_without_a_position_go_only_on_request(tmp_path):
    path = put(tmp_path / "a.csv", f"{HEADER}a,1,200,3,4\na,500,200,lost,lost\n")
    with pytest.warns(GazezooWarning, match="1 fixation with no position or time, from line 3"):
        assert read_fixations(path, missing="lost").height == 1


def test_a_stray_quote_swallows_no_rows(tmp_path):
    path = put(tmp_path / "a.tsv", 'onset_ms\tword\n1\t"red\n2\tscaly\n3\tskin"\n')
    assert read_words(path)["word"].to_list() == ["red", "scaly", "skin"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_file_read_in_spans_is_the_same_and_keeps_its_line_numbers(tmp_path, monkeypatch, encoding):
    rows = [f"{'José' if at > 20 else 'Ann'};{at}00,5;90;2;3" for at in range(40)]
    rows[30] = '"two\r\nlines";1;90;2;3'
    text = "title\r\n\r\n" + HEADER.replace(",", ";") + "\r\n".join(rows)
    whole = read_fixations(put(tmp_path / "a.csv", text, encoding))
    monkeypatch.setattr(file, "BLOCK_BYTES", 67)
    assert_frame_equal(read_fixations(tmp_path / "a.csv"), whole)
    with pytest.raises(InputError, match="line 45"):
        read_fixations(put(tmp_path / "a.csv", text + "\r\nAnn;1;1;?;3", encoding))


@pytest.mark.parametrize(
    ("encoding", "said"),
    [
        ("cp1250", "na lewej ręce widać czerwoną plamę"),
        ("cp1254", "sol kolda kırmızı bir leke görünüyor değil mi"),  # noqa: RUF001
        ("cp1251", "на левой руке видно красное пятно это похоже на псориаз"),
        ("cp932", "左 の 腕 に 赤い 発疹 が あります これ は 乾癬 です"),
    ],
)
def test_other_code_pages_are_guessed_with_a_warning_or_named(tmp_path, encoding, said):
    path = put(tmp_path / "a.csv", exports.table("onset_ms|word", enumerate(said.split()), ","), encoding)
    assert read_words(path, encoding=encoding)["word"].to_list() == said.split()
    with pytest.warns(GazezooWarning, match="--encoding"):
        assert read_words(path)["word"].to_list() == said.split()


def test_a_workbook_of_several_sheets(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        book.add_worksheet("notes").write(0, 0, "Read me")
        TIDY.write_excel(book, "first")
        TIDY.head(1).write_excel(book, "second", position="B3")
    with pytest.raises(InputError, match=r"'first', 'second'.*--sheet"):
        read_fixations(path)
    assert_frame_equal(read_fixations(path, sheet="second"), TIDY.head(1))


def test_labels_that_differ_in_case_are_one(tmp_path):
    path = put(tmp_path / "a.csv", "ID,LABEL,years\n007, expert,1\n7,Expert ,2\n8,expert,\n9,NA,4\n")
    with pytest.warns(GazezooWarning) as caught:
        labels = read_labels(path)
    assert labels.to_dict(as_series=False) == {
        "participant": ["007", "7", "8", "9"],
        "label": ["expert", "expert", "expert", None],
        "years": [1, 2, None, 4],
    }
    assert "read 'Expert' as 'expert'" in str(caught[1].message)
    assert_frame_equal(read_labels(labels), labels)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (HEADER, "header is repeated"),
        ("a,1580,160,300.0,700.0\n" * 3, "3 rows with the same fixation as the row above, from line 5"),
        ("Total,3820,660,1000.5,1150.5\n", "line 5, 'Total', as a row of totals"),
    ],
)
def test_rows_that_are_no_new_fixation_are_left_out_aloud(tmp_path, extra, message):
    text = HEADER + "".join(f"a,{','.join(map(str, row))}\n" for row in SCANPATH) + extra
    with pytest.warns(GazezooWarning, match=message):
        assert read_fixations(put(tmp_path / "a.csv", text)).rows() == [("a", *row) for row in SCANPATH]


def test_a_word_or_a_participant_may_be_called_total(tmp_path):
    text = "word,onset_ms,participant\nword,1,a\nthe,2,total\ntotal,3,total\n"
    assert read_words(put(tmp_path / "a.csv", text))["word"].to_list() == ["word", "the", "total"]
    text = "trial,onset_ms,word\nlow,1,a\nhigh,1,b\naverage,1,c\n"
    assert read_words(put(tmp_path / "a.csv", text))["trial"].to_list() == ["low", "high", "average"]


def test_saccades_and_blinks_in_a_table_of_events_are_no_fixations(tmp_path):
    text = "Type,start_ms,end_ms,x,y\nFixation,0,200,1,2\nSaccade,200,230,5,5\nblink,230,400,?,?\n"
    text += "fixation,400,500,3,4\n"
    with pytest.warns(GazezooWarning, match="2 rows whose 'Type' is no fixation but 'saccade', 'blink'"):
        fixations = read_fixations(put(tmp_path / "a.csv", text))
    assert measures(fixations).tolist() == [[0, 200, 1, 2], [400, 100, 3, 4]]
    # Here "fixation" is the cross on the screen.
    text = "type,duration_ms,x,y\nfixation,200,1,2\nface,300,3,4\n"
    assert read_fixations(put(tmp_path / "a.csv", text)).height == 2


@pytest.mark.parametrize(
    ("written", "read"), [(["1.0", "10.0"], ["1", "10"]), (["1.0", "1.1"], ["1.0", "1.1"])]
)
def test_trials_that_pandas_wrote_as_decimals_are_whole_numbers(tmp_path, written, read):
    text = exports.table("trial|onset_ms|word", [(trial, 5, "red") for trial in written], ",")
    assert read_words(put(tmp_path / "a.csv", text))["trial"].to_list() == read


def test_participants_that_differ_in_case_stay_apart_with_a_warning(tmp_path):
    with pytest.warns(GazezooWarning, match="'P01' and 'p01' differ only in letter case"):
        fixations = read_fixations(put(tmp_path / "a.csv", f"{HEADER}P01,1,2,3,4\np01,5,2,3,4\n"))
    assert fixations["participant"].to_list() == ["P01", "p01"]


def test_a_row_of_dashes_below_the_header_is_a_row_of_units(tmp_path):
    assert read_fixations(put(tmp_path / "a.csv", f"{HEADER},-,-,-,-\na,1,200,3,4\n")).rows() == [
        ("a", 1, 200, 3, 4)
    ]


def test_a_table_without_a_header_is_told_so(tmp_path):
    with pytest.raises(InputError, match=r"has no header.*Add a row of column names"):
        read_words(put(tmp_path / "a.txt", "0.5\t0.75\tred\n0.75\t1.2\tscaly\n"))


@pytest.mark.parametrize(
    "date", ["1970-01-02 00:00:01.5", "1970-01-02T00:00:01.500Z", "1970-01-02T01:00:01.5+01:00"]
)
def test_dates_are_a_clock(tmp_path, date):
    text = f"timestamp,x,y\n{date},1,2\n"
    assert read_samples(put(tmp_path / "a.csv", text))["time_ms"].to_list() == [86_401_500]
    with pytest.raises(InputError, match=r"line 3.*no date and time"):
        read_samples(put(tmp_path / "a.csv", f"{text}1970-13-02 00:00:02,1,2\n"))


@pytest.mark.parametrize(("yes", "no"), [(1, 0), ("TRUE", "FALSE")])
def test_samples_that_a_column_calls_invalid_are_lost(tmp_path, yes, no):
    text = exports.table("time_ms|x|y|Valid", [(0, 5, 5, yes), (4, 5, 5, no), (8, 6, 6, yes)], ",")
    assert read_samples(put(tmp_path / "a.csv", text))["x"].to_list() == [5, None, 6]


@pytest.mark.parametrize("mark", [0, -1, -32768])
def test_a_likely_mark_of_lost_samples_is_pointed_out_once_for_a_study(tmp_path, mark):
    rows = [(4 * at, *((mark, mark) if at < 3 else (100 + at, 200))) for at in range(40)]
    for name in "ab":
        put(tmp_path / f"{name}.csv", exports.table("time_ms|x|y", rows, ","))
    with pytest.warns(
        GazezooWarning, match=rf"6 samples of .*a\.csv, .*b\.csv.*--missing {mark}\."
    ) as caught:
        read_samples(tmp_path)
    assert len(caught) == 1
    assert read_samples(tmp_path, missing=mark)["x"].null_count() == 6


def test_labels_typed_with_a_full_stop_or_wide_letters_are_one(tmp_path):
    path = put(tmp_path / "a.csv", "participant,label\n1,ok\n2,ok\n3,ok.\n4,\uff4f\uff4b\n")
    with pytest.warns(GazezooWarning, match="read 'ok.' as 'ok'"):
        assert read_labels(path)["label"].to_list() == ["ok"] * 4


@pytest.mark.parametrize(
    ("encoding", "said"),
    [
        ("cp1250", "na lewej ręce widać czerwoną plamę"),
        ("cp1251", "на левой руке видно красное пятно"),
        ("cp1253", "μια κόκκινη κηλίδα στο χέρι"),
    ],
)
def test_letters_near_the_end_of_a_large_file_show_its_encoding(tmp_path, encoding, said):
    words = ["the", "red", "arm"] * 3000 + said.split()
    path = put(tmp_path / "a.csv", exports.table("onset_ms|word", enumerate(words), ","), encoding)
    with pytest.warns(GazezooWarning, match=f"read as {encoding}"):
        assert read_words(path)["word"].to_list() == words

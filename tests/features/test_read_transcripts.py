"""Each transcript format, from made-up files, and what is done to words."""

import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from gazezoo import GazezooWarning, InputError
from gazezoo.features import read_words
from support import exports
from support.exports import SENTENCE, WORDS, put, textgrid, timed


def spoken(tmp_path, words, **options):
    rows = [(100 * at, word) for at, word in enumerate(words)]
    return read_words(put(tmp_path / "p01.tsv", exports.table("onset_ms|word", rows)), **options)[
        "word"
    ].to_list()


@pytest.mark.parametrize("name", exports.TRANSCRIPTS)
@pytest.mark.parametrize(
    ("file", "encoding"),
    [("007", "utf-8"), ("007.txt", "utf-8-sig"), ("007.txt.gz", "utf-16"), ("007.txt", "utf-16-be")],
)
def test_every_format_gives_the_same_words(tmp_path, name, file, encoding):
    words = read_words(put(tmp_path / file, exports.TRANSCRIPTS[name]().replace("\n", "\r\n"), encoding))
    assert timed(words) == WORDS
    assert words["participant"].to_list() == ["007"] * 3


class TestTiers:
    def test_the_word_tier_is_found_by_its_labels_when_its_name_is_no_help(self, tmp_path):
        tiers = {
            "1": [(500, 600, "R"), (600, 750, "EH")],
            "2": SENTENCE,
            "3": [(500, 2000, "red scaly plaques")],
        }
        assert timed(read_words(put(tmp_path / "a", textgrid(tiers)))) == WORDS

    def test_two_speakers_need_a_choice(self, tmp_path):
        path = put(tmp_path / "a", textgrid({"A - words": SENTENCE[:1], "B - words": SENTENCE}))
        with pytest.raises(InputError, match="--tier one of: 'A - words', 'B - words'"):
            read_words(path)
        assert timed(read_words(path, tier="b - words")) == WORDS
        with pytest.raises(InputError, match="has no tier 'C'"):
            read_words(path, tier="C")

    def test_marks_of_silence_are_dropped_and_counted(self, tmp_path):
        labels, said = ["sp", "<unk>", "{pause}", "[noise]", "SIL", "spot", " "], []
        path = put(
            tmp_path / "a",
            textgrid({"words": [(200 * at, 200 * at + 200, text) for at, text in enumerate(labels)]}),
        )
        assert read_words(path, report=said.append)["word"].to_list() == ["spot"]
        assert "5 marks of silence" in said[0]


def test_textgrid_times_may_be_negative_or_tiny_and_labels_may_look_like_syntax(tmp_path):
    tiers = {"words": [(-500, 0.05, 'a"b'), (0.05, 100, "xmin=3!x")]}
    assert timed(read_words(put(tmp_path / "a", textgrid(tiers)))) == [
        (-500, 0.05, 'a"b'),
        (0.05, 100, "xmin=3!x"),
    ]


def test_a_textgrid_that_is_cut_short_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"line \d+: expected a number.*cut short"):
        read_words(put(tmp_path / "a", textgrid().partition("intervals [5]")[0]))


def test_whisperx_numerals_without_times_lie_between_their_neighbours(tmp_path):
    words = [
        {"word": "about", "start": 1, "end": 1.2},
        {"word": "40"},
        {"word": "50"},
        {"word": "years", "start": 2, "end": 2.5},
    ]
    path = put(
        tmp_path / "a.json",
        json.dumps({"segments": [{"start": 1, "end": 3, "speaker": "A", "words": words}]}),
    )
    with pytest.warns(GazezooWarning, match="placed 2 words"):
        table = read_words(path)
    assert timed(table)[1:3] == [(1200, 1600, "40"), (1600, 2000, "50")]
    assert table["speaker"].to_list() == ["A"] * 4


@pytest.mark.parametrize(
    "document",
    [
        {"words": [{"word": "Red", "start": 0.5, "end": 0.75}]},
        {"chunks": [{"text": " Red", "timestamp": [0.5, 0.75]}]},
        {"transcription": [{"text": " Red", "offsets": {"from": 500, "to": 750}}]},
        [{"word": "Red", "start": 0.5, "end": 0.75}],
        [{"word": "Red", "start": "0.5", "end": "0.75"}],
    ],
)
def test_other_whisper_layouts(tmp_path, document):
    assert timed(read_words(put(tmp_path / "a.json", json.dumps(document)))) == WORDS[:1]


@pytest.mark.parametrize(
    "text",
    [
        "1\n00:00:01,000 --> 00:00:02,000\nA red\n[cough] plaque !\n",
        '{"segments": [{"start": 1, "end": 2, "text": " A red plaque"}]}',
        "start\tend\ttext\n1000\t2000\tA red plaque\n",
    ],
)
def test_a_phrases_time_is_shared_by_word_length_with_a_warning(tmp_path, text):
    with pytest.warns(GazezooWarning, match="approximate"):
        words = read_words(put(tmp_path / "a", text))
    assert timed(words) == [(1000, 1100, "a"), (1100, 1400, "red"), (1400, 2000, "plaque")]


def test_elan_subdivisions_share_their_parents_time(tmp_path):
    item = (
        '<ANNOTATION><{0} ANNOTATION_ID="{1}" {2}><ANNOTATION_VALUE>{1}</ANNOTATION_VALUE></{0}></ANNOTATION>'
    )
    symbolic = item.format("REF_ANNOTATION", "b", 'ANNOTATION_REF="utterance500" PREVIOUS_ANNOTATION="a"')
    symbolic += item.format("REF_ANNOTATION", "a", 'ANNOTATION_REF="utterance500"')
    unaligned = item.format("ALIGNABLE_ANNOTATION", "a", 'TIME_SLOT_REF1="t500" TIME_SLOT_REF2="open"')
    unaligned += item.format("ALIGNABLE_ANNOTATION", "b", 'TIME_SLOT_REF1="open" TIME_SLOT_REF2="t2000"')
    for items in (symbolic, unaligned):
        path = put(
            tmp_path / "a.eaf", exports.elan(f'<TIER TIER_ID="parts" PARENT_REF="utterance">{items}</TIER>')
        )
        with pytest.warns(GazezooWarning, match="approximate"):
            assert timed(read_words(path, tier="parts")) == [(500, 1250, "a"), (1250, 2000, "b")]


@pytest.mark.parametrize(
    "cues",
    [
        "00:01.000 --> 00:02.000\n \nred<00:01.400><c> skin</c>\n\n00:02.000 --> 00:02.010\nred skin\n \n",
        "00:01.000 --> 00:01.400\n<u>red</u> skin\n\n00:01.400 --> 00:02.000\nred <u>skin</u>\n",
    ],
)
def test_captions_that_repeat_their_text_give_each_word_once(tmp_path, cues):
    assert timed(read_words(put(tmp_path / "a.vtt", f"WEBVTT\n\n{cues}"))) == [
        (1000, 1400, "red"),
        (1400, 2000, "skin"),
    ]


def test_a_spoken_number_is_no_cue_number(tmp_path):
    text = "1\n00:00:01,000 --> 00:00:02,000\n40\n\n2\n00:00:02,000 --> 00:00:03,000\n50\n"
    assert read_words(put(tmp_path / "a.srt", text))["word"].to_list() == ["40", "50"]


def test_a_damaged_cue_names_its_line(tmp_path):
    with pytest.raises(InputError, match="line 6"):
        read_words(put(tmp_path / "a.srt", exports.srt().replace("00:00:01,200", "00:00:0l,200")))


def test_case_and_punctuation_in_any_script(tmp_path):
    said = [
        "¿Qué?",
        "«ПЯТНО»",
        "紅斑。",
        "लाल।",
        "Straße",
        "it\u2019s",
        "cafe\u0301",
        "T-cell,",
        "-2.5",
        "null",
        "NaN",
        "=1+1",
        "<script>",
    ]
    expected = [
        "qué",
        "пятно",
        "紅斑",
        "लाल",
        "strasse",
        "it's",
        "café",
        "t-cell",
        "-2.5",
        "null",
        "nan",
        "=1+1",
        "<script>",
    ]
    assert spoken(tmp_path, said) == expected
    assert spoken(tmp_path, ["Red,"], keep_case=True) == ["Red"]
    assert spoken(tmp_path, ["Red,"], keep_punctuation=True) == ["red,"]


def test_an_aligners_marks_in_a_table_are_no_words(tmp_path):
    said = []
    assert spoken(tmp_path, ["sil", "red", "<unk>", "[noise]", "(arm)"], report=said.append) == ["red", "arm"]
    assert "3 marks of silence" in said[0]


def test_rows_without_a_word_are_counted(tmp_path):
    with pytest.warns(GazezooWarning) as caught:
        assert spoken(tmp_path, ["red", "", "..."]) == ["red"]
    assert "1 row with no word, from line 3" in str(caught[0].message)
    assert "1 token that held only punctuation" in str(caught[1].message)


def test_stop_words_and_rare_words_go_only_on_request(tmp_path):
    said = ["The", "red", "the", "red", "arm"]
    assert len(spoken(tmp_path, said)) == 5
    for stop_words in (["THE"], "the,um", put(tmp_path / "stop.txt", "um\nthe\n")):
        with pytest.warns(GazezooWarning, match="Left out 2 words on the stop list"):
            assert spoken(tmp_path, said, stop_words=stop_words) == ["red", "red", "arm"]
    with pytest.warns(GazezooWarning, match="1 word said fewer than 2 times"):
        assert spoken(tmp_path, said, min_count=2) == ["the", "red", "the", "red"]


def test_one_transcript_in_several_formats_is_read_once(tmp_path):
    put(tmp_path / "p01.srt", exports.srt())
    put(tmp_path / "p01.json", exports.whisper())
    with pytest.warns(GazezooWarning, match=r"p01\.json: read in place of .*p01\.srt"):
        assert timed(read_words(tmp_path)) == WORDS


class TestClocks:
    words = pl.DataFrame(
        {
            "participant": ["a", "a", "b"],
            "trial": ["1", "2", "1"],
            "onset_ms": 10.0,
            "offset_ms": 30.0,
            "word": "Red,",
        }
    )

    def test_a_tidy_frame_is_left_alone(self):
        assert_frame_equal(read_words(self.words), self.words)
        assert read_words(self.words, keep_case=False)["word"][0] == "red,"

    def test_an_offset_is_a_number_or_a_table(self, tmp_path):
        assert timed(read_words(self.words, offset_ms=-5))[0] == (5, 25, "Red,")
        by_trial = put(tmp_path / "o.csv", "Subject;Trial;Offset (s)\nb;1;0,5\na;2;2\na;1;1\n")
        assert read_words(self.words, offset_ms=by_trial)["onset_ms"].to_list() == [1010, 2010, 510]
        by_person = pl.DataFrame({"participant": ["a", "b"], "offset_ms": [1, 2]})
        assert read_words(self.words, offset_ms=by_person)["offset_ms"].to_list() == [31, 31, 32]

    @pytest.mark.parametrize(
        ("text", "message"),
        [
            ("participant,trial,offset_ms\na,1,5\nb,1,5\n", "no offset for participant/trial a/2"),
            ("participant,offset_ms\na,1\na,2\nb,1\n", "line 3.*second offset"),
            ("participant,offset\na,1\nb,1\n", "--time-unit"),
            ("participant,lateness\na,1\n", "needs the columns offset_ms"),
        ],
    )
    def test_an_unclear_offset_is_refused(self, tmp_path, text, message):
        with pytest.raises(InputError, match=message):
            read_words(self.words, offset_ms=put(tmp_path / "o.csv", text))

    def test_an_offset_that_is_neither_a_number_nor_a_file(self):
        with pytest.raises(InputError, match=r"--offset.*2s is neither"):
            read_words(self.words, offset_ms="2s")

    def test_words_are_shifted_and_then_cut(self, tmp_path):
        trials = pl.DataFrame(
            {"start_ms": [10_000, 11_000], "end_ms": [11_000, 13_000], "stimulus": ["arm", "leg"]}
        )
        words = read_words(put(tmp_path / "p01", textgrid()), offset_ms=10_000, trials=trials)
        assert words.select("trial", "stimulus", "onset_ms").rows() == [
            ("1", "arm", 10_500),
            ("1", "arm", 10_750),
            ("2", "leg", 11_500),
        ]

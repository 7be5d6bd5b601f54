"""What in a transcript is speech and whose it is, and transcripts timed in rows, lines or frames."""

import json

import polars as pl
import pytest

from gazezoo import GazezooWarning, InputError
from gazezoo.features import align, read_words
from support import exports
from support.exports import SENTENCE, WORDS, put, table, timed, with_account


@pytest.fixture
def read(tmp_path):
    return lambda text, **options: with_account(read_words, put(tmp_path / "p1.txt", text), **options)


def vtt(texts):
    return "WEBVTT\n\n" + "".join(f"00:0{n}.000 --> 00:0{n + 1}.000\n{t}\n\n" for n, t in enumerate(texts, 1))


def phrases_as_json(texts):
    return json.dumps({"segments": [{"start": n, "end": n + 1, "text": t} for n, t in enumerate(texts, 1)]})


# The same phrases, a second each from 1 s on, in each kind of transcript.
KINDS = {
    "vtt": vtt,
    "json": phrases_as_json,
    "table": lambda texts: table("start_s|end_s|text", [(n, n + 1, t) for n, t in enumerate(texts, 1)]),
    "lines": lambda texts: "".join(f"[{n}.00s -> {n + 1}.00s] {t}\n" for n, t in enumerate(texts, 1)),
    "textgrid": lambda texts: exports.textgrid(
        {"a": [(1000 * n, 1000 * n + 1000, t) for n, t in enumerate(texts, 1)]}
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_sounds_are_no_words_in_any_transcript(read, kind):
    found, said = read(
        KINDS[kind](["*coughs* the edge", "is (laughs) [door slams] dry *sighs softly*", "2 * 3"])
    )
    assert " ".join(found["word"]) == "the edge is dry 2 3"
    assert "Dropped 4 marks" in said


def test_a_sound_may_be_spread_over_timed_words(read):
    found, said = read(table("onset_ms|word", enumerate(["red", "*laughs", "softly*", "(cough)", "arm"])))
    assert (found["onset_ms", "word"].rows(), "Dropped 2 marks" in said) == ([(0, "red"), (4, "arm")], True)


@pytest.mark.parametrize("kind", KINDS)
def test_labels_name_the_speakers_in_any_transcript(read, kind):
    found, _ = read(
        KINDS[kind](["Host A (she/her): what now", "Guest: a patch", "look here: dry", "Guest: yes"])
    )
    assert found.group_by("speaker", maintain_order=True).agg(pl.col("word").str.join(" ")).rows() == [
        ("Host A (she/her)", "what now"),
        ("Guest", "a patch look here dry yes"),
    ]
    assert found["onset_ms"][0] == 1000


@pytest.mark.parametrize(
    "texts",
    [
        ["<v A>so", "<v.loud B>red</v>", "<v A>yes"],
        ["- A: so\n- B: red", ">> A: yes"],
        ["[A]: so", "(B): red", "[A]: yes"],
        ["[A] so", "[B] red", "[A] yes"],
    ],
)
def test_other_ways_to_label_a_cue(read, texts):
    assert read(vtt(texts))[0]["speaker", "word"].rows() == [("A", "so"), ("B", "red"), ("A", "yes")]


@pytest.mark.parametrize(
    ("texts", "speakers"),
    [(["A [host]: so"], ["A [host]"]), (["(door slams) so", "A: red", "B: dry", "A: yes"], [None, *"ABA"])],
)
def test_a_role_or_names_that_recur_show_that_there_are_labels(read, texts, speakers):
    assert read(vtt(texts))[0]["speaker"].to_list() == speakers


def test_a_column_of_roles_names_the_speakers(read):
    rows = [(role, *one) for role, one in zip(["Interviewer", "child", "child"], SENTENCE, strict=True)]
    assert timed(read(table("part|start_ms|end_ms|word", rows), speaker="child")[0]) == WORDS[1:]


def spoken(part, keys, as_time, **more):
    return [{"word": w, keys[0]: as_time(a / 1000), keys[1]: as_time(b / 1000), **more} for a, b, w in part]


def google(*results):
    return {"results": [{"alternatives": [{"words": words}], **more} for words, more in results]}


PARTS, SNAKE, IN_SECONDS = {1: SENTENCE[::2], 2: SENTENCE[1:2]}, ("start_time", "end_time"), "{}s".format


def tagged(keys, key):
    words = (spoken([one], keys, IN_SECONDS, **{key: str(1 + at % 2)}) for at, one in enumerate(SENTENCE))
    return [word for (word,) in words]


TWO_SPEAKERS = {
    **{
        f"google repeats with {key}": google(
            (spoken(SENTENCE, SNAKE, IN_SECONDS, speaker_tag=0, speaker_label=""), {"channel_tag": 0}),
            (tagged(SNAKE, key), {"channel_tag": 0}),
        )
        for key in ("speaker_tag", "speakerLabel")
    },
    "google 2": google((tagged(("start_offset", "end_offset"), "speaker_label"), {})),
    "google channels": google(*((spoken(p, SNAKE, IN_SECONDS), {"channelTag": n}) for n, p in PARTS.items())),
    "deepgram channels": {
        "results": {
            "channels": [
                {"alternatives": [{"words": spoken(p, ("start", "end"), float, speaker=0)}]}
                for p in PARTS.values()
            ]
        }
    },
    "amazon channels": {"results": {"items": tagged(SNAKE, "channel_label")}},
    "amazon channels apart": {
        "results": {
            "items": spoken(SENTENCE, SNAKE, str),
            "channel_labels": {
                "channels": [
                    {"channel_label": f"ch_{n}", "items": spoken(p, SNAKE, str)} for n, p in PARTS.items()
                ]
            },
        }
    },
    "amazon speakers apart": {
        "results": {
            "items": spoken(SENTENCE, SNAKE, IN_SECONDS),
            "speaker_labels": {"segments": [{"items": tagged(SNAKE, "speaker_label")}]},
        }
    },
}


@pytest.mark.parametrize("service", TWO_SPEAKERS)
def test_tags_and_channels_are_speakers_of_whom_one_can_be_kept(read, service):
    found, said = read(text := json.dumps(TWO_SPEAKERS[service]))
    assert (timed(found), "by 2 speakers" in said) == (WORDS, True)
    kept, said = read(text, speaker=found["speaker"][0])
    assert (timed(kept), "Left out 1 word of other speakers" in said) == (WORDS[::2], True)


def test_each_participant_may_be_another_speaker_and_a_study_warns_of_a_mix(tmp_path):
    for name in ("p1", "p2"):
        put(
            tmp_path / f"{name}.csv",
            table("Speaker ID|start_ms|end_ms|word", [(at % 2, *w) for at, w in enumerate(SENTENCE)]),
        )
    with pytest.warns(GazezooWarning, match="by 2 speakers.*--speaker"):
        align(None, tmp_path)
    with pytest.raises(InputError, match=r"participant 'p2'.*\"p2=0\""):
        read_words(tmp_path, speaker="p1=1")
    kept, _ = with_account(read_words, tmp_path, speaker="p1=1,p2=0")
    assert kept["participant", "word"].rows() == [("p1", "scaly"), ("p2", "red"), ("p2", "plaques")]
    assert align(None, kept).num_steps == 3


@pytest.mark.parametrize("option", [{"speaker": "A"}, {"frame_rate": 25}])
def test_an_option_that_the_transcript_cannot_use_is_an_error(read, option):
    with pytest.raises(InputError, match="cannot be used"):
        read(exports.srt(), **option)


@pytest.mark.parametrize(
    "tag", ['<font color="#0f0">{}</font>', "<b>{}</b>", "<c.lit>{}</c>", r"{{\u1}}{}{{\u0}}"]
)
@pytest.mark.parametrize("grows", [False, True])
def test_a_moving_highlight_of_any_kind_gives_each_word_once(read, tag, grows):
    words, cues = ["one", "red", "spot"], []
    for at in range(3):
        first = 0 if grows else at
        cues.append(
            " ".join(["[A]:", *words[:first], tag.format(" ".join(words[first : at + 1])), *words[at + 1 :]])
        )
    found, _ = read(vtt([*cues, "it is dry"]))
    assert found["onset_ms", "word"].rows()[:4] == [
        (1000, "one"),
        (2000, "red"),
        (3000, "spot"),
        (4000, "it"),
    ]


def test_emphasis_in_a_repeated_cue_is_no_highlight(read):
    texts = ["it is red", "no", "<u>no</u>", "very <i>dry</i>", "very <i>dry</i>"]
    assert " ".join(read(vtt(texts))[0]["word"]) == "it is red no no very dry very dry"


def test_a_phrase_with_only_a_start_lasts_until_the_next(read):
    found, said = read("start,text\n1,pale blue\n2,[pause]\n4,dark ring\n", time_unit="s")
    assert timed(found)[:2] == [(1000, 1500, "pale"), (1500, 2000, "blue")]
    assert 4000 == found["onset_ms"][2] < found["onset_ms"][3] < 5000
    assert "until the next starts" in said
    with pytest.raises(InputError, match="ends are missing"):
        read("start_s,text\n1,pale blue\n")


def test_tiers_in_rows(read):
    found, said = read(exports.tier_rows(), columns="word=Label")
    assert (timed(found), "left out 2 rows of other tiers" in said) == (WORDS, True)
    assert read(exports.tier_rows(), tier="Phones", time_unit="s")[0]["word"].to_list() == ["r", "eh1"]
    assert read(exports.mfa_json(), tier="phones")[0]["word"].to_list() == ["r", "eh1"]
    with pytest.raises(InputError, match="--tier one of: 'phones', 'words'"):
        read(exports.tier_rows(), tier="syllables")
    kinds = [(*one, kind) for one, kind in zip(SENTENCE, ["word", "filler", "word"], strict=True)]
    assert timed(read(table("start_ms|end_ms|word|type", kinds))[0]) == WORDS


def test_chats_codes_are_no_words(read):
    lines = [
        "@Begin",
        "*INV:\twhat now ? \x150_900\x15",
        "*PAR:\t&-um <a red> [//] (.) &=laughs a pa:le \x151000_2800\x15",
        "\tpatch (be)cause xxx 0is café@s +... \x153000_4000\x15",
        "%mor:\tdet|a adj|pale",
        "*PAR:\tnot timed .",
        "*PAR:\tdry skin . \x155000_6000\x15",
        "%wor:\tdry \x155000_5100\x15 skin \x155700_6000\x15 .",
    ]
    found, said = read("\n".join(lines), speaker="par")
    assert " ".join(found["word"]) == "um a red a pale patch because café dry skin"
    assert found["onset_ms"].gather([0, 5, 8, 9]).to_list() == [1000, 3000, 5000, 5700]
    assert "2 words that no time mark follows" in said
    with pytest.raises(InputError, match="CHAT with no time marks"):
        read("@Begin\n*PAR:\tred .\n@End\n")


@pytest.mark.parametrize(
    "text",
    [
        "[00:00:01.000 --> 00:00:02.000]   a pale\n[00:00:03,000 --> 00:00:04,000]   patch\n",
        "Session 2\n\n(0:01 - 0:02) a\npale\n(0:03 - 0:04) patch",
        "[1.0,\xa02.0] a pale\n[3.0, 4.0] patch\n",
        "A [00:01]: a pale\nA [00:02]: [pause]\nB [00:03]: patch\n",
    ],
)
def test_lines_with_bracketed_times(read, text):
    assert read(text)[0]["onset_ms", "word"].rows() == [(1000, "a"), (1200, "pale"), (3000, "patch")]


@pytest.mark.parametrize(
    ("title", "timecode", "rate", "expected"),
    [
        ("", "00:00:02:12", 24, 2500),
        ("Frame rate: 50\n", "01:00:00:25", None, 3_600_500),
        ("", "00:10:00;00", 30_000 / 1001, 599_999.4),
        ("", "00;10;00;00", 30_000 / 1001, 599_999.4),
        ("", "00:10:00:00", 30_000 / 1001, 600_600),
    ],
)
def test_timecodes_count_frames(read, title, timecode, rate, expected):
    found, _ = read(f"{title}time,word\n{timecode},red\n", frame_rate=rate)
    assert found["onset_ms"][0] == pytest.approx(expected)


def test_a_frame_beyond_the_rate_is_refused(read):
    with pytest.raises(InputError, match=r"line 3.*--frame-rate 30"):
        read("time,word\n00:00:01:02,red\n00:00:01:27,arm\n", frame_rate=25)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("one", "other", "colon"),
    [("Ann", "P1", ":"), ("张三", "李四", "\uff1a"), ("Ann | Lab #2", "Bo (host) (he/him)", ": ")],
)
def test_labels_as_people_type_them(read, kind, one, other, colon):
    found, _ = read(KINDS[kind]([f"{one}{colon}so", f"{other}{colon}red", f"{one}{colon}yes"]))
    assert found["speaker", "word"].rows() == [(one, "so"), (other, "red"), (one, "yes")]


@pytest.mark.parametrize(
    "texts", [["10:30", "http://a.org", "10:30"], ["no:o", "ye:s", "no:o"], ["This:", "That:", "This:"]]
)
def test_other_colons_make_no_label(read, texts):
    assert read(vtt(texts))[0]["word"].to_list() == [text.lower().rstrip(":") for text in texts]


def test_timed_pauses_and_east_asian_brackets_are_no_words(read):
    found, said = read(vtt(["the (2.5) edge (.) \u3010音楽\u3011"]))
    assert (found["word"].to_list(), "Dropped 3 marks" in said) == (["the", "edge"], True)


@pytest.mark.parametrize(
    "cues",
    [
        ["RED arm", "red ARM"],
        ["*red* arm", "red *arm*"],
        ["[red] arm", "red [arm]"],
        ["<c.on>red</c> <c.off>arm</c>", "<c.off>red</c> <c.on>arm</c>"],
    ],
)
def test_a_highlight_may_be_typed_or_one_of_two_colours(read, cues):
    assert timed(read(vtt(cues))[0]) == [(1000, 2000, "red"), (2000, 3000, "arm")]


@pytest.mark.parametrize(
    "text",
    [
        "[00:01] red [00:03] arm\n",
        "1. [00:01] red\n2. [00:03] arm\n",
        "**Ann** [00:01]: red\n**Ann** [00:03]: arm\n",
    ],
)
def test_a_bracketed_time_may_stand_further_into_its_line(read, text):
    assert read(text)[0]["onset_ms", "word"].rows() == [(1000, "red"), (3000, "arm")]


def test_lines_in_another_layout_are_told_the_one_that_is_read(read):
    with pytest.raises(InputError, match=r"write each line as \[0:01 --> 0:03\] words"):
        read("red #00:00:03-2#\n")
    assert timed(read("[0:01 --> 0:03] red\n")[0]) == [(1000, 3000, "red")]


def test_chats_signs_of_voice_and_its_empty_turns_are_no_words(read):
    lines = "*PAR:\t°soft° \u21abb-b\u21abboy\u21d7 \u2248 . \x150_900\x15\n*PAR:\t0 . \x15900_990\x15\n"
    found, said = read(f"@Begin\n{lines}@End\n")
    assert (found["word"].to_list(), "punctuation" in said) == (["soft", "boy"], False)


@pytest.mark.parametrize("times", ["Begin Time - ss.msec|End Time - ss.msec", "xmin|xmax", "In|Out"])
def test_times_as_annotation_tools_name_them(read, times):
    rows = [("words", start / 1000, end / 1000, word) for start, end, word in SENTENCE]
    assert timed(read(table(f"Tier|{times}|Annotation", rows))[0]) == WORDS


def test_a_place_in_the_text_is_no_time(read):
    words = [{"word": "red", "start": 1, "end": 2}, {"word": "um"}, {"word": "arm", "start": 3, "end": 4}]
    words = [word | {"case": "", "startOffset": 40 + n, "endOffset": 41 + n} for n, word in enumerate(words)]
    assert read(json.dumps({"words": words}))[0]["onset_ms"].to_list() == [1000, 2000, 3000]


def test_people_who_take_turns_are_not_taken_for_one(read):
    text = table("person|onset_ms|word", [(who, 300 * n, "so") for n, who in enumerate("AABBAA")])
    with pytest.raises(InputError, match="speaker=person"):
        read(text)
    assert read(text, columns="speaker=person", speaker="B")[0]["onset_ms"].to_list() == [600, 900]


def test_phrases_in_a_column_of_words_are_pointed_out(read):
    text = table("start_s|end_s|said", [(1, 2, "red arm"), (2, 3, "dry leg")])
    assert "text=NAME" in read(text, columns="word=said")[1]
    assert read(text, columns="text=said")[0]["onset_ms"].to_list() == [1000, 1500, 2000, 2500]

"""Transcripts whose entries are not one word each, and the JSON of cloud services."""

import json

import pytest

from gazezoo import GazezooWarning, InputError
from gazezoo.features import read_words
from support import exports
from support.exports import SENTENCE, WORDS, put, timed


def srt(cues):
    return "".join(
        f"{n}\n00:00:{start / 1000:06.3f} --> 00:00:{end / 1000:06.3f}\n".replace(".", ",") + f"{text}\n\n"
        for n, (start, end, text) in enumerate(cues, 1)
    )


def in_phrases(path, **options):
    with pytest.warns(GazezooWarning, match="approximate"):
        return " ".join(read_words(path, **options)["word"])


def spoken(word, start, end, as_time):
    return [{word: text, start: as_time(a), end: as_time(b)} for a, b, text in SENTENCE]


AMAZON = [
    {"type": "pronunciation", "alternatives": [{"content": one.pop("text")}]} | one
    for one in spoken("text", "start_time", "end_time", lambda ms: str(ms / 1000))
]
CLOUD = {
    "assemblyai": {"words": spoken("text", "start", "end", int)},
    "amazon": {"results": {"items": [*AMAZON, {"type": "punctuation", "alternatives": [{"content": "."}]}]}},
    "deepgram": {
        "results": {
            "channels": [{"alternatives": [{"words": spoken("word", "start", "end", lambda ms: ms / 1000)}]}]
        }
    },
    **{
        name: {"results": [{"alternatives": [{"words": spoken("word", *keys, as_time)}]}]}
        for name, keys, as_time in [
            ("google-rest", ("startTime", "endTime"), lambda ms: f"{ms / 1000}s"),
            ("google-2", ("startOffset", "endOffset"), lambda ms: f"{ms / 1000}s"),
            (
                "google-client",
                ("startTime", "endTime"),
                lambda ms: {"seconds": str(ms // 1000), "nanos": ms % 1000 * 10**6},
            ),
        ]
    },
}


@pytest.mark.parametrize("service", CLOUD)
def test_cloud_services(service, tmp_path):
    assert timed(read_words(put(tmp_path / "p1.json", json.dumps(CLOUD[service])))) == WORDS


def test_the_time_unit_wins_in_json(tmp_path):
    path = put(
        tmp_path / "p1.json", json.dumps({"words": spoken("text", "start", "end", lambda ms: 1000 * ms)})
    )
    assert timed(read_words(path, time_unit="us")) == WORDS


def test_json_with_a_comment_is_called_damaged_json(tmp_path):
    with pytest.raises(InputError, match="JSON"):
        read_words(put(tmp_path / "p1.json", f"// by hand\n{exports.whisper()}"))


def test_highlighted_subtitles_with_plain_cues_between(tmp_path):
    phrase, cues = "Red scaly, plaques.", []
    for start, end, text in SENTENCE:
        cues += [(start, end, phrase.replace(text, f"<u>{text}</u>")), (end, end + 1, phrase)]
    assert timed(read_words(put(tmp_path / "p1.srt", srt(cues[:-1])))) == WORDS


def test_pieces_of_words_are_joined(tmp_path):
    pieces = [
        (500, 750, " Red"),
        (750, 900, " sc"),
        (900, 1200, "aly"),
        (1500, 1800, " pla"),
        (1800, 2000, "ques"),
    ]
    items = [{"offsets": {"from": a, "to": b}, "text": text} for a, b, text in pieces]
    assert timed(read_words(put(tmp_path / "p1.json", json.dumps({"transcription": items})))) == WORDS


@pytest.mark.parametrize(
    ("cues", "expected"),
    [
        (["Speaker 1: a red spot", "(speaker 2) yes"], "a red spot yes"),
        (["[SPEAKER_00]: a red spot", "[SPEAKER_01]: yes"], "a red spot yes"),
        (["Doctor: a red spot", "Nurse: yes", "Doctor: it is"], "a red spot yes it is"),
        (["Diagnosis: a red spot", "the speaker left"], "diagnosis a red spot the speaker left"),
    ],
)
def test_speakers_labels_are_no_words(cues, expected, tmp_path):
    path = put(tmp_path / "p1.srt", srt((1000 * n, 1000 * n + 900, cue) for n, cue in enumerate(cues)))
    assert in_phrases(path) == expected


def test_an_unsure_phrase_is_speech_and_a_cough_is_not(tmp_path):
    tier = [(0, 900, "(rather like this)"), (900, 1200, "(cough)"), (1200, 2000, "a (red) spot")]
    path = put(tmp_path / "p1.TextGrid", exports.textgrid({"words": tier}))
    assert in_phrases(path) == "rather like this a red spot"


def test_praats_trigraphs(tmp_path):
    tier = [(0, 500, 'gr\\u"n'), (500, 1000, "caf\\e'"), (1000, 1500, "Stra\\sse")]
    path = put(tmp_path / "p1.TextGrid", exports.textgrid({"words": tier}))
    assert read_words(path, keep_case=True)["word"].to_list() == ["grün", "café", "Straße"]


def test_elans_media_offset_is_added(tmp_path):
    header = '<HEADER><MEDIA_DESCRIPTOR MIME_TYPE="audio/x-wav" TIME_ORIGIN="2500"/></HEADER><TIME_ORDER>'
    found = read_words(put(tmp_path / "p1.eaf", exports.elan().replace("<TIME_ORDER>", header)))
    assert timed(found) == [(start + 2500, end + 2500, word) for start, end, word in WORDS]


def test_a_tier_of_noises_is_never_chosen(tmp_path):
    noises = [(200 * n, 200 * n + 190, f"(noise{n})") for n in range(6)]
    tiers = {"A": [(0, 900, "what is it")], "B": [(900, 2000, "a red spot")], "C": noises}
    path = put(tmp_path / "p1.TextGrid", exports.textgrid(tiers))
    with pytest.raises(InputError, match=r"--tier.*'A', 'B'"):
        read_words(path)
    assert in_phrases(path, tier="B") == "a red spot"


def test_webvtt_ruby_text_is_no_part_of_its_word(tmp_path):
    text = exports.vtt().replace("scaly,", "<ruby>scaly<rt>SKAY-lee</rt></ruby>")
    assert timed(read_words(put(tmp_path / "p1.vtt", text))) == WORDS

"""Text to words, in any script: splitting phrases, folding case and stripping punctuation."""

import re
import unicodedata

import polars as pl

from gazezoo.features._read.account import listed
from gazezoo.features._read.source import InputFile

# What aligners and transcribers write for silence and noise. Brackets must enclose the whole label.
# Several words in single round ones are speech of which the transcriber was unsure.
_SILENCE = re.compile(r"(?i)sil|sp|spn|[#_*]+|<[^<>]*>|\{[^{}]*\}|\[[^\[\]]*\]|\([^()\s]*\)|\(\(.*\)\)")
# In a table, only those of them that cannot be anything else.
_PLAIN_SILENCE = re.compile(r"(?i)sil|sp|spn|<(?:sil|sp|unk|eps|noise|p:?)>|\{[^{}]*\}|\[[^\[\]]*\]")
# Remarks inside a phrase, such as [music].
_REMARK = re.compile(r"\[[^\[\]]{0,80}\]|\{[^{}]{0,80}\}|<[^<>]{0,80}>|[\u266a\u266b]|>>")
_SPEAKER = r"(?i:speaker|spk|sprecher)[ _]?\w{1,3}"
_SPEAKER_LABEL = re.compile(rf"\({_SPEAKER}\):?|\b{_SPEAKER}:")
_NAME_LABEL = re.compile(r"^(?:- ?)?[^\W\d_][\w.'-]*(?: [\w.'-]+){0,2}:(?= )")
# Marks that part words even with no space beside them: dashes, ellipses and East Asian stops.
_BREAK = re.compile(
    r"\s+|(?<=[\u2013\u2014\u2026\u3001\u3002\uff01\uff0c\uff1a\uff1b\uff1f])|(?<=\.\.\.)|(?<=--)"
)
_UNSPACED_LETTER = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_AS_TYPED = str.maketrans({"\u2019": "'", "\u02bc": "'", "\u2010": "-", "\u2011": "-"})


def is_spoken(label: str) -> bool:
    return bool(label.strip()) and not _SILENCE.fullmatch(label.strip())


def without_silence(
    rows: pl.DataFrame, source: InputFile, column: str, *, is_table: bool = False
) -> pl.DataFrame:
    """Drop empty labels, and with a count the marks of silence."""
    rows = rows.with_columns(pl.col(column).str.strip_chars()).filter(pl.col(column) != "")
    marks = list(filter((_PLAIN_SILENCE if is_table else _SILENCE).fullmatch, rows[column].unique()))
    kept = rows.filter(~pl.col(column).is_in(marks))
    source.account.silences += rows.height - kept.height
    return kept


def _without_speakers(phrases: list[str], source: InputFile) -> list[str]:
    """A name before a colon is a speaker's if most phrases have one, and names recur."""
    names = [found[0] for found in map(_NAME_LABEL.match, phrases) if found]
    label = _NAME_LABEL if len(phrases) / 2 < len(names) > len(set(names)) else _SPEAKER_LABEL
    if speakers := dict.fromkeys(one.strip("(): ") for text in phrases for one in label.findall(text)):
        source.account.note(
            f"Left out the speakers' labels {listed(speakers)}. All speakers' words are kept."
        )
    return [label.sub(" ", text) for text in phrases]


def joined_pieces(rows: pl.DataFrame, source: InputFile) -> pl.DataFrame:
    """Whisper's tokens begin with a space where a word does. One without goes on from the token before."""
    text = pl.col("text")
    spoken = rows.filter(text.str.strip_chars() != "", ~text.str.contains(r"^\s*\["))
    is_token = ~text.str.strip_chars().str.contains(rf"\s|{_UNSPACED_LETTER}")
    opens = text.str.starts_with(" ")
    if (
        spoken.is_empty()
        or not spoken.select(is_token.all() & (opens.mean() > 0.25) & ~opens.slice(1).all()).item()
    ):
        return rows
    source.account.silences += rows.filter(text.str.contains(r"^\s*\[")).height
    source.account.note("Pieces of words were joined.")
    words = spoken.group_by(opens.cum_sum().alias("__word"), maintain_order=True)
    return words.agg(text.str.join(), pl.last("offset_ms"), pl.exclude("text", "offset_ms").first()).select(
        rows.columns
    )


def split_phrases(rows: pl.DataFrame, source: InputFile) -> pl.DataFrame:
    """Turn `text` into a row a `word`. A phrase's time is shared among its words by their lengths."""
    if rows["text"].str.contains(_UNSPACED_LETTER + "{8}").any():
        source.warn(
            "its text has no spaces between words, so whole phrases count as words. Use word-level times."
        )
    phrases = [
        _REMARK.subn(" ", text) for text in _without_speakers(rows["text"].fill_null("").to_list(), source)
    ]
    source.account.silences += sum(remarks for _, remarks in phrases)
    words = [[word for word in _BREAK.split(text) if strip_punctuation(word)] for text, _ in phrases]
    source.account.punctuation += sum(
        not found and not n for found, (_, n) in zip(words, phrases, strict=True)
    )
    rows = rows.drop("text").with_columns(word=pl.Series(words, dtype=pl.List(pl.String)))
    rows = rows.filter(pl.col("word").list.len() > 0)
    shared = rows.select((pl.col("word").list.len() > 1).sum()).item()
    if shared:
        source.account.warn(
            "Word times are approximate where a transcript times only phrases: each phrase's time was shared "
            "among its words. For exact times, use word-level timestamps or a forced aligner."
        )
    rows = rows.with_row_index("__phrase").explode("word")
    if shared and "offset_ms" in rows.columns:
        length = pl.col("word").str.len_chars()
        done, total = length.cum_sum().over("__phrase"), length.sum().over("__phrase")
        start, span = pl.col("onset_ms"), pl.col("offset_ms") - pl.col("onset_ms")
        rows = rows.with_columns(
            onset_ms=start + (span * (done - length) / total).round(3).fill_null(0),
            offset_ms=pl.when(done == total)
            .then("offset_ms")
            .otherwise(start + (span * done / total).round(3)),
        )
    return rows.drop("__phrase")


def strip_punctuation(word: str) -> str:
    """Without punctuation at either end. The sign of a number and anything inside the word stay."""
    kept = [unicodedata.category(character)[0] not in "PZC" for character in word]
    if not any(kept):
        return ""
    start, stop = kept.index(True), len(word) - kept[::-1].index(True)
    if word[start].isdigit() and word[:start] in ("-", ".", "-."):
        start = 0
    return word[start:stop]


def normalise(word: str, *, keep_case: bool, keep_punctuation: bool) -> str:
    if not keep_punctuation:
        word = strip_punctuation(word.translate(_AS_TYPED))
    return unicodedata.normalize("NFC", word if keep_case else word.casefold())


def normalise_words(
    rows: pl.DataFrame, source: InputFile, *, keep_case: bool, keep_punctuation: bool
) -> pl.DataFrame:
    spellings = {
        word: normalise(word, keep_case=keep_case, keep_punctuation=keep_punctuation)
        for word in rows["word"].unique()
    }
    kept = rows.with_columns(pl.col("word").replace(spellings)).filter(pl.col("word") != "")
    source.account.punctuation += rows.height - kept.height
    return kept

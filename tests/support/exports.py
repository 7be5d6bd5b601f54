"""One made-up scanpath and one made-up sentence, written as each vendor and transcriber writes them."""

import gzip
import json
import warnings

import numpy as np
import polars as pl

# Onset and duration in ms, and position in pixels on a 1000 x 800 screen with y down.
SCANPATH = [(1000, 200, 100.5, 200.0), (1240, 300, 600.0, 250.5), (1580, 160, 300.0, 700.0)]
WIDTH, HEIGHT, PERIOD = 1000, 800, 4
SENTENCE = [(500, 750, "Red"), (750, 1200, "scaly,"), (1500, 2000, "plaques.")]
WORDS = [(500, 750, "red"), (750, 1200, "scaly"), (1500, 2000, "plaques")]
NEON_START = 1_700_000_000_123_456_789


def samples():
    """Time, x, y and the number of the fixation (None in a saccade), at 250 Hz."""
    rows = []
    for number, (onset, duration, x, y) in enumerate(SCANPATH, 1):
        rows += [(time, x, y, number) for time in range(onset, onset + duration, PERIOD)]
        if number < len(SCANPATH):
            stop, _, to_x, to_y = SCANPATH[number]
            times = range(onset + duration, stop, PERIOD)
            shares = np.linspace(0, 1, len(times) + 2)[1:-1].tolist()
            rows += [
                (t, x + s * (to_x - x), y + s * (to_y - y), None) for t, s in zip(times, shares, strict=True)
            ]
    return rows


def sample_frame():
    return pl.DataFrame([row[:3] for row in samples()], schema=["time_ms", "x", "y"], orient="row")


def measures(fixations):
    return fixations.select("onset_ms", "duration_ms", "x", "y").to_numpy()


def timed(words):
    return words.select("onset_ms", "offset_ms", "word").rows()


def with_warnings(read, *arguments, **options):
    """What a reader returns, and all that it warned of as one text."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return read(*arguments, **options), "\n".join(str(one.message) for one in caught)


def with_account(read, path, **options):
    """What a reader returns, and its report and its warnings as one text."""
    said = []
    found, warned = with_warnings(read, path, report=said.append, **options)
    return found, f"{said[0]}\n{warned}"


def put(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    content = text.encode(encoding) if isinstance(text, str) else text
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


def table(header, rows, separator="\t"):
    lines = [header.split("|"), *rows]
    return "".join(
        separator.join("" if cell is None else str(cell) for cell in line) + "\n" for line in lines
    )


def asc_block(eyes="L", shift=0, tail="..."):
    """The right eye looks 5 pixels further right than the left."""
    names = "\t".join({"L": "LEFT", "R": "RIGHT"}[eye] for eye in eyes)
    lines = [f"START\t{1000 + shift} \t{names}\tSAMPLES\tEVENTS", "PRESCALER\t1"]
    lines += [f"SAMPLES\tGAZE\t{names}\tRATE\t 250.00\tTRACKING\tCR\tFILTER\t2"]
    for time, x, y, number in samples():
        onset, duration, *_ = SCANPATH[(number or 1) - 1]
        lines += [f"SFIX {eye}   {onset + shift}" for eye in eyes if time == onset]
        gaze = "".join(f"\t{x + 5 * (eye == 'R'):7.1f}\t{y:7.1f}\t 900.0" for eye in eyes)
        lines.append(f"{time + shift}{gaze}\t{tail}")
        if time == onset + duration - PERIOD:
            span = f"{onset + shift}\t{time + shift}\t{duration}"
            lines += [f"EFIX {eye}   {span}\t{x + 5 * (eye == 'R'):7.1f}\t{y:7.1f}\t    900" for eye in eyes]
    return "\n".join([*lines, f"END\t{1740 + shift} \tSAMPLES\tEVENTS\tRES\t  35.00\t  35.00\n"])


def asc(eyes="L", tail="..."):
    return (
        "** CONVERTED FROM p01.edf using edfapi 4.2\n**\n\nMSG\t10 DISPLAY_COORDS 0 0 999 799\n"
        "MSG\t990 TRIALID first\nMSG\t995 -3 !V IMGLOAD CENTER images\\left arm.png 500 400\n"
        f"{asc_block(eyes, tail=tail)}MSG\t1750 !V TRIAL_VAR difficulty 3\nMSG\t1751 TRIAL_RESULT 0\n"
    )


def data_viewer_fixations():
    header = (
        "RECORDING_SESSION_LABEL|TRIAL_INDEX|EYE_USED|CURRENT_FIX_START|CURRENT_FIX_DURATION|CURRENT_FIX_X"
    )
    return table(
        f"{header}|CURRENT_FIX_Y|NEXT_SAC_AMPLITUDE", [("p01", 1, "RIGHT", *row, ".") for row in SCANPATH]
    )


def data_viewer_samples():
    header = "RECORDING_SESSION_LABEL|TRIAL_INDEX|TIMESTAMP|LEFT_GAZE_X|LEFT_GAZE_Y|RIGHT_GAZE_X|RIGHT_GAZE_Y"
    return table(header, [("p01", 1, time, ".", ".", x, y) for time, x, y, _ in samples()])


def _tobii_rows(per_ms, valid):
    for time, x, y, number in samples():
        _, duration, *place = SCANPATH[number - 1] if number else (0, 40, None, None)
        yield (
            time * per_ms,
            "p01",
            "r1",
            "arm.png",
            x,
            y,
            valid,
            valid,
            "Fixation" if number else "Saccade",
            duration,
            number,
            *place,
        )


def tobii_pro_lab():
    """An export in microseconds, with no units in its header and decimal commas."""
    header = (
        "Sensor|Recording timestamp|Participant name|Recording name|Presented Stimulus name|Gaze point X|"
        "Gaze point Y|Validity left|Validity right|Eye movement type|Gaze event duration|"
        "Eye movement type index|Fixation point X|Fixation point Y"
    )
    rows = [("Eye Tracker", *row) for row in _tobii_rows(1000, "Valid")]
    rows.insert(9, ("Mouse", rows[8][1] + 1, "p01", "r1", *[None] * 5, *rows[8][9:]))
    return table(header, rows).replace(".", ",").replace("arm,png", "arm.png")


def tobii_studio_3():
    header = (
        "RecordingTimestamp|ParticipantName|RecordingName|MediaName|GazePointX (ADCSpx)|GazePointY (ADCSpx)|"
        "ValidityLeft|ValidityRight|GazeEventType|GazeEventDuration|FixationIndex|FixationPointX (MCSpx)|"
        "FixationPointY (MCSpx)"
    )
    return table(header, _tobii_rows(1, 0))


def tobii_studio_2():
    header = "FixationIndex|Timestamp|FixationDuration|MappedFixationPointX|MappedFixationPointY|"
    preamble = "Data properties:\n\nSubject: p01\nScreen resolution: 1000 x 800\n\n"
    return preamble + table(header, [(number, *row, None) for number, row in enumerate(SCANPATH, 1)])


def smi_events():
    header = "Event Type|Trial|Number|Start|End|Duration|Location X|Location Y|Dispersion X|Dispersion Y"
    rows = [("UserEvent", 1, 1, 990_000, "# Message: arm.png")]
    for number, (onset, duration, x, y) in enumerate(SCANPATH, 1):
        span = (1000 * onset, 1000 * (onset + duration), 1000 * duration)
        rows += [(f"Fixation {eye}", 1, number, *span, x + 5 * (eye == "R"), y, 4, 4) for eye in "LR"]
        rows += [("Blink L", 1, number, *span)]
    preamble = "[IDF Event Detector]\nSample Rate:\t250\nSubject:\tp01\n\nTable Header for Fixations:\n"
    return preamble + table(header, rows)


def smi_samples():
    preamble = (
        "## [iView]\n## Sample Rate:\t250\n## Subject:\tp01\n## Calibration Area:\t1000\t800\n"
        "## Stimulus Dimension [mm]:\t350\t280\n## Head Distance [mm]:\t700\n##\n"
    )
    rows = [(1000 * t, "SMP", 1, x, y, "Fixation" if number else "Saccade") for t, x, y, number in samples()]
    rows = [(990_000, "MSG", 1, "# Message: arm.png"), *rows, (1_740_000, "SMP", 1, "0.00", "0.00", "Blink")]
    return preamble + table("Time|Type|Trial|R POR X [px]|R POR Y [px]|R Event Info", rows)


def begaze_statistics():
    header = (
        "Trial|Stimulus|Participant|Category|Eye L/R|Event Start Trial Time [ms]|Event Duration [ms]|"
        "Fixation Position X [px]|Fixation Position Y [px]"
    )
    rows = [
        ("Trial001", "arm.png", "p01", "Fixation", eye, *row) for eye in ("Right", "Left") for row in SCANPATH
    ]
    return table(header, [*rows, ("Trial001", "arm.png", "p01", "Saccade", "Left", 1200, 40, "-", "-")])


def begaze_raw():
    header = "RecordingTime [ms]|Trial|Participant|Category Group|"
    header += "Point of Regard Right X [px]|Point of Regard Right Y [px]"
    rows = [(time, "Trial001", "p01", "Eye", x, y) for time, x, y, _ in samples()]
    return table(header, [(999, "Trial001", "p01", "Information", "-", "-"), *rows])


def pupil_core_fixations():
    """On a surface, where each fixation is listed for two video frames."""
    header = "world_timestamp|fixation_id|start_timestamp|duration|norm_pos_x|norm_pos_y|on_surf"
    rows = [
        (onset / 1000 + frame, number, onset / 1000, duration, x / WIDTH, 1 - y / HEIGHT, True)
        for number, (onset, duration, x, y) in enumerate(SCANPATH)
        for frame in (0, 0.03)
    ]
    return table(header, rows, ",")


def pupil_core_gaze():
    rows = [(time / 1000, 0.99, x / WIDTH, 1 - y / HEIGHT) for time, x, y, _ in samples()]
    return table("gaze_timestamp|confidence|norm_pos_x|norm_pos_y", [*rows, (1.74, 0.2, 0.3, 0.125)], ",")


def neon_fixations(start=0):
    header = "section id|recording id|fixation id|start timestamp [ns]|end timestamp [ns]|duration [ms]"
    rows = [
        ("s", "r", number, start + onset * 10**6, start + (onset + duration) * 10**6, duration, x, y)
        for number, (onset, duration, x, y) in enumerate(SCANPATH, 1)
    ]
    return table(f"{header}|fixation x [px]|fixation y [px]", rows, ",")


def neon_gaze(start=0):
    header = "timestamp [ns]|gaze x [px]|gaze y [px]|worn|fixation id|blink id|azimuth [deg]|elevation [deg]"
    rows = [
        (start + t * 10**6, x, y, 1.0, number, None, x / 15 - 50, 40 - y / 15)
        for t, x, y, number in samples()
    ]
    return table(header, rows, ",")


def gazepoint(all_gaze=True):
    header = "MEDIA_ID|MEDIA_NAME|TIME(2024/01/02 10:00:00.000)|FPOGX|FPOGY|FPOGS|FPOGD|FPOGID|FPOGV|"
    header += "BPOGX|BPOGY|BPOGV|"
    rows, last = [], 1
    for time, x, y, number in samples():
        last = number or last
        onset, duration, *_ = SCANPATH[last - 1]
        so_far, place = min(time + PERIOD - onset, duration), (x / WIDTH, y / HEIGHT)
        if all_gaze or (number and so_far == duration):
            rows.append(
                (
                    0,
                    "arm.png",
                    time / 1000,
                    *place,
                    onset / 1000,
                    so_far / 1000,
                    last,
                    int(bool(number)),
                    *place,
                    1,
                    None,
                )
            )
    return table(header, rows, ",")


def jspsych_trials():
    gaze = [{"x": x, "y": y, "t": time} for time, x, y, _ in samples()]
    return [
        {
            "trial_type": "instructions",
            "trial_index": 0,
            "time_elapsed": 800,
            "stimulus": '<p id="a">\nGo, now</p>',
        },
        {
            "trial_type": "image",
            "trial_index": 1,
            "time_elapsed": 2000,
            "stimulus": "arm.png",
            "webgazer_data": gaze,
        },
    ]


def jspsych_csv(trials=None, as_text=json.dumps):
    rows = [
        {k: as_text(v) if isinstance(v, list) else v for k, v in row.items()}
        for row in trials or jspsych_trials()
    ]
    return pl.DataFrame(rows).write_csv()


def bids(root, eye="left", label="eye1", origin=("top", "left"), events=True):
    """A data set whose screen is described at its root."""
    screen = {
        "ScreenDistance": 0.7,
        "ScreenSize": [0.35, 0.28],
        "ScreenResolution": [WIDTH, HEIGHT],
        "ScreenOrigin": origin,
    }
    put(root / "dataset_description.json", '{"Name": "made up"}')
    put(root / "task-look_events.json", json.dumps({"StimulusPresentation": screen}))
    stem = f"sub-01/beh/sub-01_task-look_recording-{label}"
    sidecar = {
        "PhysioType": "eyetrack",
        "RecordedEye": eye,
        "SamplingFrequency": 250,
        "timestamp": {"Units": "ms"},
    }
    put(
        root / f"{stem}_physio.json",
        json.dumps(sidecar | {"Columns": ["timestamp", "x_coordinate", "y_coordinate"]}),
    )
    if events:
        put(
            root / f"{stem}_physioevents.json",
            json.dumps({"Columns": ["onset", "duration", "trial_type"], "OnsetSource": "timestamp"}),
        )
        put(
            root / f"{stem}_physioevents.tsv.gz",
            "".join(f"{t}\t{d / 1000}\tfixation\n" for t, d, *_ in SCANPATH) + "1200\tn/a\tn/a\n",
        )
    rows = [
        (t, x + 5 * (eye == "right"), y if origin[0] == "top" else HEIGHT - y) for t, x, y, _ in samples()
    ]
    return put(
        root / f"{stem}_physio.tsv.gz",
        "".join(f"{t}\t{x}\t{y}\n" for t, x, y in [*rows, (1740, "n/a", "n/a")]),
    )


def textgrid(tiers=None, short=False):
    tiers = tiers or {
        "phones": [(500, 600, "R"), (600, 750, "EH")],
        "words": [(0, 500, "sil"), *SENTENCE[:2], (1200, 1500, ""), SENTENCE[2]],
    }
    lines = [("xmin", 0), ("xmax", 2), ("tiers? <exists>\nsize", len(tiers))]
    for number, (name, intervals) in enumerate(tiers.items(), 1):
        lines += [
            (f"item [{number}]:\nclass", '"IntervalTier"'),
            ("name", f'"{name}"'),
            ("xmin", 0),
            ("xmax", 2),
        ]
        lines += [("intervals: size", len(intervals))]
        for index, (start, end, text) in enumerate(intervals, 1):
            quoted = '"' + text.replace('"', '""') + '"'
            lines += [(f"intervals [{index}]:\nxmin", start / 1000), ("xmax", end / 1000), ("text", quoted)]
    body = "".join(f"{value}\n" if short else f"{name} = {value} \n" for name, value in lines)
    return f'File type = "ooTextFile"\nObject class = "TextGrid"\n\n{body}'


def whisper(key="word", score="probability"):
    words = [
        {key: f" {text}", "start": start / 1000, "end": end / 1000, score: 0.9}
        for start, end, text in SENTENCE
    ]
    text = " Red scaly, plaques."
    return json.dumps(
        {"text": text, "segments": [{"id": 0, "start": 0.5, "end": 2.0, "text": text, "words": words}]}
    )


def elan(extra_tier=""):
    slots = "".join(
        f'<TIME_SLOT TIME_SLOT_ID="t{time}" TIME_VALUE="{time}"/>\n' for time in (500, 750, 1200, 1500, 2000)
    )

    def tier(name, intervals):
        items = "".join(
            f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="{name}{start}" TIME_SLOT_REF1="t{start}" '
            f'TIME_SLOT_REF2="t{end}"><ANNOTATION_VALUE>{text}</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>\n'
            for start, end, text in intervals
        )
        return f'<TIER TIER_ID="{name}">\n{items}</TIER>\n'

    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n<ANNOTATION_DOCUMENT VERSION="3.0">\n'
        f'<TIME_ORDER>\n{slots}<TIME_SLOT TIME_SLOT_ID="open"/></TIME_ORDER>\n{extra_tier}'
        f"{tier('utterance', [(500, 2000, 'Red scaly plaques')])}{tier('words@A', SENTENCE)}"
        "</ANNOTATION_DOCUMENT>\n"
    )


def srt():
    return "".join(
        f"{number}\n00:00:{start / 1000:06.3f} --> 00:00:{end / 1000:06.3f}\n".replace(".", ",")
        + f"<i>{text}</i>\n\n"
        for number, (start, end, text) in enumerate(SENTENCE, 1)
    )


def vtt():
    cues = "".join(
        f"cue-{start}\n00:{start / 1000:06.3f} --> 00:{end / 1000:06.3f} align:start\n<v "
        f"Ann>{text}\n\nNOTE checked\n\n"
        for start, end, text in SENTENCE
    )
    return f"WEBVTT\n\nSTYLE\n::cue {{ color: red }}\n\n{cues}"


def mfa_json():
    words = [[start / 1000, end / 1000, text] for start, end, text in SENTENCE]
    tiers = {"words": words, "phones": [[0.5, 0.6, "R"], [0.6, 0.75, "EH1"]]}
    return json.dumps(
        {"start": 0, "end": 2, "tiers": {k: {"type": "interval", "entries": v} for k, v in tiers.items()}}
    )


def chat():
    lines = "".join(
        f"*PAR:\t{text} . \x15{start}_{end}\x15\n%com:\tchecked\n" for start, end, text in SENTENCE
    )
    return f"@UTF8\n@Begin\n@Participants:\tPAR Participant\n{lines}@End\n"


def bracketed():
    return "".join(f"[00:{a / 1000:06.3f} --> 00:{b / 1000:06.3f}]  {text}\n" for a, b, text in SENTENCE)


def tier_rows():
    rows = [(*one, "words") for one in SENTENCE] + [(500, 600, "R", "phones"), (600, 750, "EH1", "phones")]
    return table("Begin|End|Label|Type|Speaker", [(a / 1000, b / 1000, *rest, "s1") for a, b, *rest in rows])


# Each format: its text, and what multiplies its positions into pixels.
WITH_FIXATIONS = {
    "asc": (asc, 1),
    "asc-binocular": (lambda: asc("LR", "....."), 1),
    "asc-remote": (lambda: asc("L", "... \t 5000.0\t 4000.0\t  600.1 ............."), 1),
    "data-viewer": (data_viewer_fixations, 1),
    "tobii-pro-lab": (tobii_pro_lab, 1),
    "tobii-studio-3": (tobii_studio_3, 1),
    "tobii-studio-2": (tobii_studio_2, 1),
    "smi-events": (smi_events, 1),
    "smi-samples": (smi_samples, 1),
    "begaze-statistics": (begaze_statistics, 1),
    "pupil-core": (pupil_core_fixations, (WIDTH, HEIGHT)),
    "neon": (neon_fixations, 1),
    "neon-gaze": (neon_gaze, 1),
    "gazepoint": (gazepoint, (WIDTH, HEIGHT)),
    "gazepoint-fixations": (lambda: gazepoint(all_gaze=False), (WIDTH, HEIGHT)),
}
WITH_SAMPLES = {
    name: WITH_FIXATIONS[name]
    for name in (
        "asc",
        "asc-binocular",
        "asc-remote",
        "tobii-pro-lab",
        "tobii-studio-3",
        "smi-samples",
        "neon-gaze",
        "gazepoint",
    )
} | {
    "data-viewer-samples": (data_viewer_samples, 1),
    "begaze-raw": (begaze_raw, 1),
    "pupil-core-gaze": (pupil_core_gaze, (WIDTH, HEIGHT)),
    "jspsych-csv": (jspsych_csv, 1),
    "jspsych-json": (lambda: json.dumps(jspsych_trials()), 1),
    "table": (lambda: sample_frame().write_csv(), 1),
}
TRANSCRIPTS = {
    "textgrid": textgrid,
    "textgrid-short": lambda: textgrid(short=True),
    "whisper": whisper,
    "whisperx": lambda: whisper(score="score"),
    "whisper-timestamped": lambda: whisper("text", "confidence"),
    "elan": elan,
    "srt": srt,
    "vtt": vtt,
    "mfa-json": mfa_json,
    "mfa-csv": tier_rows,
    "chat": chat,
    "bracketed": bracketed,
    "table": lambda: table("start_ms|end_ms|word", SENTENCE),
}

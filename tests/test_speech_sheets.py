"""What a team's own spreadsheet of transcripts holds: spellings, replies, file names and times."""

import datetime as dt
import json

import pandas as pd
import pytest
import xlsxwriter

import workbench as wb
from workbench.cli import main
from workbench.speech.languages import language_code

SAID = "paanch sau rupaye Ramesh ko"
HEARD = {"good": "500 rupaye Ramesh ko", "bad": "paanch sau rupaye Suresh ko"}


def rows(**cells):
    return [
        {"id": "c1", "vendor": vendor, "expected": SAID, "output": heard}
        | {column: each[at] for column, each in cells.items()}
        for at, (vendor, heard) in enumerate(HEARD.items())
    ]


def means(run, evaluator="wer"):
    summary = run.summary()
    return summary[summary["evaluator"] == evaluator].set_index("agent")["mean"].to_dict()


def wers(table, recognisers=None, **options):
    return means(wb.speech.compare_stt(table, recognisers, **options))


@pytest.mark.parametrize(
    "spellings", [("hi-IN", "hi"), ("hi", ""), ("N/A", "hi"), ("Hindi", "hindi"), ("auto", "en-hi")]
)
def test_a_clips_language_is_one_however_its_vendors_spell_it(spellings):
    assert wers(rows(language=spellings)) == wers(rows(), language="hi")
    assert wers(rows(), language="hi")["good"] == 0


@pytest.mark.parametrize("written", ["mixed", "code-mixed", "Code switched", "en-hi", "-", "N/A"])
def test_a_vague_language_gives_way_to_the_one_that_was_passed(written):
    assert wers(rows(language=[written] * 2), language="hi")["good"] == 0


def test_a_mixture_must_name_its_language():
    with pytest.raises(wb.InputError, match='"code-mixed", which does not say'):
        wers(table := rows(language=["code-mixed"] * 2))
    assert wers(table, language="auto") == wers(rows())


@pytest.mark.parametrize(
    ("written", "code"),
    [
        *[("en-IN", "en"), ("en-US", "en"), ("Indian English", "en"), ("pt-BR", "pt")],
        *[("English + Tamil", "ta"), ("Tanglish", "ta"), ("Hindi-English", "hi"), ("mix", None)],
        *[("code-mixed (Marathi)", "mr"), ("pa-Guru-IN", "pa"), ("hi_en", "hi")],
    ],
)
def test_a_mixtures_language_is_the_one_that_is_not_english(written, code):
    assert language_code(written) == code


@pytest.mark.parametrize("column", ["terms", "names"])
@pytest.mark.parametrize("cells", [("Ramesh; ko", "ko, ramesh"), ("Ramesh; ko", "")])
def test_a_clips_terms_are_asked_of_every_vendor(column, cells):
    run = wb.speech.compare_stt(rows(**{column: cells}), None, [wb.speech.terms(column)])
    assert means(run, "terms") == {"good": 1, "bad": 0.5}


def test_vendors_rows_may_not_disagree_on_what_scoring_reads():
    with pytest.raises(wb.InputError, match='"language" differ: "hi" and "ta"'):
        wb.speech.load_clips(rows(language=("hi", "ta")))
    table = rows(names=("Ramesh", "ko")) + [r | {"id": "c2"} for r in rows(names=("ko", "ko"))]
    with pytest.raises(wb.InputError, match=r'reads "names".*"c1".*good has "Ramesh"'):
        wb.speech.compare_stt(table, None, [wb.speech.terms("names")])


def test_rows_are_paired_however_each_vendors_export_spells_the_clip():
    wanted = wers(rows())
    assert wers(rows(id=("c1.wav", "c1"))) == wers(rows(id=("c1", ""))) == wanted
    assert wers(rows(channel=("Phone", "phone"))) == wanted
    assert wers(rows(id=(None, None), file=("good/c1.wav", "bad/c1.wav"))) == wanted
    assert (
        wers(pd.DataFrame(rows(expected=(SAID, f"{SAID.upper()}."))).drop(columns="id")) == wanted
    )


def test_a_vendor_with_a_model_for_each_language_is_one_recogniser():
    table = rows(model=("hi-1", "big")) + [r | {"id": "c2"} for r in rows(model=("ta-1", "big"))]
    assert wers(table) == wers(rows())


def test_a_vendors_second_row_for_a_clip_is_not_held_against_the_others():
    table = pd.DataFrame([*rows(), rows()[0]]).rename(columns={"id": "clip_id"})
    with pytest.raises(wb.InputError, match=r'row 0 and .* row 2 are both by "good"'):
        wb.speech.load_clips(table)


def google(*texts):
    return {"alternatives": [{"transcript": text, "confidence": 0.9} for text in texts]}


REPLIES = {
    "google": {"results": [google("my card", "my car"), google(" is lost"), {"resultEndTime": 1}]},
    "azure": {"RecognitionStatus": "Success", "DisplayText": "My card is lost."},
    "azure detailed": {"NBest": [{"Display": "My card is lost."}, {"Display": "My car."}]},
    "azure fast": {"combinedPhrases": [{"text": "My card is lost."}], "phrases": []},
    "azure batch": {"combinedRecognizedPhrases": [{"channel": 0, "display": "My card is lost."}]},
    "amazon": {"results": {"transcripts": [{"transcript": "My card is lost."}], "items": []}},
    "bhashini": {"pipelineResponse": [{"output": [{"source": "my card is lost"}]}]},
    "deepgram": {"results": {"channels": [google("my card is lost")]}},
    "deepgram live": [
        {"is_final": False, "channel": google("my car")},
        {"is_final": True, "channel": google("my card is lost")},
    ],
    "openai": {"text": "My card is lost.", "segments": [{"text": "My card is lost."}]},
    "segments": [{"text": "My card"}, {"text": " is lost."}],
}


@pytest.mark.parametrize("saved", [json.dumps, lambda reply: json.dumps(reply, indent=2), repr])
def test_a_cell_may_hold_any_vendors_reply(tmp_path, saved):
    cells = {vendor: saved(reply) for vendor, reply in REPLIES.items()}
    wide = pd.DataFrame([{"expected": "my card is lost"} | cells])
    long = wide.melt("expected", var_name="vendor", value_name="output")
    long.to_csv(tmp_path / "t.csv", index=False)
    assert wers(wide, [*cells]) == wers(tmp_path / "t.csv") == dict.fromkeys(cells, 0)
    assert wers(long.drop(columns="vendor")) == {"recorded": 0}


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ({}, "ok"),
        ({"totalBilledTime": "2s", "requestId": "1"}, "ok"),
        ({"RecognitionStatus": "InitialSilenceTimeout"}, "ok"),
        ({"error": {"code": 500}}, "agent_error"),
    ],
)
def test_a_reply_may_be_silence_or_the_vendors_own_error(reply, status):
    run = wb.speech.compare_stt([{"expected": "yes", "acme": json.dumps(reply)}], "acme")
    assert (run.scores["status"][0], means(run)) == (status, {"acme": 1})


@pytest.mark.parametrize("cell", ['{"said": "yes"}', '{"text": "ye', '{"results": [{"a": "yes"}]}'])
@pytest.mark.parametrize("column", ["acme", "output"])
def test_a_reply_that_we_cannot_read_is_refused(cell, column):
    with pytest.raises(wb.InputError, match=f'{column}.*"c7".*transcript alone'):
        wb.speech.compare_stt([{"id": "c7", "expected": "yes", column: cell}], column)


@pytest.mark.parametrize("clip", ["ID", "File", "Filename"])
def test_a_sheet_of_transcripts_needs_no_audio_and_no_renaming(tmp_path, clip):
    table = pd.DataFrame(rows(id=["c1.wav"] * 2))
    table.columns = [clip, "Vendor", "Reference", "Transcript"]
    table.to_csv(path := tmp_path / "t.csv", index=False)
    assert wers(path) == wers(path, "Transcript") == wers(rows())
    assert wers(table[1:].drop(columns="Vendor")) == {"transcript": 0.2}
    with pytest.raises(wb.InputError, match=r"no clip to transcribe.*c1\.wav"):
        wb.speech.compare_stt(path, lambda audio: "")


def test_a_sheet_with_no_column_of_transcripts_says_so():
    with pytest.raises(wb.InputError, match=r'a row for each "vendor".*"expected" and "output"'):
        wb.speech.load_clips(pd.DataFrame(rows()).rename(columns={"output": "got"}))


def test_a_transcript_that_a_spreadsheet_made_a_number_is_read_as_typed(tmp_path):
    cells = {
        "10:30": (dt.time(10, 30), "h:mm"),
        "11:30": (dt.time(11, 30), "h:mm:ss"),
        "11:30:05": (dt.time(11, 30, 5), "h:mm"),
        "4:15 PM": (dt.time(16, 15), "h:mm AM/PM"),
        "5%": (0.05, "0%"),
        "8.25%": (0.0825, "0%"),
        "₹1,500": (1500, "[$₹-4009]#,##0.00"),
        "$20": (20, '"$"#,##0_);\\("$"#,##0\\)'),
        "0042": (42, "0000"),
        "21-March": (dt.date(2026, 3, 21), "d-mmm"),
        "150,000": (150000, "#,##0"),
    }
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("empty")
        (sheet := book.add_worksheet()).write_row(0, 0, ["id", "expected", "output"])
        for y, (value, code) in enumerate(cells.values(), 1):
            sheet.write_row(y, 0, [f"c{y}", "a number"])
            sheet.write(y, 2, value, book.add_format({"num_format": code}))
    assert [clip.output.text for clip in wb.speech.load_clips(tmp_path / "t.xlsx")] == [*cells]


@pytest.mark.parametrize("dropped", [[], ["id"]])
def test_a_gate_holds_each_vendor_to_its_limit(tmp_path, capsys, dropped):
    table = pd.DataFrame(rows(language=["hi"] * 2)).drop(columns=dropped)
    table.to_csv(path := tmp_path / "t.csv", index=False)
    assert means(wb.evaluate(table, None, [wb.speech.wer()])) == wers(table)
    assert means(wb.evaluate(wb.speech.load_clips(path), None, [wb.speech.wer()])) == wers(table)
    assert main(["run", str(path), "-e", "wer", "--max-mean", "0.2"]) == 1
    assert "bad" in capsys.readouterr().out
    assert main(["run", str(path), "-e", "wer", "--max-mean", "0.3"]) == 0


def test_no_gate_passes_on_the_pooled_outputs_of_several_models():
    table = pd.DataFrame({"input": [*"abab"], "expected": "x", "output": [*"xxxy"]})
    run = wb.evaluate(table.assign(model=["m1", "m1", "m2", "m2"]), None, [wb.checks.equals()])
    assert run.summary(by="model")["rate"].tolist() == [1, 0.5]
    with pytest.raises(wb.GateFailed, match='the same cases are recorded for each "model"'):
        run.check(min_rate=0.7)
    merely = table.assign(input=[*"abcd"], vendor=["Acme", "Acme", "Zed", "Zed"])
    assert wb.evaluate(merely, None, [wb.checks.equals()]).check(min_rate=0.7).passed


def sheet(clip="id", **crossed):
    """Eight clips, each with a row for every combination of the crossed columns' values."""
    table = pd.DataFrame(
        {"expected": f"send it to {name}", "output": f"send it to {name if at % 2 else 'me'}"}
        | ({clip: f"c{at}"} if clip else {})
        for at, name in enumerate(["Asha", "Ravi", "Mira", "Dev", "Tara", "Omar", "Lata", "Hari"])
    )
    for column, values in crossed.items():
        table = table.merge(pd.DataFrame({column: values}), how="cross")
    return table


def interval(table):
    board = wb.speech.compare_stt(table, None).leaderboard()
    return board[["wer", "wer_low", "wer_high"]].to_numpy().ravel().tolist()


@pytest.mark.parametrize("clip", ["id", "File", "utt_id", None])
@pytest.mark.parametrize("vendors", [{}, {"Vendor": ["a", "b"]}])
@pytest.mark.parametrize(
    "versions",
    [
        {"Condition": ["clean", "noisy"]},
        {"Run": [1, 2, 3]},
        {"Noise": ["none", "street"], "Take": ["take 1", "take 2"]},
    ],
)
def test_a_clips_conditions_and_repeats_are_one_cluster(tmp_path, clip, vendors, versions):
    sheet(clip, **vendors, **versions).to_csv(path := tmp_path / "t.csv", index=False)
    by_hand = sheet("clip_id", **vendors, **versions)
    assert len({*wb.speech.compare_stt(path, None).reader.clusters}) == 8
    assert interval(path) == pytest.approx(interval(by_hand))


def test_a_repeated_id_is_named_after_its_version_or_refused_with_the_mend():
    clips = wb.speech.load_clips(sheet(Condition=["clean", "noisy"], Run=[1, 2]))
    assert [clip.id for clip in clips][1:3] == ["c0 (clean, Run 2)", "c0 (noisy, Run 1)"]
    with pytest.raises(wb.InputError, match=r'differ in "Batch".*"vendor" or "condition"'):
        wb.speech.load_clips(sheet(Batch=[1, 2]))
    with pytest.raises(wb.InputError, match="Remove one, or number repeats"):
        wb.speech.load_clips(pd.concat([sheet(), sheet()]))
    with pytest.raises(wb.InputError, match="its own id"):
        wb.speech.load_clips(sheet().assign(id="c"))


@pytest.mark.parametrize("more", [{}, {"Run": [1, 2]}, {"Speaker": ["Asha", "Ravi"]}])
def test_a_column_that_may_name_vendors_is_refused_without_ids(tmp_path, capsys, more):
    (table := sheet(None, Service=["a", "b"], **more)).to_csv(tmp_path / "t.csv", index=False)
    for source in (table, wb.load_cases(table)):
        with pytest.raises(wb.InputError, match=r'for each "Service".*"vendor".*"speaker"'):
            wb.speech.compare_stt(source, None)
    assert main(["run", str(tmp_path / "t.csv"), "-e", "wer", "--max-mean", "0.9"]) == 2
    assert '"Service"' in capsys.readouterr().err
    assert [*wers(table.rename(columns={"Service": "vendor"}))] == ["a", "b"]


def test_a_run_with_a_name_is_not_pooled_as_a_repeat():
    assert [*wers(sheet(Run=["tiny", "large"]))] == ["tiny", "large"]


@pytest.mark.parametrize("column", ["Speaker", "speaker_id", "Gender", "Accent", "File"])
def test_speakers_who_read_the_same_sentences_are_different_clips(column):
    table = sheet(None, City=["Pune", "Agra"])
    if column != "File":
        table["SNR"] = range(16)
    table[column] = [f"{n}.wav" for n in range(16)] if column == "File" else ["f", "m"] * 8
    run = wb.speech.compare_stt(wb.speech.load_clips(table), None)
    assert means(run) == {"recorded": 0.125}
    assert len({*run.reader.clusters}) == 16


@pytest.mark.parametrize(
    ("column", "cell"), [("Latency (ms)", 250), ("latency_ms", 250), ("Latency [sec]", 0.25)]
)
def test_a_latency_is_read_in_the_unit_that_its_column_names(tmp_path, column, cell):
    def latencies(table, recognisers=None):
        pd.DataFrame(table).to_csv(path := tmp_path / "t.csv", index=False)
        return wb.speech.compare_stt(path, recognisers).leaderboard()["latency_p50"].tolist()

    assert latencies(rows(**{column: (cell, 2 * cell)}, language=["hi"] * 2)) == [0.25, 0.5]
    assert latencies(rows(**{column: (cell, cell)})) == [0.25, 0.25]
    assert latencies([{"expected": "a", "Acme": "a", f"Acme {column}": cell}], "Acme") == [0.25]
    assert latencies([{"expected": "a", "output": "a", column: cell}]) == [0.25]
    assert latencies([{"expected": "a", "asr_text": "a", column: cell}]) == [0.25]


def test_a_blank_reference_beside_vendors_transcripts_is_not_applicable(tmp_path):
    (tmp_path / "t.csv").write_text("id,reference,Acme\na,pay now,pay now\nb,,hello\n")
    scores = wb.speech.compare_stt(tmp_path / "t.csv", ["Acme"]).scores.query("evaluator == 'wer'")
    assert [*scores["status"]] == ["ok", "n/a"]


@pytest.mark.parametrize("key", ["Clip ID", "S.No"])
@pytest.mark.parametrize("column", ["Transcript", "hypothesis", "Acme"])
def test_two_vendors_sheets_are_paired_whole(key, column):
    def scored(wrong):
        heard = ["no" if n < wrong else f"yes {n // 2}" for n in range(20)]
        rows = [
            {key: f"G{n}", "Reference": f"yes {n // 2}", column: text, "Confidence": len(text)}
            for n, text in enumerate(heard)
        ]
        return wb.speech.compare_stt(rows, ["Acme"] if column == "Acme" else None)

    comparison = wb.compare(scored(0), scored(8), evaluators="wer")
    assert (comparison.n, comparison.table["candidate"].item()) == (20, 0.4)
    assert "same version" not in str(comparison.agent_diff)
    assert ("G0" in {*comparison.changed["case_id"]}) == (key == "Clip ID")


@pytest.mark.parametrize("cell", ["#N/A", "N/A"])
def test_a_vendor_whose_cells_all_failed_is_named(cell):
    rows = [{"id": n, "reference": "pay now", "A": "pay now", "B": cell} for n in range(3)]
    run = wb.speech.compare_stt(rows, ["A", "B"])
    assert [*run.leaderboard()["agent_errors"]] == [0, 3]
    assert "gave no score for B" in str(run.gates(max_mean={"wer": 0.2}))


@pytest.mark.parametrize(
    "cell",
    [
        *['{"status": "failed"}', "ERROR: timeout", "[ERROR]", "ConnectionError('reset')"],
        *["Error 429: Too Many Requests", "500 Internal Server Error", "Request timed out"],
        *[
            "Service Unavailable",
            "<html><body>502 Bad Gateway</body></html>",
            "Rate limit exceeded.",
            "HTTP 503 Service Unavailable",
            "Timeout after 30 s",
            "Transcription failed",
        ],
    ],
)
def test_a_saved_error_is_no_transcript_unless_the_caller_said_it(cell):
    rows = [{"id": 1, "reference": "pay now", "A": cell, "B": "x=5 is the error in my bill"}]
    board = wb.speech.compare_stt(rows, ["A", "B"]).leaderboard().set_index("agent")
    assert board["agent_errors"].to_dict() == {"A": 1, "B": 0}
    if cell[0] != "{":
        run = wb.speech.compare_stt([rows[0] | {"reference": cell.lower()}], ["A"])
        assert run.leaderboard()["agent_errors"].item() == 0


HINDI = "मेरा खाता बंद है"
PARTS = ["मेरा खाता", "बंद है"]


@pytest.mark.parametrize("column", ["output", "hypothesis", "transcript", "acme"])
@pytest.mark.parametrize(
    "cell", [PARTS, str(PARTS), json.dumps(PARTS), json.dumps(HINDI), json.dumps(HINDI)[1:-1]]
)
@pytest.mark.parametrize("as_file", [False, True])
def test_segments_and_escapes_are_read_in_any_column(tmp_path, column, cell, as_file):
    rows = pd.DataFrame([{"id": 1, "reference": HINDI, column: cell}])
    rows.to_csv(path := tmp_path / "one.csv", index=False)
    run = wb.speech.compare_stt(path if as_file else rows, ["acme"] if column == "acme" else None)
    assert run.leaderboard()["wer"].item() == 0


def test_segments_are_read_in_a_row_for_each_vendor():
    rows = [{"id": 1, "vendor": v, "reference": HINDI, "output": x} for v, x in [("a", PARTS)]]
    rows.append(rows[0] | {"vendor": "b", "output": "मेरा खाता बंद"})
    assert [*wb.speech.compare_stt(rows, None).leaderboard()["wer"]] == [0, 0.25]


def test_alternatives_are_not_joined_as_segments():
    said = [{"transcript": "my loan", "confidence": 0.9}, {"transcript": "please", "confidence": 0}]
    with pytest.raises(wb.InputError, match="one after another or alternatives"):
        wb.speech.compare_stt([{"reference": "my loan", "output": json.dumps(said)}], None)
    timed = json.dumps([each | {"start": at} for at, each in enumerate(said)])
    run = wb.speech.compare_stt([{"reference": "my loan please", "output": timed}], None)
    assert run.leaderboard()["wer"].item() == 0


@pytest.mark.parametrize(
    ("blank", "named"),
    [(["Clip ID", "Reference"], "Clip ID"), (["Vendor"], "Vendor"), (["Reference"], "expected")],
)
def test_blanks_that_mean_as_above_are_refused(blank, named):
    rows = pd.DataFrame(
        {"Clip ID": f"c{n}", "Reference": f"card {n}", "Vendor": vendor, "Transcript": "card"}
        for n in range(8)
        for vendor in ("Acme", "Bolo")
    ).sort_values("Vendor" if blank == ["Vendor"] else "Clip ID", kind="stable")
    rows[blank] = rows[blank].mask(rows.duplicated(blank), axis=0)
    with pytest.raises(wb.InputError, match=f'has no "{named}.*fill it down'):
        wb.speech.compare_stt(rows.drop(columns=["Clip ID"] * (named == "expected")), None)


@pytest.mark.parametrize(
    ("column", "cell"),
    [("ms", "2,400"), ("ms", "2400 ms"), ("ms", "2.4 s"), ("s", "2,4"), ("s", "2,400"), ("s", 2.4)],
)
def test_a_latency_is_read_however_it_is_written(column, cell):
    rows = [{"id": 1, "reference": "pay", "A": "pay", f"A latency ({column})": cell}]
    assert wb.speech.compare_stt(rows, ["A"]).outputs["latency_s"].item() == 2.4


def test_a_latency_that_is_no_number_is_refused_unless_the_call_failed():
    rows = [{"id": 1, "reference": "pay", "A": "pay", "A latency (ms)": ">5000"}]
    with pytest.raises(wb.InputError, match='is ">5000" for the clip "1"'):
        wb.speech.compare_stt(rows, ["A"])
    assert wb.speech.compare_stt([rows[0] | {"A": "ERROR"}], ["A"]).outputs["error"].notna().all()


@pytest.mark.parametrize(
    "cell",
    [
        *[
            "request_id='1' transcript=\"it's my loan\" language_code='hi-IN'",
            "Speaker 1  0:03\nit's my loan",
        ],
        *['```json\n{"transcript": "it\'s my loan"}\n```', "Speaker 1 (00:03):\nit's my loan"],
        *(
            json.dumps([{"text": "it's my", key: early}, {"text": "it's my loan", key: last}])
            for key, early, last in [
                ("message_type", "PartialTranscript", "FinalTranscript"),
                ("end_of_turn", False, True),
                ("final", False, True),
                ("IsPartial", True, False),
            ]
        ),
        *["it's my_x000D_\nloan", "it's my\\nloan", "it&#39;s&nbsp;my loan"],
        *[
            'Transcription(text="it\'s my loan", logprobs=None)',
            "Reply(id=1, text='it\\'s my loan')",
        ],
    ],
)
def test_what_an_export_leaves_in_a_cell_is_not_speech(cell):
    run = wb.speech.compare_stt([{"reference": "it's my loan", "output": cell}], None)
    assert run.leaderboard()["wer"].item() == 0


def test_hindi_that_was_opened_as_western_letters_is_refused(tmp_path):
    garbled = HINDI.encode().decode("cp1252", "replace")
    (path := tmp_path / "a.csv").write_text(f"reference,output\n{HINDI},{garbled}", "utf-8")
    with pytest.raises(wb.InputError, match="CSV UTF-8"):
        wb.speech.compare_stt(path, None)


@pytest.mark.parametrize("said", [{"error": "timeout"}, {"Status": "Failed"}])
@pytest.mark.parametrize("is_wide", [False, True])
def test_a_blank_beside_an_error_is_that_vendors_failure(said, is_wide):
    clips = [{"id": n, "reference": "pay now"} for n in range(4)]
    if is_wide:
        rows = [clip | {"Acme": "pay now", "Zed": "pay now"} for clip in clips]
        rows[0] |= {"Acme": "", "Zed": ""} | {f"Zed {key}": cell for key, cell in said.items()}
    else:
        rows = [c | {"vendor": v, "output": "pay now"} for c in clips for v in ("Zed", "Acme")]
        rows[0] |= {"output": ""} | said
    run = wb.speech.compare_stt(pd.DataFrame(rows), ["Acme", "Zed"])
    assert run.leaderboard().set_index("agent")["agent_errors"].to_dict() == {"Acme": 0, "Zed": 1}


@pytest.mark.parametrize("last", ["Average,0%,0%", "Total,5 clips,"])
def test_a_row_of_totals_is_no_clip(tmp_path, last):
    rows = [f"card {n},card {n},card {n}" for n in range(5)]
    (path := tmp_path / "a.csv").write_text("\n".join(["expected,acme,zed", *rows, last]))
    with pytest.raises(wb.InputError, match="row 7 is a row of totals"):
        wb.speech.compare_stt(path, ["acme", "zed"])


@pytest.mark.parametrize(
    "cell",
    [
        'results {\n  alternatives {\n    transcript: "pay"\n  }\n}',
        "[Part(text='a'), Part(text='b')]",
    ],
)
def test_a_printed_reply_that_has_no_one_text_is_refused(cell):
    with pytest.raises(wb.InputError, match="is a printed object"):
        wb.speech.compare_stt([{"reference": "pay", "output": cell}], None)


@pytest.mark.parametrize(("reference", "wer"), [("", 0), ("[inaudible]", 0), ("[silence]", 1)])
def test_a_clip_that_nobody_transcribed_is_no_silence(reference, wer):
    rows = [["paanch sau rupaye", "500 rupaye", "hi"], [reference, "kal se band", "hi"]]
    run = wb.speech.compare_stt(pd.DataFrame(rows, columns=["reference", "A", "Lang"]), ["A"])
    assert run.leaderboard()["wer"].item() == wer
    assert {*run.summary(by="Lang")["Lang"]} == {"hi"}

import os
import shutil
from pathlib import Path

import pytest

import plait
from tests.files import making
from tests.files.making import document, mail, pdf, picture, problem, read, sample

needs_tesseract = pytest.mark.skipif(not shutil.which("tesseract"), reason="Tesseract is not installed")
SENTENCE = "Check the amber rope twice! Größe 2*3 [new] a_b <c>"
ROPES = "| Rope | Load |\n| --- | --- |\n| Bow | 40 kN |"


def test_word_keeps_its_headings_table_punctuation_and_running_header():
    made = document("a.docx", making.word())
    assert made.text == f"# Mooring rules\n\n## Ropes\n\n{SENTENCE}\n\n{ROPES}\n\nPOL-2031-555"
    assert made.title == "Mooring rules"


def test_a_running_header_is_kept_unless_it_is_a_page_number():
    headers = ["Policy 4711", "Rev 3", "2024/017", "Page 2 of 9", "Seite 2", "- 2 -", "2 / 9"]
    assert [each for each in headers if document("a.docx", making.word(each)).text.endswith(each)] == headers[:3]


def row(*cells):
    return "<w:tr>" + "".join(f"<w:tc>[{cell}]</w:tc>" for cell in cells) + "</w:tr>"


@pytest.mark.parametrize(
    ("body", "stated", "pages"),
    [
        ("[one][^two and ^more][three]", 3, ["one", "two and more", "three"]),
        ("[one][!][^two][!][!][four]", 4, ["one", "two", "", "four"]),
        ("[one!two!][three][!][four]", 1, ["one", "two", "three", "four"]),
        ("[one][^two]", 5, ["one\n\ntwo"]),
        ("[one]" * 99 + "[!][two]", 1, ["one\n\n" * 99 + "two"]),
        (
            f"<w:tbl>{row('Rope', 'Load')}{row('Bow', '40 kN')}{row('^Aft', '^9 kN')}</w:tbl>",
            2,
            [ROPES, "| Aft | 9 kN |"],
        ),
    ],
    ids=["noted", "typed and noted", "never laid out", "breaks are missing", "a page overflows", "in a table"],
)
def test_word_has_pages_where_all_its_breaks_are_known(body, stated, pages):
    assert [page.strip() for page in document("a.docx", making.word_with(body, stated)).text.split("\f")] == pages


def test_a_pdf_line_that_starts_with_the_end_of_a_sentence_is_no_list_item():
    expenses = Path(__file__).parents[2] / "examples/handbook/everyone/expenses.pdf"
    assert "up to EUR 75 each time. Claims older" in document("a.pdf", expenses.read_bytes()).text
    items = ["- Finance", "- Dr. Smith may sign", "- etc. as agreed"]
    assert document("a.pdf", pdf(["These may sign", *items])).text.split("\n\n")[1:4] == items


@pytest.mark.parametrize("repeats", [0, 1])
def test_a_ruled_pdf_table_has_its_rows_and_its_header_on_each_page(repeats):
    rows = [["Grade", "City", "Limit"], *([f"G{n}", f"Upper\ntown {n}", f"({n}0 EUR)"] for n in range(30))]
    text = document("a.pdf", making.pdf_with_table(rows, repeatRows=repeats)).text
    header = "| Grade | City | Limit |\n| --- | --- | --- |\n"
    body = "".join(f"| G{n} | Upper town {n} | ({n}0 EUR) |\n" for n in range(30))
    expected = f"The limits are these:\n\n{header}{body}\n(Ask before you book.)\n\n\f\n"
    assert (text.count("\f"), text.replace(f"\n\f\n{header}", "")) == (2, expected)


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("rules.odt", ["# Mooring rules\n\n## Ropes", SENTENCE, ROPES]),
        ("rules.rtf", [SENTENCE, ROPES]),
        ("rules.epub", [SENTENCE, ROPES]),
        ("rules.doc", [SENTENCE, "Bow\t40 kN"]),
        ("deck.ppt", ["Check the amber rope twice\n\nStorms"]),
        ("book.xls", ["# Ropes\n\n| Rope | Load |", "| North | 12.5 |"]),
        ("book.ods", ["# Ropes\n\n| Rope | Load |", "| North | 12.5 |"]),
        ("mail.msg", ["# Mooring rules", "Größe matters.", "## Attachment: mast.pdf\n\nThe mast is painted violet."]),
    ],
)
def test_other_formats(name, parts):
    text = document(name, sample(name)).text
    assert [part for part in parts if part not in text] == []


@pytest.mark.parametrize("name", ["deck.pptx", "deck.odp"])
def test_each_slide_is_a_page_with_its_notes(name):
    text = document(name, making.slides() if name.endswith("pptx") else sample(name)).text
    assert [page.strip() for page in text.split("\f")] == [
        "# Mooring rules\n\nCheck the amber rope twice",
        "",
        "# Storms\n\nDouble the lines\n\nMention the gale",
        "",
    ]


def test_a_workbook_gives_a_table_for_each_visible_sheet():
    content = making.workbook(
        Ropes=[["Stock list"], [], [None, "Rope", "Load"], [None, "a|b\nc", 0.1 + 0.2]], Hidden=[["pay", 1]], Bare=[]
    )
    made, note = read("a.xlsx", content)
    assert made.text == "# Ropes\n\nStock list\n\n| Rope | Load |\n| --- | --- |\n| a\\|b c | 0.3 |"
    assert (note.code, note.message) == ("skipped", "The hidden sheet 'Hidden' was left out.")


def test_html_loses_its_furniture_and_keeps_its_words():
    page = """<html><title>Site</title><form><nav>Menu</nav><script>run()</script><header><h1>Ropes</h1></header>
    <p>Check <a href="/x">the <b>am</b>ber</a> <img src="a.png" alt="pic">rope [1]</p>
    <table><tr><th>Rope<th>Load<tr><td>Bow<td>40 kN</table></form>"""
    made = document("a.html", page)
    assert (made.title, made.text) == ("Ropes", f"# Ropes\n\nCheck the amber rope [1]\n\n{ROPES}")


def test_mail_takes_in_nested_attachments_and_names_those_it_cannot_read():
    inner = mail("Inner", "Forwarded words", {"mast.PDF": pdf(["The mast is violet."]), "x.bin": b"\0\1"})
    outer = mail("Grüße", "See below", {"old.eml": inner, "note.txt": "Größe für Müller".encode("cp1252")})
    made, note = read("a.eml", bytes(outer))
    assert made.title == "Grüße"
    assert "#### Attachment: mast.PDF\n\nThe mast is violet." in made.text
    assert made.text.endswith("## Attachment: note.txt\n\nGröße für Müller")
    assert "\f" not in made.text
    assert note.code == "skipped"
    assert "'x.bin' was left out" in note.message


@pytest.mark.parametrize("name", ["A.PDF", "a.docx", "a.txt", "a.csv", "no suffix"])
def test_the_contents_outrank_the_suffix(name):
    assert document(name, pdf(["R&D moors at <dawn>."])).text == "R&D moors at <dawn>.\n\n\f\n"


def test_web_exports_under_office_suffixes():
    assert document("a.doc", "<html><p>amber rope</p></html>").text == "amber rope"
    assert document("a.xls", "Rope\tLoad\nBow\t40 kN\n").text == ROPES


@pytest.mark.parametrize(
    ("text", "encodings"),
    [
        ("Der Preis betrug 15,50 € für die Größe.\n", ["cp1252", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]),
        ("従業員は毎年有給休暇を取得できます。\n", ["shift_jis", "utf-16"]),
        ("员工每年享有带薪年假。\n", ["gbk"]),
        ("Сотрудники получают отпуск.\n", ["cp1251"]),
        ("Plain words only.\n" * 20_000 + "Köln\n", ["utf-8", "cp1252"]),
        ("word " * 2000 + "£5\n", ["cp1252"]),
        ("Tromsø og Bodø\n", ["cp1252"]),
        ("§ 5 BGB\n", ["cp1252"]),
        ("Wniosek składa się wcześniej.\n", ["cp1250"]),
    ],
    ids=["German", "Japanese", "Chinese", "Russian", "late accent", "pound", "Norwegian", "section sign", "Polish"],
)
def test_encodings_and_line_endings_give_the_same_text(text, encodings):
    for encoding in encodings:
        for ending in ("\n", "\r\n", "\r"):
            assert document("a.txt", text.replace("\n", ending).encode(encoding)).text == text


@needs_tesseract
def test_scans_are_recognised():
    pages = document("a.pdf", pdf(["Typed words"], [picture("Scanned zeppelin notice"), "Stamp 7"])).text.split("\f")
    assert "Scanned zeppelin notice" in pages[1]
    assert pages[1].count("Stamp 7") == 1
    assert "zeppelin notice" in document("a.tiff", making.image_file("Scanned zeppelin notice", "TIFF")).text
    assert "PLAIT_OCR_LANGUAGES" in problem("a.pdf", pdf([picture("Words")]), ocr_languages="zzz").message


def test_without_tesseract_a_scan_is_refused_and_a_scanned_page_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert problem("a.pdf", pdf([picture("Words")], [picture("More"), "Stamp 7"])).code == "needs_ocr"
    made, note = read("a.pdf", pdf(["Typed words"], [], [picture("Words")]))
    assert made.text.count("\f") == 3
    assert (note.code, "need OCR: 3." in note.message) == ("skipped", True)


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("a.pdf", lambda: pdf(["x"], encrypt="secret"), "encrypted_file"),
        ("a.xlsx", lambda: sample("locked.xlsx"), "encrypted_file"),
        ("a.odt", lambda: making.zipped({"META-INF/manifest.xml": "<encryption-data/>"}), "encrypted_file"),
        ("a.pdf", lambda: pdf(["x"])[:300], "damaged_file"),
        ("a.docx", lambda: making.word()[:5000], "damaged_file"),
        ("a.doc", lambda: sample("rules.doc")[:600], "damaged_file"),
        ("a.pptx", lambda: b"words", "damaged_file"),
        ("a.pdf", lambda: b"", "empty_file"),
        ("a.pdf", lambda: pdf([]), "empty_file"),
        ("a.md", lambda: b" \n", "empty_file"),
        ("a.jsonl", lambda: b"\n\n", "empty_file"),
        ("a.html", lambda: b"<script>x</script>", "empty_file"),
        ("a.exe", lambda: b"MZ", "unknown_format"),
        ("a.docx", lambda: making.zipped({"a.txt": "words"}), "unknown_format"),
        ("a.txt", lambda: bytes(range(256)) * 4, "unknown_format"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(name, content, code):
    refusal = problem(name, content())
    assert (refusal.place, refusal.code) == (name, code)


def test_hits_cite_page_and_section_and_a_damaged_file_leaves_the_good_copy(local, tmp_path):
    filler = "Every crew member reads this notice before the first shift of the season."
    pages = [["# Mooring", filler, filler], [], ["# Storms", filler, "Double the zeppelin lines."]]
    odd = os.fsdecode(b"caf\xe9\n#1 [%].TXT")
    folder = making.write(tmp_path / "in", {"a.pdf": pdf(*pages), odd: "quokka", "~$lock.docx": "x"})
    report = local.add_files(folder)
    assert (report.added, report.failures, len(report.notes)) == (2, [], 1)
    making.write(folder, {"a.pdf": pdf(*pages)[:200]})
    assert [each.code for each in local.add_files(folder).failures] == ["damaged_file"]
    hit = local.search("zeppelin", caller=plait.OWNER, mode="keyword").hits[0]
    assert (hit.id, hit.title, hit.page, hit.section) == ("in/a.pdf", "Mooring", 3, "Storms")
    assert local.search("quokka", caller=plait.OWNER, mode="keyword").hits[0].id == "in/caf\\xe9\\x0a#1 [%].TXT"


@pytest.mark.skipif("PLAIT_TEST_DATA" not in os.environ, reason="needs PLAIT_TEST_DATA, with files/expected.tsv")
def test_real_files_are_found_by_their_phrases(tmp_path):
    folder = Path(os.environ["PLAIT_TEST_DATA"], "files")
    expected = dict(line.split("\t") for line in (folder / "expected.tsv").read_text("utf-8").splitlines()[1:])
    with plait.open(tmp_path, ocr=False) as docs:
        refused = {Path(each.place).name: each for each in docs.add_files([folder / n for n in expected]).failures}
        for name, phrase in expected.items():
            if phrase.startswith("REFUSE"):
                assert refused.pop(name).code == ("needs_ocr" if "OCR" in phrase else "encrypted_file")
            else:
                hits = docs.search(f'"{phrase}"', caller=plait.OWNER).hits
                assert any(hit.id == name and phrase in hit.text for hit in hits), name
        assert not refused

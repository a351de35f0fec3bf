"""PDF, page by page."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import closing
from typing import Any

import kreuzberg
import pypdfium2

from plait_ingest.formats import markdown, ocr
from plait_ingest.formats.kinds import Kind
from plait_ingest.formats.messages import Extracted, Task
from plait_ingest.formats.office import run_kreuzberg
from plait_ingest.formats.pdf_tables import with_tables

_NOT_LETTERS = re.compile(r"[\W_]+")
_WORD_FOR_A_MARKER = re.compile(r"(?![ivx]+[.)]|(.)\1[.)])[a-z]{2,}[.)] ")  # Unlike "b)", "iv." and "aa)".
_OPEN_SENTENCE = re.compile(r"[^-#|].*[^.:;!?]", re.DOTALL)
# A scan may carry a little real text, such as a stamp or a page number.
_MOST_LETTERS_ON_A_SCAN = 200
_SCAN_COVERS = 0.5
_OCR_DPI, _POINTS_PER_INCH, _MOST_PIXELS_A_SIDE = 300, 72, 6000
_PAGES_NAMED = 20


def read_pdf(content: bytes, task: Task) -> Extracted:
    result = run_kreuzberg(
        content,
        Kind.PDF,
        "markdown",
        include_document_structure=True,
        pages=kreuzberg.PageConfig(extract_pages=True),
        pdf_options=kreuzberg.PdfConfig(top_margin_fraction=0, bottom_margin_fraction=0),
    )
    # Kreuzberg's Markdown marks no pages, so it is put together again from the nodes, which know theirs.
    laid_out: dict[int, list[str]] = defaultdict(list)
    for node in result.document["nodes"] if result.document else ():
        _add_block(laid_out[node.get("page") or 0], node["content"])
    plain = {page["page_number"]: page["content"] for page in result.pages or ()}
    pages: list[str] = []
    unread: list[int] = []
    with closing(pypdfium2.PdfDocument(content)) as document:
        for number in range(1, len(document) + 1):
            text = _fuller(markdown.blocks(laid_out[number]), plain.get(number, ""))
            if _letters(text) <= _MOST_LETTERS_ON_A_SCAN:
                with closing(document[number - 1]) as page:
                    if _is_scanned(page, has_text=bool(_letters(text))):
                        if task.tesseract:
                            text = _with_recognised(text, page, task)
                        else:
                            unread.append(number)
            pages.append(text)
        pages = with_tables(pages, document, content)
    if unread and not any(page for number, page in enumerate(pages, 1) if number not in unread):
        raise ocr.needs_ocr()
    text = markdown.paged(pages)
    return Extracted(text, markdown.title_of(text, result.metadata.get("title")), [_gap(unread)] if unread else [])


def _add_block(blocks: list[str], node: Mapping[str, Any]) -> None:
    """Kreuzberg takes the last word of a sentence for a list's marker, where a line happens to start with it."""
    text = markdown.one_line(node.get("text") or "")
    doubtful = node["node_type"] == "list_item" and _WORD_FOR_A_MARKER.match(text)
    if doubtful and blocks and _OPEN_SENTENCE.fullmatch(blocks[-1]):
        blocks[-1] += f" {text}"
    elif block := _block(node):
        blocks.append(block)


def _block(node: Mapping[str, Any]) -> str:
    if grid := node.get("grid"):
        rows = [[""] * grid["cols"] for _ in range(grid["rows"])]
        for cell in grid["cells"]:
            rows[cell["row"]][cell["col"]] = cell["content"]
        return markdown.table(rows)
    text = markdown.one_line(node.get("text") or "")
    if node["node_type"] in ("heading", "title"):
        return markdown.heading(node.get("level", 1), text)
    return f"- {text}" if node["node_type"] == "list_item" else markdown.prose(text)


def _letters(text: str) -> int:
    return len(_NOT_LETTERS.sub("", text))


def _fuller(laid_out: str, plain: str) -> str:
    """Layout analysis drops what it takes for furniture. Where that is more than list numbers, keep the plain text."""
    if _letters(laid_out) >= 0.98 * _letters(plain):
        return laid_out
    headings = {line.lstrip("# "): line for line in laid_out.splitlines() if line.startswith("#")}
    # PDFium marks the hyphen of a word that is split over two lines.
    lines = map(markdown.one_line, re.sub("[\x02\ufffe]", "", plain).splitlines())
    return "\n".join(f"\n{headings[line]}\n" if line in headings else markdown.prose(line) for line in lines).strip()


def _is_scanned(page: pypdfium2.PdfPage, *, has_text: bool) -> bool:
    if not has_text:  # Letters may also be drawn as outlines.
        return any(page.get_objects(filter=[pypdfium2.raw.FPDF_PAGEOBJ_IMAGE, pypdfium2.raw.FPDF_PAGEOBJ_PATH]))
    width, height = page.get_size()
    bounds = (image.get_bounds() for image in page.get_objects(filter=[pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]))
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in bounds)
    return bool(covered >= _SCAN_COVERS * width * height)


def _with_recognised(text: str, page: pypdfium2.PdfPage, task: Task) -> str:
    scale = min(_OCR_DPI / _POINTS_PER_INCH, _MOST_PIXELS_A_SIDE / max(page.get_size()))
    seen = ocr.recognise(page.render(scale=scale, grayscale=True).to_pil(), task)
    return markdown.blocks([text, *(part for part in seen.split("\n\n") if part not in text)])


def _gap(numbers: list[int]) -> str:
    named = ", ".join(map(str, numbers[:_PAGES_NAMED])) + (" and more" if len(numbers) > _PAGES_NAMED else "")
    return f"Scanned pages were left out, since they need OCR: {named}. {ocr.HOW_TO_ENABLE}"

"""Typos are mended with the words of readable documents, and with nothing else."""

import json
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from plait import OWNER, Caller, Document
from plait_core.analysis.dictionary import WordList
from plait_serve import spelling
from tests.faults import generation_of, stalled

ANA = Caller(["group:hr"])
HANDBOOK = {
    "refunds": "Reimbursement of travel costs needs the original receipts and information about the hotel.",
    "leave": "Parental leave lasts sixteen weeks. Ask about the kubernetes cluster, its timeout and error ERR-4012.",
    "horses": "The horse eats oats in the stable.",
    "houses": "The house has a mortgage and a garden.",
}


def add(docs, allow=("everyone",), **texts):
    report = docs.add(Document(id=name, text=text, allow=list(allow)) for name, text in texts.items())
    assert not report.failures


def suggestion(docs, query, caller=OWNER, **options):
    result = docs.search(query, caller=caller, mode="keyword", **options)
    assert result.degraded == []
    return result.query.suggestion


def test_a_typo_is_mended_and_searched_for_unless_that_is_turned_off(docs):
    add(docs, **HANDBOOK)
    result = docs.search("reimbusement", caller=OWNER, mode="keyword")
    assert (result.query.suggestion, result.query.corrected) == ("reimbursement", True)
    assert [hit.text[slice(*hit.highlights[0])] for hit in result.hits] == ["Reimbursement"]
    offered = docs.search("reimbusement", caller=OWNER, mode="keyword", spelling="suggest")
    assert (offered.query.suggestion, offered.query.corrected, offered.hits) == ("reimbursement", False, [])
    assert suggestion(docs, "reimbusement", spelling="off") is None


def test_each_kind_of_slip_is_mended_and_the_rest_stays_as_typed(local):
    add(local, **HANDBOOK)
    local.add([Document(id="titled", title="Sabbatical rules", text="Ask first.", allow=["everyone"])])
    expected = {
        "nformation": "information",
        "informatoin": "information",
        "informattion": "information",
        "informatiom": "information",
        "reimbursment": "reimbursement",
        "kuberntes": "kubernetes",
        "sabatical": "sabbatical",
        "  Parentl  leave, (reciepts)? ": "  Parental  leave, (receipts)? ",
        "PARENTL LEAVE": "PARENTAL LEAVE",
        "🙂 hotle-costs hotle -hotle": "🙂 hotel-costs hotel -hotle",
        "morgtages": "mortgage",
        "hohse oats": "horse oats",
        "hohse mortgage": "house mortgage",
    }
    assert {typed: suggestion(local, typed) for typed in expected} == expected


def test_what_may_be_meant_is_left_alone(local):
    add(local, **HANDBOOK)
    meant = [
        *("kubernetes cluster", "kubernete", "parentals", "hovel", "mouse", "qwxzzyk"),
        *("ERR-4013", "timeot_ms", "timeot2", "timeot.yaml", "--timeot", "ana@hotle.example", "timeOt", "HOTLE"),
        *("leave -parentl", 'leave -"parentl leave"', '"parentl leave"', "parentl " + "leave " * 1500),
    ]
    assert [query for query in meant if suggestion(local, query)] == []
    assert suggestion(local, "hotle", synonyms=[["hotle", "inn"]]) is None


def test_a_query_of_dictionary_words_asks_the_index_nothing_more(local):
    add(local, **HANDBOOK)
    index = generation_of(local).keyword
    with patch.object(index, "holders", wraps=index.holders) as holders:
        assert suggestion(local, "How long doesn't parental leave last?") is None
        assert holders.call_count == 0
        assert suggestion(local, "kubernetes timeout") is None
        assert holders.call_count == 1


def test_other_languages_and_scripts(local):
    add(
        local,
        de="Die Kündigungsfrist für den Mietvertrag beträgt drei Monate, und die Wohnung muss sauber sein.",
        ru="Сотрудники получают компенсацию за командировки после возвращения в офис компании.",
        el="Οι εργαζόμενοι λαμβάνουν αποζημίωση για τα ταξίδια τους μετά την επιστροφή στο γραφείο.",
        th="พนักงานจะได้รับค่าชดเชยสำหรับการเดินทางหลังจากกลับมาที่สำนักงาน",
    )
    expected = {
        "Kundigungsfirst": "Kündigungsfrist",
        "Wie lange läuft der Mietvetrag?": "Wie lange läuft der Mietvertrag?",
        "командеровки": "командировки",
        "αποζημωση": "αποζημίωση",
        "zauber": None,
        "ที่นี่พนักงาม": None,
    }
    assert {typed: suggestion(local, typed) for typed in expected} == expected


def test_a_stem_that_is_common_in_another_language_is_not_followed_through_its_passages(local):
    """In German "Zorbexen" has the stem "zorbex", which the English notes hold. Only the last document has the word."""
    local.add({"id": f"note-{number}", "text": "The zorbex is due.", "language": "en"} for number in range(40))
    local.add([{"id": "de", "text": "Die Zorbexen sind fällig.", "language": "de"}])
    with patch.object(spelling._Search, "read", autospec=True, side_effect=spelling._Search.read) as read:
        assert suggestion(local, "zorbexen") is None
    assert [call.args[1].language for call in read.call_args_list] == ["en", "de"]


def test_hidden_documents_neither_offer_nor_choose_nor_prevent_a_correction(local):
    add(local, allow=["group:hr"], bonus="The bonus is paid with the salary.", horse="The horse is ours.")
    queries = ["bonsu", "aquisition", "hohse", "salery", "salaryen"]
    before = [suggestion(local, query, ANA) for query in queries]
    assert before == ["bonus", None, "horse", "salary", None]
    add(
        local,
        allow=["group:finance"],
        deal="The bonus depends on the acquisition. Salery is the project's name.",
        german="Die Abteilung zahlt das Gehalt und die Prämie immer am Ende des Monats aus.",
        **{f"house{n}": f"House {n}: a house." for n in range(3)},
    )
    local.add([Document(id="abroad", text="An acquisition.", allow=["everyone"], tenant="other")])
    assert [suggestion(local, query, ANA) for query in queries] == before
    assert [suggestion(local, query) for query in queries[:4]] == ["bonus", "acquisition", "house", None]
    assert suggestion(local, "aquisition", filter={"team": "none"}) is None


@pytest.mark.parametrize("change", ["revoke", "delete"])
def test_a_lagging_index_changes_no_correction(local, change):
    gone = {f"gone{n}": f"Acquisition {n}: the house of Salery." for n in range(32)}
    add(local, allow=["group:hr"], **gone, kept="The horse earns a salary.")
    queries = ["aquisition", "hohse", "salery"]
    assert [suggestion(local, query, ANA) for query in queries] == ["acquisition", "house", None]
    with stalled():
        for name in gone:
            if change == "revoke":
                local.set_access(name, allow=["group:finance"], wait=False)
            else:
                local.delete(name, wait=False)
        assert generation_of(local).keyword.count() == len(gone) + 1
        assert [suggestion(local, query, ANA) for query in queries] == [None, "horse", "salary"]


def test_any_text_around_a_typo_is_kept(local):
    add(local, **HANDBOOK)

    @settings(max_examples=25, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
    @given(st.text(st.characters(categories=["L", "M", "N", "S"]), max_size=12))
    def check(other):
        assert suggestion(local, f"{other} reimbusement") == f"{other} reimbursement"

    check()


def test_a_word_list_says_the_same_before_and_after_it_is_parsed():
    listed = ["leave", "it's", "café"]
    text = json.dumps(dict.fromkeys(listed, 50), indent=0).encode()
    parsed = WordList(text)
    assert "é" not in parsed
    for word in (*listed, "leav", "eave", "leave?", "50", "", 'leave": 50,\n"it\'s', "caf\\u00e9"):
        assert (word in WordList(text)) == (word in parsed) == (word in listed), word

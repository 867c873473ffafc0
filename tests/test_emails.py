"""Which parts of an e-mail `mask_email` keeps."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modeling_intent.emails import mask_email

REQUEST = "Please send me a new invoice."
OLD_REQUEST = "Cancel the subscription."
ATTRIBUTION = "On Mon, 4 May 2026 at 09:12, Ann Lee <ann@example.org> wrote:"
OUTLOOK_HEADERS = "From: Ann Lee\nSent: Monday, May 4, 2026 9:12 AM\nTo: Support\nSubject: RE: Plan"
FORWARD_HEADERS = (
    "---------- Forwarded message ---------\nFrom: Ann <ann@example.org>\nDate: 4 May\nTo: <b@example.org>"
)

HISTORIES = [
    f"> {OLD_REQUEST}\n>\n>> Older text",
    f"{ATTRIBUTION}\n> {OLD_REQUEST}",
    f"{ATTRIBUTION}\n\n{OLD_REQUEST}",
    f"On Monday, Ann wrote:\n{OLD_REQUEST}",
    f"On Mon, May 4, 2026 at 9:12 AM, Ann\n<ann@example.org>\nwrote:\n> {OLD_REQUEST}",
    f"On Mon, May 4, 2026 at 9:12 AM, Ann <ann@example.org>wrote:\n> {OLD_REQUEST}",
    f"4.05.2026 o 09:12 Ann <ann@example.org> napisała:\n> {OLD_REQUEST}",
    f"Subject: RE: Plan\nFrom: ann@example.org\nTo: b@example.org\n\n{OLD_REQUEST}",
    f"Ann Lee wrote:\n> {OLD_REQUEST}",
    f"On Mon, May 4, 2026 at 9:12 AM Ann Lee <\nann@example.org> wrote:\n\n> {OLD_REQUEST}",
    f"On Mon, May 4, 2026 at 9:12 AM Ann Lee <ann@example.org>\nwrote:\n> {OLD_REQUEST}",
    f"Am 04.05.2026 um 09:12 schrieb Ann Lee <ann@example.org>:\n> {OLD_REQUEST}",
    f"Ann Lee <ann@example.org> schrieb am Mo., 4. Mai 2026, 09:12:\n> {OLD_REQUEST}",
    f"Le lun. 4 mai 2026 à 09:12, Ann Lee a écrit\xa0:\n> {OLD_REQUEST}",
    f"El lun, 4 may 2026 a las 9:12, Ann (<ann@example.org>) escribió:\n{OLD_REQUEST}",
    f"{OUTLOOK_HEADERS}\n\n{OLD_REQUEST}",
    f"________________________________\n{OUTLOOK_HEADERS}\n\n{OLD_REQUEST}",
    f"-----Original Message-----\n{OUTLOOK_HEADERS}\n\n{OLD_REQUEST}",
    f"-----Ursprüngliche Nachricht-----\nVon: Ann\nGesendet: Montag\nBetreff: AW: Plan\n\n{OLD_REQUEST}",
    f"De : Ann\nEnvoyé : lundi\nÀ : Support\nObjet : RE: Plan\n\n{OLD_REQUEST}",
    f"De: Ann\nEnviado el: lunes\nPara: Support\nAsunto: RE: Plan\n\n{OLD_REQUEST}",
    f"{FORWARD_HEADERS}\n\n{OLD_REQUEST}",
    f"Begin forwarded message:\n\n> From: Ann <ann@example.org>\n> Date: 4 May\n>\n> {OLD_REQUEST}",
]
SIGNATURES = [
    "-- \nann lee\nBook a demo today.",
    "--\nAnn Lee\nRefunds department",
    "Sent from my iPhone",
    "Sent from my Samsung Galaxy smartphone.",
    "Get Outlook for iOS",
    "Von meinem iPhone gesendet",
    "Envoyé de mon iPad",
    "Enviado desde mi iPhone",
    "Kind regards,\nAnn Lee\nHead of Cancellations | Acme Ltd.\nTel: +44 20 7946 0000\n\nBook your next trip with us!",
    "Kind regards,\nann",
    "Thanks,\nAnn",
    "Thanks!\n\nAnn van der Berg, Billing",
    "Best, Ann",
    "Mit freundlichen Grüßen\nAnn Lee\nAbteilung Kündigungen",
    "Cordialement,\nAnn",
    "Un saludo,\nAnn",
    "This e-mail and any attachments are confidential. If it reached you\nby mistake, please delete it.",
    "__________\nCONFIDENTIALITY NOTICE: for the addressee only.\n\nCopying is prohibited",
    "You are receiving this email because you have an account.\nUnsubscribe | Change address",
    "To unsubscribe, click here.",
    "If you are not the intended recipient, please delete it.",
    "Diese E-Mail enthält vertrauliche Informationen.",
]
ORDINARY_TEXTS = [
    "",
    "\n",
    "cancel my order",
    "refund > 100",
    "a < b",
    "is a<b and c>d true",
    "why does vector<int> fail\nwith map<string, vector<T>>",
    "how do I center a <div>?",
    "write to Ann <ann@example.org> at AT&T; thanks",
    "hi\nmy card is lost\nthanks",
    "hello\nthanks\ncancel order\nbye",
    "Agent: Anything else?\nThanks\nUser: Cancel It",
    "It arrived.\nThanks\nBye",
    "It arrived.\nThanks,\nnow close the account",
    "It arrived.\nThanks,\nPLEASE CLOSE MY ACCOUNT",
    "Book a flight\nFrom: London\nTo: Paris\nDate: 4 May",
    "From: London\nTo: Paris\nDate: 4 May",
    "Change my address\nFrom: old@example.org\nTo: new@example.org",
    "On Monday you wrote:\nthe refund is coming\nIt has not come.",
    "Your agent Tom wrote: the refund is coming. It has not come.",
    "Hello,\nUnsubscribe",
    "Hello,\nPlease unsubscribe me from the newsletter.",
    "Hello,\nI click the link to unsubscribe and nothing happens.",
    "The payment is missing.\nSent from my account on Monday",
    "hello\nget my phone",
    "Thanks, Ann\nRefund order 12",
    "It arrived.\nThanks, Ann.\nRefund order 12",
    "Thanks.\nSo, what are your prices?",
    "Hello,\nThe parcel never reached the intended recipient.\nSend a new one.",
    "Hello,\nTo unsubscribe, what should be done?",
    "Hello,\nThis email is to request the confidential report.",
    "show orders\n>100 euros\n>= 3 items",
    "cancel the order\n--\nbook a table",
    "> cancel my order",
    "> cancel my order\n>\n> and refund it",
    "Sent from my iPhone",
]


def get_kept_text(text):
    masked = mask_email(text)
    assert len(masked) == len(text)
    assert all(kept in (original, " ") for kept, original in zip(masked, text, strict=True))
    return " ".join(masked.split())


@pytest.mark.parametrize("text", ORDINARY_TEXTS)
def test_ordinary_text_is_unchanged(text):
    assert mask_email(text) == text


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("suffix", HISTORIES + SIGNATURES)
def test_history_signatures_and_footers_are_masked(suffix, newline):
    assert get_kept_text(f"{REQUEST}\n\n{suffix}\n".replace("\n", newline)) == REQUEST


@pytest.mark.parametrize("note", ["", "FYI", "Hi Tom,\nplease see below."])
@pytest.mark.parametrize("history", HISTORIES)
def test_a_message_without_own_words_keeps_the_enclosed_one(note, history):
    kept = get_kept_text(f"{note}\n\nRegards,\nBob\n\n{history}")
    assert kept.replace(">", "").split() == f"{note} {OLD_REQUEST}".split()


def test_a_forward_of_a_forward_keeps_only_the_innermost_request():
    inner = f"{FORWARD_HEADERS}\nSubject: Invoice\n\n{REQUEST}\n\nBest,\nAnn\n\n{ATTRIBUTION}\n> {OLD_REQUEST}"
    assert get_kept_text(f"{FORWARD_HEADERS}\n\nFYI\n\n{inner}") == f"FYI Invoice {REQUEST}"


@pytest.mark.parametrize("reply", ["Thanks!", "Yes please", "Please!", "No", "👍", "Hello", "Hi, keep it"])
def test_a_short_reply_does_not_expose_the_quote(reply):
    assert get_kept_text(f"{reply}\n\n{ATTRIBUTION}\n> {OLD_REQUEST}") == reply


def test_a_reply_of_only_thanks_and_a_name_keeps_the_thanks():
    assert get_kept_text(f"Thanks,\nBob\n\n{ATTRIBUTION}\n> {OLD_REQUEST}") == "Thanks,"


def test_inline_replies_are_kept():
    text = f"On 5 May 2026 I move.\n{ATTRIBUTION}\n> Cancel it?\nNo, keep it.\n>\n> Anything else?\n\n{REQUEST}"
    assert get_kept_text(text) == f"On 5 May 2026 I move. No, keep it. {REQUEST}"


@pytest.mark.parametrize(
    "addition",
    [
        "P.S. Close the account",
        "PS: new card\nby Friday",
        "Oh, and I need a card",
        "Close the account too.",
        "close it",
        "Please send your price list",
    ],
)
def test_a_request_after_the_signature_is_kept(addition):
    assert get_kept_text(f"{REQUEST}\nThanks,\nAnn Lee\nAcme\n\n{addition}").split() == f"{REQUEST} {addition}".split()


@pytest.mark.parametrize(
    ("subject", "expected"),
    [("Lost card", "Lost card "), ("Fwd: Lost\n card", "Lost card "), ("Re: Lost card", ""), ("FW: RE: Lost card", "")],
)
def test_headers_are_masked_except_a_new_subject(subject, expected):
    headers = f"Received: by a\n\tfor b\nFrom: ann@example.org\nSubject: {subject}\nContent-Type: text/plain"
    assert get_kept_text(f"{headers}\n\n{REQUEST}") == expected + REQUEST


@pytest.mark.parametrize(
    "suffix", [f"{ATTRIBUTION} > {OLD_REQUEST}", f"-----Original Message----- {OLD_REQUEST}", "Sent from my iPhone"]
)
def test_markers_are_recognized_without_line_breaks(suffix):
    assert get_kept_text(f"{REQUEST} {suffix}") == REQUEST


@pytest.mark.parametrize(
    "template",
    [
        "<!DOCTYPE html><html><head><title>Refund</title><style>p > a {{}}</style></head><body>{0}</body></html>",
        '<p title="a > b">{0}&nbsp;</p><!-- <b>{1}</b> --><script>if (a<b) cancel()</script><o:p></o:p>',
        "<div>{0}</div><blockquote>{1}<blockquote>{1}</blockquote>{1}</blockquote>",
        "<BLOCKQUOTE>{1}</BLOCKQUOTE>{0}",
        "<p>{0}</p><blockquote>{1}",
        '<div>{0}</div><div class="gmail_quote"><div>{1}</div>{1}</div>',
        '<div class="gmail_quote">Ann napisała:<blockquote>{1}</blockquote><div>{0}</div></div>',
        "<p>{0}</p><hr><p><b>From:</b> Ann<br><b>Sent:</b> Monday<br><b>Subject:</b> Plan</p><p>{1}</p>",
        "{0}<br><br>Kind regards,<br>Ann Lee<br>Refunds<br>&gt; {1}",
        '<p>{0}</p><a href="https://example.org">Unsubscribe</a>',
        '<div class="gmail_quote">----- Forwarded message -----<br>From: a@example.org<br>Date: 4 May<br><br>{0}</div>',
        "<blockquote>{0}</blockquote>",
    ],
)
def test_html_markup_and_quotes_are_masked(template):
    assert get_kept_text(template.format(REQUEST, OLD_REQUEST)) == REQUEST


FRAGMENTS = [
    *HISTORIES,
    *SIGNATURES,
    *ORDINARY_TEXTS,
    "<blockquote>",
    "</p>",
    "<!--",
    "&gt;",
    "Subject:",
    *"\n\r> \ufeff",
]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=5), max_size=12), st.sampled_from(["", " ", "\n"]))
def test_any_text_keeps_its_offsets(fragments, separator):
    text = separator.join(fragments)
    assert get_kept_text(text) or "<" in text or "&" in text or not text.strip()


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(SIGNATURES), max_size=2), st.lists(st.sampled_from(HISTORIES), max_size=3))
def test_any_thread_keeps_exactly_the_latest_request(signatures, histories):
    assert get_kept_text("\n\n".join([REQUEST, *signatures, *histories])) == REQUEST


@pytest.mark.parametrize(
    "unit", ["<", "<a ", '<a ""', "<!--", "<style>", "&a", " ", "> ", "-", "On 1:11 ", "From: a\n", "Subject: a\n"]
)
def test_long_repetitive_input_terminates(unit):
    """A quadratic pattern would need hours for this length."""
    text = f"{REQUEST}<br>" + unit * (1_000_000 // len(unit))
    masked = mask_email(text)
    assert len(masked) == len(text)
    assert masked.startswith(REQUEST)

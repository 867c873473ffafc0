import mailbox
from email.message import EmailMessage

import pytest

from intentspace.data import read_rows


def build_message(subject, plain=None, html=None, attachment=None, charset="utf-8"):
    message = EmailMessage()
    message["From"], message["Subject"], message["Message-ID"] = "Zoë <zoe@example.com>", subject, "<1@example.com>"
    message["Date"] = "Mon, 04 Mar 2024 10:00:00 +0000"
    if plain is not None:
        message.set_content(plain, charset=charset, cte="quoted-printable")
    if html:
        (message.set_content if plain is None else message.add_alternative)(html, subtype="html")
    if attachment:
        message.add_attachment(attachment)
    return message.as_bytes()


def read_message(directory, content):
    (directory / "a.eml").write_bytes(content)
    [row] = read_rows(directory / "a.eml")
    return row


def test_a_message_gives_its_text_and_headers(tmp_path):
    row = read_message(tmp_path, build_message("Café bill", "Too high\n\n> Your bill", "<p>x</p>", "log", "latin-1"))
    assert row.columns == {
        "from": "Zoë <zoe@example.com>",
        "date": "Mon, 04 Mar 2024 10:00:00 +0000",
        "subject": "Café bill",
        "message_id": "<1@example.com>",
        "text": "Café bill\n\nToo high\n\n> Your bill",
    }
    assert row.text == row.columns["text"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (build_message("Bill", html="<p>Too high</p>"), "Bill\n\n<p>Too high</p>"),
        (build_message("Bill", " ", "<p>Too high</p>"), "Bill\n\n<p>Too high</p>"),
        (build_message("RE: Cancel", "Thanks"), "Thanks"),
        (build_message("[shop] Aw: Cancel", "Thanks"), "Thanks"),
        (build_message("Refund: now", "Thanks").replace(b"\n", b"\r\n"), "Refund: now\n\nThanks"),
        (b"Subject: Fwd\nContent-Type: message/rfc822\n\n" + build_message("Bill", "Too high"), "Fwd\n\nToo high"),
        ("From: <<@\nDate: soon\nSubject: é\n\ncafé".encode(), "é\n\ncafé"),
        (b"Content-Type: text/plain; charset=unknown-8bit\n\nhi", "hi"),
        (b"Content-Type: image/png\n\nabc", ""),
    ],
)
def test_the_text_is_the_new_subject_and_the_body(tmp_path, content, expected):
    assert read_message(tmp_path, content).text == expected


@pytest.mark.parametrize("name", ["a.mbox", "Inbox"])
def test_a_mailbox_and_a_directory_give_one_row_for_each_message(tmp_path, name):
    (tmp_path / "messages").mkdir()
    (tmp_path / "messages/._1.eml").write_bytes(b"\0")
    box = mailbox.mbox(tmp_path / name)
    for number in range(2):
        box.add(content := build_message(f"Order {number}", "Hi\nFrom now on, stop"))
        (tmp_path / f"messages/{number}.eml").write_bytes(content)
    box.close()
    rows = list(read_rows(tmp_path / name))
    assert [row.text for row in rows] == [f"Order {number}\n\nHi\nFrom now on, stop" for number in range(2)]
    assert [row.columns for row in read_rows(tmp_path / "messages")] == [row.columns for row in rows]
    assert rows[1].location.endswith(f"{name}, message 2")

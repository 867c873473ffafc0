"""Read e-mail messages from .eml and mbox files."""

import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from .rows import ReaderOptions, Record

MBOX_SUFFIXES = (".mbox", ".mbx")
_MBOX_SEPARATOR = re.compile(rb"From \S+ +\w{3} \w{3} +\d+ \d+:\d+")
_REPLY_PREFIX = re.compile(r"\s*(\[[^]]*\]\s*)*(re|aw|sv|antw|res|odp|回复|答复)(\[\d+\])?\s*[:：]", re.IGNORECASE)


def is_mail_file(path: Path) -> bool:
    """Return whether `path` is an .eml or mbox file. Mail clients often give an mbox file no suffix."""
    if path.suffix or not path.is_file():
        return path.suffix.lower() in (".eml", *MBOX_SUFFIXES)
    with path.open("rb") as file:
        return bool(_MBOX_SEPARATOR.match(file.read(1024)))


def read_mail_records(path: Path, options: ReaderOptions) -> Iterator[Record]:
    """Stream one record for each message of an .eml or mbox file."""
    import mailbox

    if path.suffix.lower() == ".eml":
        yield _parse_message(path.read_bytes(), str(path), options.encoding)
        return
    with closing(mailbox.mbox(path, create=False)) as messages:
        if not len(messages) and path.stat().st_size:
            raise ValueError(f"{path}: not an mbox file: no line starts with 'From '")
        for number, key in enumerate(messages.iterkeys(), 1):
            content = re.sub(rb"(?m)^>(>*From )", rb"\1", messages.get_bytes(key))  # mbox's escape, not a quotation
            yield _parse_message(content, f"{path}, message {number}", options.encoding)


def _parse_message(content: bytes, location: str, encoding: str) -> Record:
    from email import headerregistry, message_from_bytes, policy

    # Decode these headers without parsing them, so that a malformed address or date stays as it was written.
    registry: Any = headerregistry.HeaderRegistry()
    for name in ("from", "date", "message-id"):
        registry.map_to_type(name, headerregistry.UnstructuredHeader)
    message = message_from_bytes(
        content.removeprefix(b"\xef\xbb\xbf"), policy=policy.default.clone(header_factory=registry)
    )
    if content.strip() and not message.keys():
        raise ValueError(f"{location}: not an e-mail message: it does not start with headers such as 'Subject:'")
    columns = {
        name: str(message.get(name.replace("_", "-"), "")).strip() for name in ("from", "date", "subject", "message_id")
    }
    subject = "" if _REPLY_PREFIX.match(columns["subject"]) else columns["subject"]  # a reply repeats the old subject
    body = next(filter(None, _decode_bodies(message, encoding)), "")
    return location, columns | {"text": "\n\n".join(filter(None, [subject, body]))}


def _decode_bodies(message: Any, encoding: str) -> Iterator[str]:
    """Yield the plain part, the HTML part, and then those of each attached message."""
    attached = (part.get_payload(0) for part in message.walk() if part.get_content_type() == "message/rfc822")
    for part in (each.get_body([kind]) for each in [message, *attached] for kind in ("plain", "html")):
        if part is not None:
            payload, charset = part.get_payload(decode=True), part.get_content_charset("us-ascii")
            try:
                text = payload.decode(encoding if charset == "us-ascii" else charset, "replace")
            except LookupError:
                text = payload.decode(encoding, "replace")
            yield text.replace("\r\n", "\n").strip()

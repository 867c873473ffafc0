"""Masks the parts of an e-mail that are not the writer's own message, preserving character offsets.

Every pattern runs in linear time: a repetition is bounded, cannot fail, or stops at the next candidate match.
"""

import re
from typing import NamedTuple

MAX_FORWARD_DEPTH = 8
MAX_MARKER_LENGTH = 300  # characters of a line that the attribution and footer patterns read

_HTML_MARKER = re.compile(
    r"</(?:p|div|span|a|b|i|u|em|strong|font|li|td|h\d|pre|blockquote|style|script|head|body|html)>|<br ?/?>"
    r"|<(?:!doctype html|html[ >]|body>|!--|(?:p|div|span|img|table|body) [\w-]{1,20}=)|&(?:nbsp|amp|quot|#x?\w{2,6});",
    re.I,
)
_HTML_TOKEN = re.compile(
    r"<!--.*?(?:-->|\Z)|<(?P<hidden>style|script|head|title)[\s>].*?(?:</(?P=hidden)>|(?=<body)|\Z)|<[!?][^<>]*+>"
    r"""|<(?P<closing>/?)(?P<tag>[a-z][\w:-]*+)(?=[\s/>])(?:[^<>"]*+(?:"[^"<]*+"[^<>"]*+)*>|[^<>]*+>)"""
    r"|&(?:[a-z]{2,8}\d{0,2}|#x?[\da-f]{1,7});|(?<=>)unsubscribe(?=</a>)",
    re.I | re.S,
)
_HTML_BLOCK_TAG = re.compile(r"br|p|div|li|tr|hr|h\d|pre|table|blockquote|body")
_HTML_QUOTE_CLASS = re.compile(r"gmail_quote|gmail_signature|yahoo_quoted|moz-cite-prefix|moz-signature")

_LINE = re.compile(r"([^\n]+)([\s>]*\n)?")  # a line, and the blank lines after it
_AUTOMATIC_MESSAGE = re.compile(
    r"(subject: )?((automatic reply|auto[- ]?(reply|response)|out of (the )?office( auto ?reply| reply)?|undeliverable"
    r"|mail delivery failed|returned mail):|(automatic reply|delivery status notification \(\w+\)"
    r"|undelivered mail returned to sender|warning: message delayed)\s*?\n|this is the mail system at host )",
    re.IGNORECASE,
)
_INLINE_MARKER = re.compile(  # in an export that replaced line breaks with spaces
    r" (-----Original Message-----|On [^\n@]{1,120}+@\S{1,80}+ wrote:|Sent from my (?:iPhone|iPad)$)( ?)"
)
_QUOTE_PREFIX = re.compile(r">(?![=\d]|[_.]<|:[()]) ?")
_FORWARD = r"forwarded message|weitergeleitete\w? nachricht|message (?:transféré|réexpédié)|mensaje reenviado"
_SEPARATOR = re.compile(
    rf"(?:-++ ?|begin |anfang der |début du |inicio del )(?:(?P<forward>{_FORWARD})|original message"
    r"|ursprüngliche nachricht|original-?nachricht|message d['’]origine|(?:message|mensaje) original) ?(?:-++|:)",
    re.I,
)
_ATTRIBUTION = re.compile(
    r"(?:(?:On|Le|El) .+|.*@[^\s@]+|(?:[A-Z]\S* ){0,2}[A-Z]\S*)(?: |(?<=>))(?:wrote|a écrit|escribió) ?:"
    r"|Am .+ schrieb\b.*:|.+ schrieb am .+:|(?=.*\d:\d\d).*<[^<>@]++@[^<>]++>(?: \S+)?:"
)
_ATTRIBUTION_START = re.compile(r"(?:On|Am|Le|El) .*(?:\d:\d\d|\d{4}).*(?<![.?!])")
_ATTRIBUTION_DETAIL = re.compile(r"@|\d:\d\d|^(?:On|Le|El) .* [A-Z]\w+ (?:wrote|a écrit|escribió)|schrieb [A-Z]")

_SENDER = re.compile(r"\*?(?:from|von|de) ?:", re.I)
_SENT = re.compile(r"\*?(?:sent|gesendet|envoyé|enviado)(?: el| le)? ?:", re.I)
_DATE = re.compile(r"\*?(?:date|datum|fecha) ?:", re.I)
_SUBJECT = re.compile(r"\*?(?:subject|betreff|objet|asunto)\s?:\*?(?:\s*+(?:fwd?|wg|tr|rv)\s?:){0,8}", re.I)
_REPLY_PREFIX = re.compile(r"\b(?:re|aw)(?:\[\d++\])? ?:", re.I)
_HEADER = re.compile(
    rf"{_SENDER.pattern}|{_SENT.pattern}|{_DATE.pattern}|{_SUBJECT.pattern}|\*?(?:to|an|à|pour|para|b?cc|sender|received"
    r"|importance|attachments|references|user-agent|(?:x|content|message|mime|reply|return|delivered|in-reply|list|dkim"
    r"|arc|authentication|received|thread|auto|accept)-[\w-]++) ?:",
    re.I,
)

_SIGN_OFF = re.compile(
    r"(?:(?P<thanks>(?:many )?thank(?:s| you)(?: again| in advance| a lot| (?:so|very) much)?|(?:vielen )?danke?"
    r"|merci(?: beaucoup| d['’]avance)?|(?:muchas )?gracias)"
    r"|(?:thanks (?:and|&) |with )?(?:(?:kind|kindest|best|warm|warmest) )?(?:regards|wishes)|(?:all the )?best|cheers"
    r"|(?:yours )?(?:sincerely|faithfully|truly)(?: yours)?|respectfully|warmly|br|mfg|lg|vg"
    r"|(?:mit )?(?:(?:freundliche|viele|beste|liebe|herzliche|schöne)[nm]? )?gr(?:ü|ue|u)(?:ß|ss)(?:en?)?"
    r"|(?:bien )?cordialement|bien à vous|(?:sincères |meilleures )?salutations"
    r"|(?:un )?(?:cordial )?saludos?(?: cordiales)?|atentamente|--|__++)(?:[,.!] ?(?P<name>.*))?",
    re.I,
)
_CLIENT_NOTICE = re.compile(
    r"(?:sent (?:from|via|with)|envoyé (?:de|depuis)|enviado desde|(?:gesendet )?von) (?:my |mon |mi |meinem )?"
    r"(?:\w++ ){0,2}(?:iphone|ipad|android|samsung|galaxy|huawei|blackberry|(?:smart)?phone|mobile|outlook|g?mail)\b"
    r"(?: (?:for|on|pour|para|für|gesendet|device|smartphone|phone|(?-i:[A-Z\d]\w*+))){0,4}\.?$"
    r"|get outlook for (?:ios|android)\b"
    r"|\W?(?:caution|warning|external)\W{1,3}this (?:e-?mail|message) (?:originated|came|was sent) from outside",
    re.I,
)
_FOOTER = re.compile(  # for lowercase text, which is several times faster than re.I
    r"^\W*+(?:confidentiality notice|disclaimer\W*+$|(?:legal )?disclaimer:|legal notice|copyright ©)"
    r"|this (?:e-?mail|message|communication)\b(?! is to).{0,80}\b(?:confidential|privileged|intended solely)"
    r"|(?:you are not|use of) the intended recipient|you (?:have )?received this (?:\S++ )?(?:in error|by mistake)"
    r"|all rights reserved|^© ?\d|^to unsubscribe.*(?<!\?)$"
    r"|you(?: are|['’]re| have)? receiv(?:ed|ing) this (?:\S++ )?because|this (?:e-?mail|message) was sent to \S{1,80}@"
    r"|(?:click|here|link).{0,30} to (?:unsubscribe|opt.out)|unsubscribe(?: here| at)?:? ?(?:[|·•]|[<(]?http)"
    r"|[|·•] unsubscribe|unsubscribe here|no longer wish to receive these|consider the environment before"
    r"|diese (?:e-?mail|nachricht).{0,60}vertraulich|sie erhalten diese|abzumelden, klicken"
    r"|ce (?:message|courriel|mail).{0,80}confidenti|pour vous dés(?:abonner|inscrire)"
    r"|este (?:mensaje|correo).{0,80}confidencial|para darse de baja"
)
_POSTSCRIPT = re.compile(r"p\.? ?(?:p\.? ?)?[sd]\b", re.I)
_FIRST_PERSON = re.compile(r"\b(?:(?-i:I|i)(?=[ '’])|my|ich|meine?[nmr]?|je|j(?=['’])|mon|mes|mis?|quiero)\b", re.I)
_REQUEST_WORD = re.compile(r"\b(?:please|also|btw|(?:can|could) you|bitte|veuillez|por favor)\b", re.I)
_PROMOTION_WORD = re.compile(r"\b(?:our|(?-i:us)|we|visit|https?|www|unsere?|notre|nos|nuestr[ao]s?)\b", re.I)
_NON_NAME = re.compile(r"[:?!\d]|^(?:ok|okay|yes|no|bye|goodbye)\b", re.I)
_NAME_PARTICLES = {"de", "del", "der", "la", "van", "von", "and", "from", "at", "team"}

_GREETING = re.compile(r"^(?i:hi|hello|hey|dear|hallo|bonjour|hola)\b(?: (?:team|all|there|[A-Z]\w*+)){0,2}")
_REFERRAL_WORDS = {
    "fyi",
    "below",
    "forwarding",
    "forwarded",
    "fwd",
    "handle",
    "information",
    "unten",
    "info",
    "dessous",
}
_REFERRAL_WORDS |= {"abajo", "zk", "kenntnis"}
_FILLER_WORDS = {"please", "pls", "see", "the", "this", "message", "email", "mail", "for", "your", "just", "can", "you"}
_FILLER_WORDS |= {"thanks", "thank", "siehe", "zur", "pour", "voir", "ci", "ver"}


class _Line(NamedTuple):
    start: int
    end: int
    raw: str
    text: str  # with runs of whitespace collapsed and enclosing quote prefixes removed
    ends_paragraph: bool


def mask_email(text: str) -> str:
    """Replace quoted history, signatures, footers, headers and HTML markup with spaces.

    If the writer added no words, or only a note such as "FYI", the forwarded or quoted message is kept. An automatic
    reply or a bounce, which opens with the subject that mail servers give it, has no writer, and is masked whole.

    Args:
        text: Any text. One without such parts is returned unchanged.

    Returns:
        A string of the same length, in which each character is either the original one or a space.
    """
    if "\n" in text and _AUTOMATIC_MESSAGE.match(text):
        return _mask_all(text)
    has_markup = ("<" in text or "&" in text) and _HTML_MARKER.search(text)
    has_inline_marker = " wrote:" in text or "-----" in text or "Sent from" in text
    if not (has_markup or has_inline_marker or "\n" in text or "\r" in text):
        return text
    visible, rendered, is_quoted = _render_html(text) if has_markup else (text, text, bytearray(len(text)))
    if has_inline_marker:
        rendered = _INLINE_MARKER.sub(lambda match: "\n" + match[1] + "\n" * len(match[2]), rendered)
    parts, offset = [], 0
    for line in sorted(_select_message_lines(_split_lines(rendered, is_quoted))):
        parts += [_mask_all(visible[offset : line.start]), visible[line.start : line.end]]
        offset = line.end
    masked = "".join(parts) + _mask_all(visible[offset:])
    return masked if masked.strip() else visible


def _mask_all(text: str) -> str:
    return text if text.isspace() else re.sub(r"\S+", lambda match: " " * len(match[0]), text)


def _render_html(html: str) -> tuple[str, str, bytearray]:
    """Return `html` with its markup masked, the same with a line break for each block tag, and a mask of its quotes."""
    visible, rendered, is_quoted = [], [], bytearray(len(html))
    offset, quote_tag, depth = 0, "", 0
    for token in _HTML_TOKEN.finditer(html):
        tag, content = (token["tag"] or "").lower(), html[offset : token.start()]
        replacement = "\n" if _HTML_BLOCK_TAG.fullmatch(tag) else ">" if token[0] == "&gt;" else " "
        visible += [content, " " * len(token[0])]
        rendered += [content, replacement.rjust(len(token[0]))]
        if quote_tag:
            is_quoted[offset : token.start()] = b"\1" * len(content)
        offset = token.end()
        # A blockquote ends the quote that its container began: Gmail puts inline replies in that container too.
        is_blockquote = tag == "blockquote" != quote_tag
        if not token["closing"] and (is_blockquote or (tag and not quote_tag and _HTML_QUOTE_CLASS.search(token[0]))):
            quote_tag, depth = tag, 0
        if tag and tag == quote_tag:
            depth += -1 if token["closing"] else 1
            quote_tag = quote_tag if depth else ""
    is_quoted[offset:] = bytes([bool(quote_tag)]) * (len(html) - offset)
    return "".join(visible) + html[offset:], "".join(rendered) + html[offset:], is_quoted


def _split_lines(text: str, is_quoted: bytearray) -> list[_Line]:
    """Return the non-blank lines. Those in an HTML quote get the prefix of a plain-text quote."""
    lines = []
    for match in _LINE.finditer(re.sub(r"\r(?!\n)", "\n", text)):
        raw, start = match[1], match.start()
        if content := " ".join(raw.lstrip("\ufeff").split()):
            content = "> " * is_quoted[start + len(raw) - len(raw.lstrip())] + content
            content += " " * (content.lstrip("> ") == "--" and "-- " in raw)  # the delimiter of RFC 3676
            end = match.end() if content[0] == ">" else match.end(1)
            lines.append(_Line(start, end, raw, content, (match[2] or "").count("\n") > 1))
    return lines


def _select_message_lines(lines: list[_Line]) -> list[_Line]:
    """Return the writer's lines and, while they only refer to an enclosed message, those of that message."""
    selected: list[_Line] = []
    for _ in range(MAX_FORWARD_DEPTH):
        subject, lines = _split_headers(lines)
        own_lines, lines, is_forward = _split_history(lines)
        body = _remove_signatures(own_lines)
        if body and (lines or len(body) < len(own_lines)) and not body[-1].text.strip("-_=* "):
            body.pop()  # a horizontal rule above the masked part
        selected += subject + body
        if not lines or not _is_referral(body, is_forward):
            return selected
    return selected + lines


def _split_headers(lines: list[_Line]) -> tuple[list[_Line], list[_Line]]:
    """Return the subject's text, unless it is a reply's, and the lines after the leading headers."""
    subject: list[_Line] = []
    count, in_subject = 0, False
    for line in lines:
        previous = lines[count - 1]
        is_folded = (line.raw[0].isspace() and not lines[0].raw[0].isspace()) or previous.text.endswith((">,", ";"))
        if _HEADER.match(line.text):
            in_subject = bool(_SUBJECT.match(line.text))
        elif not count or previous.ends_paragraph or not is_folded:
            break
        subject += [line] * in_subject
        count += 1
        if subject and line.ends_paragraph:
            break
    if not subject:
        # "From: London" and "To: Paris" are not headers.
        has_headers = count > 1 and any("@" in line.text or _SENT.match(line.text) for line in lines[:count])
        return [], lines[count:] if has_headers else lines
    if name := _SUBJECT.search(subject[0].raw):
        subject[0] = subject[0]._replace(start=subject[0].start + name.end())
    return [] if _REPLY_PREFIX.search(subject[0].text) else subject, lines[count:]


def _split_history(lines: list[_Line]) -> tuple[list[_Line], list[_Line], bool]:
    """Return the writer's lines, the enclosed message without one level of quoting, and whether that is a forward."""
    own_lines: list[_Line] = []
    history: list[_Line] = []
    index = 0
    while index < len(lines):
        line = lines[index]
        if prefix := _QUOTE_PREFIX.match(line.text):
            history.append(line._replace(text=line.text[prefix.end() :]))
        elif separator := _SEPARATOR.fullmatch(line.text):
            return own_lines, history + lines[index + 1 :], bool(separator["forward"])
        elif index and _starts_header_block(lines[index : index + 6]):
            return own_lines, history + lines[index:], False
        elif count := _count_attribution_lines(lines[index : index + 3]):
            following = lines[index + count : index + count + 1]
            if following and following[0].text.startswith(">"):
                index += count - 1
            elif any(_ATTRIBUTION_DETAIL.search(part.text) for part in lines[index : index + count]):
                return own_lines, history + lines[index + count :], False
            else:  # prose, such as "On Monday you wrote:"
                own_lines.append(line)
        else:
            own_lines.append(line)
        index += 1
    return own_lines, history, False


def _starts_header_block(lines: list[_Line]) -> bool:
    if _SUBJECT.match(lines[0].text) or _DATE.match(lines[0].text):  # Hotmail puts the sender after these
        return not lines[0].ends_paragraph and any(_SENDER.match(line.text) and "@" in line.text for line in lines[:3])
    if not _SENDER.match(lines[0].text):
        return False
    patterns = (_SENT, _SUBJECT, _DATE) if "@" in lines[0].text else (_SENT, _SUBJECT)
    return any(pattern.match(line.text) for line in lines[1:] for pattern in patterns)


def _count_attribution_lines(lines: list[_Line]) -> int:
    """Return how many of the leading `lines` form "On <date>, <sender> wrote:"."""
    text = ""
    for count, line in enumerate(lines, start=1):
        if text and (not _ATTRIBUTION_START.fullmatch(text) or line.text.startswith(("> ", text[:3]))):
            break
        text = f"{text} {line.text}".lstrip()
        if len(text) > MAX_MARKER_LENGTH:
            break
        if text.endswith(":") and _ATTRIBUTION.fullmatch(text):
            return count
    return 0


def _remove_signatures(lines: list[_Line]) -> list[_Line]:
    """Drop signatures and footers. A postscript or another sentence of the writer ends a signature."""
    body: list[_Line] = []
    in_signature = in_footer = after_delimiter = False
    for index, line in enumerate(lines):
        text = line.text[:MAX_MARKER_LENGTH]
        is_postscript, sign_off = _POSTSCRIPT.match(text), _SIGN_OFF.fullmatch(text)
        is_opening = not body or bool(_GREETING.fullmatch(body[-1].text.rstrip(",.!")))
        continues_footer, in_footer = in_footer, False
        if (continues_footer or _FOOTER.search(text.lower())) and not (is_postscript or _FIRST_PERSON.search(text)):
            in_signature, in_footer = bool(body), not line.ends_paragraph
        elif _CLIENT_NOTICE.match(text):
            continue
        elif text == "-- ":
            in_signature = after_delimiter = True
        elif in_signature and not is_postscript and (after_delimiter or not _is_writer_sentence(text)):
            continue
        elif sign_off and _starts_signature(sign_off, lines[index + 1 : index + 2], is_opening):
            in_signature = True
            body += [line] * bool(sign_off["thanks"] and is_opening)
        else:
            in_signature = after_delimiter = False
            body.append(line)
    return body


def _starts_signature(sign_off: re.Match[str], following: list[_Line], is_opening: bool) -> bool:
    """Tell "Thanks," above a name from "Thanks," in the middle of a message."""
    if not (sign_off["name"] or following):
        return sign_off[0].endswith((",", "__"))
    if sign_off["thanks"] and sign_off["name"] and (is_opening or sign_off["name"].endswith(".")):
        return False  # "Thanks, Ann." addresses the recipient
    name = sign_off["name"] or following[0].text[:MAX_MARKER_LENGTH]
    if not sign_off["thanks"] and not sign_off["name"] and sign_off[0].endswith(","):
        return not _is_writer_sentence(name)
    words = re.split(r"[,|(<]| - ", name)[0].split()
    is_capitalized = all(not word[0].islower() or word in _NAME_PARTICLES for word in words)
    is_name = 0 < len(words) <= 5 and is_capitalized and not _NON_NAME.search(" ".join(words))
    return is_name and not name.endswith("?") and not _is_writer_sentence(name)


def _is_writer_sentence(text: str) -> bool:
    """Tell a sentence of the message from a name, a job title, an address or a slogan."""
    if _FIRST_PERSON.search(text):
        return True
    lowercase_count = sum(word.islower() and word.isalpha() for word in text.rstrip(".?!").split())
    is_sentence = lowercase_count > 1 and (text[0].islower() or text.endswith((".", "?", "!")))
    is_request = _REQUEST_WORD.search(text) or (is_sentence and " your " not in text)
    return bool(is_request) and not _PROMOTION_WORD.search(text)


def _is_referral(body: list[_Line], is_forward: bool) -> bool:
    """Return whether `body` is empty or only points to the enclosed message. A bare "Thanks" is a complete reply."""
    text = " ".join(_GREETING.sub("", line.text) for line in body).lower()
    words = set(re.findall(r"\w+|[^\x00-\u206f]", text))  # an emoji counts as a word
    return words <= _REFERRAL_WORDS | _FILLER_WORDS and bool(is_forward or not body or words & _REFERRAL_WORDS)

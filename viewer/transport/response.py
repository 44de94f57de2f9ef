"""Defines the complete response to one HTTP request."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from http import HTTPStatus

import httpx2

_HTML = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype\s+html|html|head|body|script|meta|!--)", re.IGNORECASE)


@dataclass(frozen=True, repr=False)
class Response:
    status: int
    headers: httpx2.Headers
    body: bytes = b""
    """The body's Content-Encoding is already decoded."""

    @property
    def is_success(self) -> bool:
        return self.status in (HTTPStatus.OK, HTTPStatus.NON_AUTHORITATIVE_INFORMATION)

    @property
    def is_redirect(self) -> bool:
        return self.status in (301, 302, 303, 307, 308) and "location" in self.headers

    @property
    def is_retryable(self) -> bool:
        return self.status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS) or self.status >= 500

    @property
    def is_html(self) -> bool:
        # The Content-Type is not sufficient, because some servers send every unknown file as text/html.
        prefix = self.body[:1024]
        has_html_type = "html" in self.headers.get("content-type", "")
        return bool(_HTML.match(prefix)) or (has_html_type and prefix.lstrip().startswith(b"<"))

    @property
    def status_text(self) -> str:
        """This uses the standard reason phrase, because the server's own might include the request."""
        return f"HTTP {self.status} {httpx2.codes.get_reason_phrase(self.status)}".rstrip()

    @property
    def retry_after_seconds(self) -> float:
        value = self.headers.get("retry-after", "")
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
            return float(value)
        with suppress(ValueError, OverflowError):
            return parsedate_to_datetime(value).timestamp() - time.time()
        return 0

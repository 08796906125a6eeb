"""The one place where an S3 client is made, and where its errors are put into words."""

import contextlib
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import boto3
from botocore import exceptions
from botocore.config import Config
from botocore.utils import calculate_md5
from urllib3.exceptions import HTTPError

from farm.errors import BadInput, FleetError

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

# urllib3's own errors come through while a body is being read.
S3_ERRORS = (exceptions.BotoCoreError, exceptions.ClientError, HTTPError)

_KEYS = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
_REGION = "Set AWS_DEFAULT_REGION to the bucket's region."
_SETTINGS = "Check AWS_ENDPOINT_URL and the other AWS_* settings."
_REMEDIES = {
    "NoSuchBucket": "Create the bucket, or check its name and AWS_ENDPOINT_URL.",
    "InvalidAccessKeyId": _KEYS,
    "SignatureDoesNotMatch": _KEYS,
    "NoCredentialsError": _KEYS,
    "PartialCredentialsError": _KEYS,
    "ProfileNotFound": _KEYS,
    "ExpiredToken": "Renew the credentials.",
    "AccessDenied": "Allow these keys s3:ListBucket, s3:GetObject, s3:PutObject and s3:DeleteObject.",
    "AuthorizationHeaderMalformed": _REGION,
    "PermanentRedirect": _REGION,
    "RequestTimeTooSkewed": "Set this machine's clock.",
    "SSLError": "Set AWS_CA_BUNDLE to the certificate of the endpoint's authority.",
}


class Bucket:
    """An S3 client for `s3://NAME/PREFIX`, whose `prefix` may be empty and has no slash at either end."""

    def __init__(self, url: str, *, attempts: int = 5, timeout: float = 30) -> None:
        match = re.fullmatch(r"s3://([A-Za-z0-9._-]{1,255})(?:/([^\x00-\x1f]{0,800}))?", url.strip())
        if not match:
            raise BadInput(f"{url[:200]!r} is not an S3 location", remedy="Write it as s3://BUCKET/PREFIX.")
        self.name = match[1]
        self.prefix = "/".join(part for part in (match[2] or "").split("/") if part)
        self.url = f"s3://{self.name}/{self.prefix}".rstrip("/")
        config = Config(
            connect_timeout=min(timeout, 5),
            read_timeout=timeout,
            retries={"mode": "standard", "total_max_attempts": attempts},
            max_pool_connections=64,
            tcp_keepalive=True,
            # boto3's default checksums are refused by several stores that otherwise speak S3.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        try:
            self.client: S3Client = boto3.Session().client("s3", config=config)
        except (ValueError, *S3_ERRORS) as error:
            raise self.explain(error) from error
        for operation in ("PutObject", "UploadPart"):
            self.client.meta.events.register(f"before-call.s3.{operation}", _add_md5)

    def explain(self, error: Exception) -> FleetError:
        return FleetError(describe(error), place=self.url, remedy=_REMEDIES.get(error_code(error), _SETTINGS))

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        """Turns the client's errors into ours."""
        try:
            yield
        except S3_ERRORS as error:
            raise self.explain(error) from error


def _add_md5(params: dict[str, Any], **_: object) -> None:
    """A bucket with Object Lock refuses an upload with no checksum, and every store takes this one."""
    params["headers"]["Content-MD5"] = calculate_md5(params["body"])


def error_code(error: Exception) -> str:
    if isinstance(error, exceptions.ClientError):
        return error.response.get("Error", {}).get("Code", "")
    return type(error).__name__


def describe(error: Exception) -> str:
    if isinstance(error, exceptions.ClientError):
        return f"S3 answered {error_code(error)}: {error.response.get('Error', {}).get('Message', '')}"
    return " ".join(str(error).split())


def is_outage(error: Exception) -> bool:
    """Whether it may pass with no change to the settings."""
    if isinstance(error, exceptions.ClientError):
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        return status >= 500 or status in (408, 429)
    unreachable = isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError | HTTPError)
    return unreachable and not isinstance(error, exceptions.SSLError)

"""Why the cache turns a request down. The client sees the message, under a status for its kind."""


class Refused(Exception):
    """The cache does not do what a client asked."""


class Invalid(Refused):
    """The request is malformed or over a limit."""


class OutOfRange(Refused):
    """A read starts outside its blob."""


class Missing(Refused):
    """What was asked for is not there."""


class Damaged(Missing):
    """Stored bytes no longer match their checksum."""


class NoRoom(Refused):
    """The disk is full, and nothing on it may be evicted."""


class Unauthenticated(Refused):
    """The client has no valid token."""


class Forbidden(Refused):
    """The client's token, or the list of download hosts, does not permit this."""


class Unavailable(Refused):
    """The disk or a download failed, so another try may succeed."""


class TimedOut(Refused):
    """A download took too long."""


class WrongChecksum(Refused):
    """A download is not what the client expected."""

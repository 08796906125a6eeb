"""Every error that a user can meet. Each carries its exit status and is caught once, in `farm.cli.main`."""


class FarmError(Exception):
    """What went wrong (`cause`), where (`place`: a file and line, a node, a flag) and what to do about it."""

    exit_status = 1

    def __init__(self, cause: str, *, remedy: str = "", place: str = "") -> None:
        super().__init__(f"{place}: {cause}" if place else cause)
        self.cause = cause
        self.remedy = remedy
        self.place = place


class BadInput(FarmError):
    """A file or an argument is wrong, so trying again or elsewhere cannot help."""

    exit_status = 2


class FleetError(FarmError):
    """A node, the cache or a download could not do the job."""

    exit_status = 3


class LoginRefused(FleetError):
    """A node answered, and would not let farm in. Asking again soon could get the controller banned."""

    PAUSE = 900.0
    """Seconds before the next try. Hosts ban an address after a few failed logins in ten minutes."""


class NodeLost(FleetError):
    """The connection to a node broke or went silent. It says nothing about the work on the node."""


class NodeGone(NodeLost):
    """A node's provider has taken it back, so it cannot return."""

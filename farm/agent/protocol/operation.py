"""An operation, and how its messages travel: a line of JSON and any upload in, and frames out."""

import enum
import functools
from typing import Any, BinaryIO, Callable, Dict, Generic, NamedTuple, Optional, Type, TypeVar, Union

from farm.system import files
from farm.system.streams import FRAME_HEADER

SERIES = "series"
"""In place of an operation's name: each line names one, with no upload. It saves starting Python again."""
EVENT, DATA, REPLY, ERROR = b"E", b"D", b"R", b"X"

Request = TypeVar("Request")
Reply = TypeVar("Reply")
Event = TypeVar("Event")
Record = TypeVar("Record")


class Refusal(Exception):
    """An operation cannot go on. `bad_input` says that no other node would do better."""

    def __init__(self, cause: str, remedy: str = "", bad_input: bool = False) -> None:
        super().__init__(cause)
        self.remedy = remedy
        self.bad_input = bad_input


class ErrorReply(NamedTuple):
    """A `Refusal`, or any other exception, on its way to the controller."""

    cause: str
    remedy: str
    bad_input: bool = False


class Call(Generic[Event]):
    """A handler's side of one call: the node's root, what was uploaded, and a way to report as it goes."""

    def __init__(self, root: str, upload: BinaryIO, output: BinaryIO) -> None:
        self.root = root
        self.upload = upload
        self._output = output

    def event(self, event: Event) -> None:
        self.send(EVENT, dumps(event))

    def write(self, data: bytes) -> int:
        """Streams bytes to the controller, so a call can stand in for a file."""
        self.send(DATA, data)
        return len(data)

    def send(self, kind: bytes, body: bytes) -> None:
        self._output.write(FRAME_HEADER.pack(kind, len(body)) + body)
        self._output.flush()


Handler = Callable[[Request, Call[Event]], Reply]


class Operation(Generic[Request, Reply, Event]):
    """Declared as `Operation[Request, Reply, Event](name)`, with its handler's name in `farm.agent`."""

    served: Dict[str, "Operation[Any, Any, Any]"] = {}  # noqa: RUF012
    __orig_class__: Any  # `typing` sets it to the class with its three types.

    def __init__(self, name: str) -> None:
        self.name = name

    def serves(self, handler: Handler[Request, Event, Reply]) -> Handler[Request, Event, Reply]:
        self.handler = handler
        Operation.served[self.name] = self
        return handler

    def read_request(self, data: bytes) -> Request:
        return loads(self.__orig_class__.__args__[0], data)  # type: ignore[no-any-return]

    def read_reply(self, data: bytes) -> Reply:
        return loads(self.__orig_class__.__args__[1], data)  # type: ignore[no-any-return]

    def read_event(self, data: bytes) -> Event:
        return loads(self.__orig_class__.__args__[2], data)  # type: ignore[no-any-return]


def dumps(value: object) -> bytes:
    """A record becomes an object, so that it can gain a field with a default and still be read."""
    return files.to_json(plain(value))


def loads(kind: Type[Record], data: bytes) -> Record:
    return typed(kind, files.from_json(data))


def save(path: str, record: object) -> None:
    files.write_json(path, plain(record))


def load(path: str, kind: Type[Record]) -> Optional[Record]:
    """None if there is no such file."""
    return typed(kind, files.read_json(path))


def typed(kind: Type[Record], value: Any) -> Record:
    """Reads JSON as a record, an enum or a scalar, or as an Optional, a Sequence or a Mapping of those."""
    read = _reader(kind)  # type: ignore[arg-type]
    return read(value) if read and value is not None else value  # type: ignore[no-any-return]


@functools.lru_cache(maxsize=None)
def _reader(kind: Any) -> Optional[Callable[[Any], Any]]:
    """None for a kind that holds no record and no enum, since JSON gives that as it is."""
    if isinstance(kind, enum.EnumMeta):
        return kind
    if hasattr(kind, "_fields"):
        readers = {name: _reader(it) for name, it in kind.__annotations__.items()}
        return functools.partial(_read_record, kind, readers)
    inner = next(filter(_reader, getattr(kind, "__args__", None) or ()), None)
    if inner is None or kind.__origin__ is Union:
        return inner and _reader(inner)
    return functools.partial(_read_each, inner)


def _read_record(kind: Any, readers: Dict[str, Any], value: Dict[str, Any]) -> Any:
    """Fields that a later release has added are passed over."""
    known = ((name, readers[name], it) for name, it in value.items() if name in readers)
    return kind(**{name: read(it) if read and it is not None else it for name, read, it in known})


def _read_each(kind: Any, value: Any) -> Any:
    if isinstance(value, dict):
        return {name: typed(kind, it) for name, it in value.items()}
    return [typed(kind, it) for it in value]


def plain(value: Any) -> Any:
    """As JSON holds it."""
    if isinstance(value, enum.Enum):
        return value.value
    if not isinstance(value, (dict, list, tuple)):
        return value
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {name: plain(it) for name, it in value.items()}
    return [plain(it) for it in value]

"""Just enough of the protocol buffer encoding, since a node has no library for it."""

from typing import Dict, List, Tuple, Union

VARINT, FIXED_64, SIZED = 0, 1, 2


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, value: Union[int, str, bytes]) -> bytes:
    if isinstance(value, int):
        return varint(number << 3 | VARINT) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | SIZED) + varint(len(data)) + data


def fields(message: bytes) -> Dict[int, List[bytes]]:
    """The values of each field, with numbers left encoded. Raises `IndexError` if it is cut short."""
    found: Dict[int, List[bytes]] = {}
    at = 0
    while at < len(message):
        tag, start = read_varint(message, at)
        if tag & 7 == SIZED:
            value, at = read_sized(message, start)
        else:
            at = (
                read_varint(message, start)[1]
                if tag & 7 == VARINT
                else start + (8 if tag & 7 == FIXED_64 else 4)
            )
            value = message[start:at]
        found.setdefault(tag >> 3, []).append(value)
    return found


def first(message: bytes, *path: int) -> bytes:
    """The value that a path of field numbers leads to, which is empty if one of them is absent."""
    for number in path:
        message = fields(message).get(number, [b""])[0]
    return message


def number_of(value: bytes) -> int:
    """Of a field that holds a number, or is absent."""
    return read_varint(value, 0)[0] if value else 0


def read_sized(data: bytes, at: int) -> Tuple[bytes, int]:
    size, at = read_varint(data, at)
    if at + size > len(data):
        raise IndexError("the message was cut short")
    return data[at : at + size], at + size


def read_varint(data: bytes, at: int) -> Tuple[int, int]:
    if data[at] < 128:
        return data[at], at + 1
    rest, end = read_varint(data, at + 1)
    return data[at] & 127 | rest << 7, end

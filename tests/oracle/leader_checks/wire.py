"""The protobuf wire format, as far as the checks need it."""

from __future__ import annotations

from typing import Any

Fields = dict[int, list[Any]]


def varint(value: int) -> bytes:
    value &= 2**64 - 1
    out = bytearray()
    while value > 0x7F:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])


def nested(number: int, payload: bytes) -> bytes:
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def encode(values: dict[int, int | str]) -> bytes:
    """Encode scalar fields, leaving out zeros and empty strings as proto3 does."""
    return b"".join(
        nested(number, value.encode())
        if isinstance(value, str)
        else varint(number << 3) + varint(value)
        for number, value in values.items()
        if value
    )


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        byte = data[at]
        at += 1
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return (value - 2**64 if value >= 2**63 else value), at


def decode(data: bytes) -> Fields:
    fields: Fields = {}
    at = 0
    while at < len(data):
        tag, at = read_varint(data, at)
        number, wire_type = tag >> 3, tag & 7
        if wire_type == 0:
            value, at = read_varint(data, at)
            fields.setdefault(number, []).append(value)
            continue
        size, at = read_varint(data, at) if wire_type == 2 else ({1: 8, 5: 4}[wire_type], at)
        if not 0 <= size <= len(data) - at:
            raise ValueError("truncated protocol buffer")
        fields.setdefault(number, []).append(data[at : at + size])
        at += size
    return fields


def last(fields: Fields, number: int, default: Any = 0) -> Any:
    return fields.get(number, [default])[-1]

"""Damages bytes, text and protobuf messages. Each function draws from the generator that it is given."""

import re

from operator_mutations import HUGE, REALS, SMALL

ODD_NAMES = ["", "a/b", '"', "..", "é", "a#%0", "gpu_0/x", "x_grad", "\0", "\x001"]
ODD_TOKENS = [*rb"{ } [ ] ( ) , : ; ' \" \\ # < . - 1e999 0x nan None null".split(), b"\r", b"\n", b"\0", b"\xff", b""]


def integer(rng):
    return rng.choice(HUGE if rng.random() < 0.3 else SMALL)


def damaged_bytes(rng, contents):
    """Most changes fall beside bytes that are not zero, since pages are mostly empty."""
    data = bytearray(contents)
    for _ in range(rng.choice([1, 1, 2, 4])):
        places = [rng.randrange(len(data) + 1) for _ in range(30)]
        at = next((place for place in places if any(data[max(place - 4, 0) : place + 4])), places[0])
        width = rng.choice([1, 1, 2, 4, 8])
        action = rng.random()
        if action < 0.4:
            data[at : at + 1] = [byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1]]
        elif action < 0.7:
            data[at : at + width] = (integer(rng) % 2**64).to_bytes(8, "little")[:width]
        elif action < 0.85:
            data[at : at + 4 * width] = data[places[1] : places[1] + 4 * width]
        elif action < 0.97:
            data[at : at + rng.choice([0, width])] = rng.randbytes(rng.choice([0, width]))
        else:
            del data[at:]
    return bytes(data)


def damaged_text(rng, contents):
    tokens = re.findall(rb"-?\d+|\w+|.", contents, re.DOTALL)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(len(tokens))
        if tokens[at].isdigit():
            tokens[at] = b"%d" % integer(rng)
        else:
            alike = [token for token in tokens if token.isalnum() == tokens[at].isalnum()]
            tokens[at] = rng.choice([rng.choice(alike), rng.choice(ODD_TOKENS), tokens[at] * rng.choice([2, 999])])
    return b"".join(tokens)


def _items(field, value):
    return value if field.is_repeated else [value]


def _messages_in(message):
    yield message
    for field, value in message.ListFields():
        for inner in _items(field, value) if field.message_type else ():
            yield from _messages_in(inner)


def _value_for(rng, field, relatives):
    """Text is mostly what a field of that kind holds elsewhere, so that names and types still mean something."""
    if field.enum_type:
        return rng.choice(field.enum_type.values).number
    if field.cpp_type == field.CPPTYPE_STRING:
        kin = {"input", "output", "external_input", "external_output"}
        known = [
            item
            for other, value in rng.choice(relatives).ListFields()
            if other == field or {other.name, field.name} <= kin
            for item in _items(other, value)
        ]
        odd = rng.choice(ODD_NAMES)
        return rng.choice(known) if known else odd.encode() if field.type == field.TYPE_BYTES else odd
    if field.cpp_type in (field.CPPTYPE_FLOAT, field.CPPTYPE_DOUBLE):
        return rng.choice(REALS)
    ranges = {
        field.CPPTYPE_BOOL: (0, 1),
        field.CPPTYPE_INT32: (-(2**31), 2**31 - 1),
        field.CPPTYPE_UINT32: (0, 2**32 - 1),
    }
    low, high = ranges.get(field.cpp_type, (-(2**63), 2**63 - 1))
    number = min(max(integer(rng), low), high)
    return bool(number) if field.cpp_type == field.CPPTYPE_BOOL else number


def _change_list(rng, items, field, relatives):
    at = rng.randrange(len(items) + 1)
    if at < len(items) and rng.random() < 0.6:
        del items[at]
        if rng.random() < 0.4:
            return
    if field.message_type is None:
        items.insert(at, _value_for(rng, field, relatives))
    elif others := getattr(rng.choice(relatives), field.name):
        chosen = rng.choice(others)
        items.insert(at, type(chosen).FromString(chosen.SerializePartialToString()))


def damaged_message(rng, kind, contents):
    """It still parses as a message of that kind."""
    root = kind.FromString(contents)
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        messages = list(_messages_in(root))
        message = rng.choice(messages)
        relatives = [other for other in messages if other.DESCRIPTOR == message.DESCRIPTOR]
        used = [field for field, _ in rng.choice([message, message, rng.choice(relatives)]).ListFields()]
        field = rng.choice(used if used and rng.random() < 0.85 else message.DESCRIPTOR.fields)
        if rng.random() < 0.08:
            message.ClearField(field.name)
        elif field.is_repeated:
            _change_list(rng, getattr(message, field.name), field, relatives)
        elif field.message_type:
            getattr(message, field.name).SetInParent()
        else:
            setattr(message, field.name, _value_for(rng, field, relatives))
    return root.SerializePartialToString()

"""Ways to spoil valid input. Each takes it and a `random.Random`, and returns the spoiled one."""

import copy
import json
import math
import re

NUMBERS = [0, 1, 2, 3, 5, -1, 127, 255, 256, 30_000, 65_535, 10**6, 10**8, 2**31 - 1, 2**31]
NUMBERS += [2**32 - 1, 10**12, 2**63 - 1, 2**63, -(2**63), 2**64 - 1]
FRACTIONS = [0.5, -0.0, 1e-320, 1e-30, 1e30, 1e308, math.inf, -math.inf, math.nan]
TEXTS = ["", "x", "0", "a.npy", "../x", "~x", "\0", "é²", "{", "{0}", "%", "O", "U999999999", "V0"]
VALUES = [*NUMBERS, *FRACTIONS, *TEXTS, 10**400, None, True, [], {}, [[]], [0], ["x"], {"a": 1}]
WORDS = [*map(str, NUMBERS + FRACTIONS), *TEXTS, "9" * 5000, "1e999", "-", ".", ",", '"', "#", "²"]
WORDS += ["list", "double", "uint", "c16", "f2", "S9", "(9999,9999)f4", "rgb", "normals", "x__0"]
WORDS += ["[" * 5000, "x" * 5000]
# Long enough that a parser which takes the square of the length runs out of time.
RUN = 100_000


def any_bytes(data, random):
    data = bytearray(data)
    for _ in range(random.choice((1, 1, 2, 4))):
        # Headers come first, and tables of contents last.
        reach = random.choice((64, 400, 400, len(data), -100))
        at = int(random.random() * reach) % max(len(data), 1)
        size = random.choice((1, 2, 4, 4, 8))
        match random.randrange(9):
            case 0 | 1 if data:
                data[at] ^= 1 << random.randrange(8)
            case 2 | 3 | 4 | 5:
                at -= at % random.choice((1, size))
                number = random.choice(NUMBERS) % 256**size
                data[at : at + size] = number.to_bytes(size, random.choice(("little", "big")))
            case 6:
                del data[at : at + random.choice((size, len(data)))]
            case 7:
                data[at:at] = data[at : at + random.choice((size, 100))]
            case _:
                data[at : at + size] = random.randbytes(size)
    return bytes(data)


def any_text(data, random):
    """Changes to words and lines, which leave a binary body after a text header as it is."""
    for _ in range(random.choice((1, 1, 2, 3))):
        pattern = random.choice((rb"[\w.+-]+", rb"-?[\d.]+", rb"[ -~]+\n", rb"[ -~]|\n"))
        pieces = list(re.finditer(pattern, data[: random.choice((200, 800, 8000))]))
        if not pieces or random.random() < 0.15:
            return any_bytes(data, random)
        piece, other = random.choice(pieces), random.choice(pieces)[0]
        words = [random.choice(WORDS).encode() for _ in range(5)]
        run = piece[0] * (RUN // len(piece[0]))
        new = random.choice([*words, b"", other, other, piece[0] + other, run])
        data = data[: piece.start()] + new + data[piece.end() :]
    return data


def any_value(tree, random, values=VALUES):
    """Nested lists and dictionaries, with one part replaced, removed or repeated."""
    root = [copy.deepcopy(tree)]
    holder, key = root, 0
    while isinstance(part := holder[key], dict | list) and part and random.random() < 0.92:
        holder, key = (
            part,
            random.choice(list(part) if isinstance(part, dict) else range(len(part))),
        )
    luck = random.random()
    if luck < 0.1 and holder is not root:
        del holder[key]
    elif luck < 0.2:
        holder[key] = part * 2 if isinstance(part, list) else [part]
    else:
        holder[key] = random.choice(NUMBERS if luck < 0.4 else values)
    return root[0]


def any_json(data, random):
    if random.random() < 0.2:
        return any_text(data, random)
    return json.dumps(any_value(json.loads(data), random)).encode()

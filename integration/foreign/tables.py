"""Random schemas and data, in the shapes that make Lance pick each of its encodings."""

import json
import random

import lance
import numpy as np
import pyarrow as pa

FORMATS = ["2.0", "2.1", "2.2"]
INTEGERS = [pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()]
FLOATS = [pa.float16(), pa.float32(), pa.float64()]
TIMES = [
    *(pa.date32(), pa.date64(), pa.time32("s"), pa.time32("ms"), pa.time64("us")),
    *(pa.duration("ms"), pa.timestamp("s"), pa.timestamp("us", "UTC"), pa.timestamp("ms", "+05:30")),
]
WIDE = [pa.decimal128(20, 3), pa.decimal256(50, 2), pa.binary(1), pa.binary(16), pa.binary(300)]
TEXTS = [pa.string(), pa.large_string(), pa.binary(), pa.large_binary()]
WORDS = ["the", "quick", "brown", "fox", "über", "日本語", "https://example.org/", "lance", "_", "0", "🙂"]
PACKED = b"lance-encoding:packed"
LEGACY_BLOB = b"lance-encoding:blob"
OPTIONS = [
    {"compression": "zstd"},
    {"compression": "lz4"},
    {"compression": "fsst"},
    {"compression": "none"},
    {"compression": "zstd", "bss": "on"},
    {"structural-encoding": "fullzip"},
    {"rle-threshold": "1.0"},
    {"dict-divisor": "1"},
    {"dict-values-compression": "zstd"},
    {"dict-values-compression": "none"},
    {"minichunk-size": "65536"},
]


def is_blob(field):
    return getattr(field.type, "extension_name", "") == "lance.blob.v2" or LEGACY_BLOB in (field.metadata or {})


def holds_blob(field, test=lambda _: True):
    if is_blob(field):
        return test(field)
    return any(holds_blob(field.type.field(i), test) for i in range(field.type.num_fields))


class Maker:
    """Makes what a file format can hold. `objects` lists the (URI, size) of what blobs may refer to."""

    def __init__(self, seed, version, objects=()):
        self.random = random.Random(seed)
        self.numpy = np.random.default_rng(seed)
        self.version, self.objects = version, objects
        self.next_id = 0

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *options):
        return self.random.choice(options)

    def schema(self):
        """Three plain columns for filters to use, and some of any type."""
        plain = [pa.field("id", pa.int64(), False), pa.field("n", pa.int32()), pa.field("s", pa.string())]
        blob = [self.field("blob", kind="blob")] if self.chance(0.3) else []
        return pa.schema(plain + self.fields("c", 0, most=4) + blob)

    def fields(self, prefix, depth, most=3, in_list=False):
        return [self.field(f"{prefix}{i}", depth, in_list) for i in range(self.random.randint(1, most))]

    def field(self, name, depth=0, in_list=False, kind=None):
        kinds = ["fixed"] * 4 + ["text"] * 3 + ["vector", "vector", "dictionary", "json", "packed", "blob", "blob"]
        if depth < 3:
            kinds += ["list", "list", "list", "struct", "struct"] + ["map", "structs"] * (self.version == "2.2")
        kind = kind or self.random.choice(kinds)
        if kind == "blob" and self.version == "2.2":
            return lance.blob_field(name, inline_size_threshold=64, dedicated_size_threshold=600)
        if kind == "blob" and not in_list:
            return pa.field(name, pa.large_binary(), metadata={LEGACY_BLOB: "true"})
        if kind == "packed":
            types = INTEGERS + FLOATS + TEXTS * (self.version == "2.2")
            children = [pa.field(f"p{i}", self.random.choice(types)) for i in range(self.random.randint(1, 3))]
            return pa.field(name, pa.struct(children), metadata={PACKED: "true"})
        options = self.random.choice(OPTIONS) if self.chance(0.3) else {}
        metadata = {f"lance-encoding:{key}": value for key, value in options.items()}
        return pa.field(name, self.type(kind, depth, in_list), depth > 0 or self.chance(0.85), metadata or None)

    def type(self, kind, depth, in_list):
        fixed = self.random.choice([pa.bool_()] * 3 + INTEGERS + FLOATS + TIMES + WIDE)
        match kind:
            case "text":
                return self.random.choice(TEXTS)
            case "vector":
                vector = pa.list_(fixed, self.pick(1, 3, 8, 70))
                return pa.list_(vector, 2) if self.chance(0.15) else vector
            case "dictionary":
                return pa.dictionary(self.random.choice(INTEGERS), self.pick(*TEXTS, pa.int64(), pa.float32()))
            case "json":
                return pa.json_()
            case "list":
                return self.pick(pa.list_, pa.large_list)(self.field("item", depth + 1, True))
            case "struct":
                return pa.struct(self.fields("f", depth + 1, in_list=in_list))
            case "structs":
                return pa.list_(pa.struct(self.fields("f", depth + 1, in_list=True)), self.pick(1, 2, 3))
            case "map":
                return pa.map_(self.pick(pa.string(), pa.int32()), self.field("value", depth + 1, True))
        return fixed

    def table(self, schema, rows):
        ids = pa.array(np.arange(self.next_id, self.next_id + rows))
        self.next_id += rows
        return pa.table([ids if field.name == "id" else self.array(field, rows) for field in schema], schema=schema)

    def numbers(self, count):
        """Non-negative 63-bit numbers: constant, in runs, from a few, counting, or anything."""
        match self.random.randrange(7):
            case 0:
                return np.full(count, self.random.randrange(100))
            case 1:
                return np.cumsum(self.numpy.random(count) < self.pick(0.001, 0.02, 0.2))
            case 2:
                pool = self.numpy.integers(0, 2**63, self.pick(2, 20, 1500))
                return pool[self.numpy.integers(0, len(pool), count)]
            case 3:
                return np.arange(count) + self.random.randrange(1000)
            case 4:
                return self.numpy.integers(0, 2 ** self.random.randint(1, 40), count)
        return self.numpy.integers(0, 2**63, count)

    def nulls(self, field, count):
        """A mask that is true for nulls, or None."""
        share = self.pick(0, 0, 0, 0.02, 0.3, 0.97, 1)
        if not share or not field.nullable or (self.version == "2.0" and pa.types.is_struct(field.type)):
            return None
        return self.numpy.random(count) < share

    def array(self, field, count):
        kind, nulls = field.type, self.nulls(field, count)
        mask = None if nulls is None else pa.array(nulls)
        if is_blob(field):
            return self.blob_array(field, count, nulls)
        if isinstance(kind, pa.JsonType):
            pool = [json.dumps(self.document(0), ensure_ascii=self.chance(0.5)) for _ in range(min(count, 30))]
            texts = pa.array([pool[i % 30 % count] for i in self.numbers(count)], pa.string(), mask=nulls)
            return pa.ExtensionArray.from_storage(kind, texts)
        if pa.types.is_struct(kind):
            packed = PACKED in (field.metadata or {})
            children = [self.array(child.with_nullable(child.nullable and not packed), count) for child in kind]
            return pa.StructArray.from_arrays(children, fields=list(kind), mask=mask)
        if pa.types.is_fixed_size_list(kind):
            items = self.array(kind.value_field, count * kind.list_size)
            return pa.FixedSizeListArray.from_arrays(items, type=kind, mask=mask)
        if pa.types.is_nested(kind):
            return self.list_array(kind, count, mask)
        if pa.types.is_dictionary(kind):
            entries = pa.array([f"{7 * i % 40}" for i in range(40)]).cast(kind.value_type)
            return pa.DictionaryArray.from_arrays(pa.array(self.numbers(count) % 40, kind.index_type, nulls), entries)
        if kind in TEXTS:
            return self.text_array(count, nulls).cast(kind)
        return self.fixed_array(kind, count, nulls)

    def list_array(self, kind, count, mask):
        lengths = self.numbers(count) % self.pick(1, 2, 4, 4, 3000 // (count + 1) + 2) + self.pick(0, 0, 1)
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        items = int(offsets[-1])
        if pa.types.is_map(kind):
            keys, values = self.array(kind.key_field, items), self.array(kind.item_field, items)
            return pa.MapArray.from_arrays(pa.array(offsets, pa.int32()), keys, values, type=kind, mask=mask)
        build = pa.LargeListArray if pa.types.is_large_list(kind) else pa.ListArray
        return build.from_arrays(offsets, self.array(kind.value_field, items), type=kind, mask=mask)

    def fixed_array(self, kind, count, nulls):
        numbers = self.numbers(count)
        if kind == pa.bool_():
            return pa.array(numbers % 2 == 1, mask=nulls)
        if kind in FLOATS:
            floats = (numbers % 60001 - self.pick(0, 30000)) / self.pick(1, 7)
            return pa.array(floats.astype(kind.to_pandas_dtype()), mask=nulls)
        if kind == pa.date64():
            numbers = numbers % 40000 * 86_400_000
        elif kind in TIMES:
            numbers %= 86_400
        elif kind in INTEGERS and self.chance(0.2):
            numbers = -numbers
        data = np.zeros((count, kind.byte_width), np.uint8)
        width = min(8, kind.byte_width)
        data[:, :width] = numbers.astype("<i8").view(np.uint8).reshape(count, 8)[:, :width]
        validity = None if nulls is None else pa.py_buffer(np.packbits(~nulls, bitorder="little"))
        return pa.Array.from_buffers(kind, count, [validity, pa.py_buffer(data.tobytes())])

    def text_array(self, count, nulls):
        longest = min(self.pick(1, 4, 4, 12, 150, 20_000), 400_000 // (count + 1) + 1)
        pool = [" ".join(self.random.choices(WORDS, k=self.random.randrange(longest))) for _ in range(min(count, 20))]
        numbered = self.chance(0.7)
        texts = [pool[i % len(pool)] + (str(i) if numbered and i % 9 else "") for i in self.numbers(count).tolist()]
        return pa.array(texts, pa.string(), mask=nulls)

    def document(self, depth):
        match self.random.randrange(4 if depth > 2 else 6):
            case 0:
                return self.pick(None, True, False, 0, -1, 255, -129, 2**31, -(2**63), 2**64 - 1)
            case 1:
                return self.random.uniform(-1, 1) * 10.0 ** self.random.randint(-20, 20)
            case 2 | 3:
                return "".join(self.random.choices([*WORDS, '"', "\\", "\n", "\x01"], k=self.random.randrange(4)))
            case 4:
                return [self.document(depth + 1) for _ in range(self.random.randrange(4))]
        return {word: self.document(depth + 1) for word in self.random.sample(WORDS, self.random.randrange(4))}

    def blob_array(self, field, count, nulls):
        """Blobs of every kind. Only a few are dedicated, as each of those is a file."""
        legacy = field.type == pa.large_binary()
        referring = self.pick(0, 0.2, 1) if self.objects and not legacy else 0
        values = []
        for i in range(count):
            if nulls is not None and nulls[i]:
                values.append(None)
            elif self.chance(referring):
                uri, size = self.random.choice(self.objects)
                start = self.random.randrange(size)
                values.append(self.pick(lance.Blob.from_uri(uri), lance.Blob.from_uri(uri, start, size - start)))
            else:
                values.append(
                    self.random.randbytes(900 if self.chance(min(0.2, 2 / count)) else self.pick(0, 5, 30, 90))
                )
        if legacy:
            return pa.array(values, field.type)
        blobs = lance.blob_array(values)
        children = [blobs.storage.field(child.name) for child in field.type.storage_type]
        storage = pa.StructArray.from_arrays(children, fields=list(field.type.storage_type), mask=blobs.is_null())
        return pa.ExtensionArray.from_storage(field.type, storage)

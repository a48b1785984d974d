"""A random history of one dataset, made by pylance, with a few writes of the server's in between."""

import lance
import pyarrow as pa

from .tables import FORMATS, PACKED, Maker, is_blob

SMALL = [1, 2, 20, 20, 100, 100, 300, 1024, 1100]
LARGE = [5000, 12_000]
"""Enough for FSST, for dictionaries, and for deletions that are stored as a bitmap."""


def attempt(action):
    """Returns the result, or None where Lance refuses or fails: it cannot do all that its types allow."""
    try:
        return action()
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        print(f"Lance: {error}"[:300])
        return None


def struct_paths(fields, prefix=""):
    """Yields the dotted path and the field of every plain struct that is not in a list."""
    for field in fields:
        if pa.types.is_struct(field.type) and not is_blob(field):
            yield prefix + field.name, field
            yield from struct_paths(field.type, f"{prefix}{field.name}.")


class History:
    """Writes the dataset `name` under a root, and perhaps clones of it. `names` lists them all."""

    def __init__(self, seed, server, name, external):
        objects = []
        for index, size in enumerate([1, 50, 700]):
            path = external / "objects" / f"object é{index}.bin"
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(bytes((index + i) % 251 for i in range(size)))
            objects.append((path.as_uri(), size))
        self.make = Maker(seed, FORMATS[seed % 3], objects=objects)
        self.root, self.client, self.external, self.names = server.root, server.client, external, [name]
        self.log, self.tags, self.targets, self.dataset = [], [], [], None
        self.sizes = LARGE if seed % 10 == 9 else SMALL

    def run(self):
        while self.dataset is None:
            self.dataset = attempt(self.create)
        steps = [self.append, self.append, self.append, self.delete, self.delete, self.update, self.merge, self.compact]
        steps += [self.add_column, self.add_column, self.add_child, self.drop, self.rename, self.cast, self.tag]
        steps += [self.restore, self.overwrite, self.clone, self.index, self.configure]
        ours = [self.our_append, self.our_append, self.our_delete, self.our_compact]
        for step in self.make.random.choices(steps + ours, k=self.make.random.randint(1, 6)):
            done = self.checked(step) if step in ours else attempt(lambda step=step: step() or True)
            self.dataset = self.root.lance(self.names[-1])
            self.log.append(f"v{self.dataset.version} {step.__name__}" + ("" if done else " (refused)"))
        return self

    def checked(self, step):
        """Runs a write of the server's, which returns the ids that it should leave. Lance must be none the worse."""
        if attempt(self.dataset.to_table) is None:
            return False
        was_valid = attempt(lambda: self.dataset.validate() or True)
        want = step(self.dataset.to_table(["id"])["id"].to_pylist())
        after = self.root.lance(self.names[-1])
        assert sorted(after.to_table()["id"].to_pylist()) == sorted(want), step.__name__
        if was_valid:
            after.validate()
        return True

    def our_append(self, ids):
        table = self.make.table(self.dataset.schema, self.make.random.choice(self.sizes))
        self.client.put(self.names[-1], table, allow_external_blob_outside_bases=True)
        return ids + table["id"].to_pylist()

    def our_delete(self, ids):
        self.client.action("delete", self.names[-1], filter="id % 4 = 1")
        return [number for number in ids if number % 4 != 1]

    def our_compact(self, ids):
        self.client.action("compact", self.names[-1], purge_deleted=True)
        return ids

    def write(self, schema, name=None, **options):
        make = self.make
        rows = make.random.choice(self.sizes)
        table = make.table(schema, rows)
        if make.chance(0.4):
            table = pa.Table.from_batches(table.to_batches(rows // make.pick(2, 5) + 1), table.schema)
            options["data_cache_bytes"] = 1  # Each batch becomes a page.
        if make.chance(0.4):
            options["max_rows_per_file"] = rows // make.pick(2, 3) + 1
        if self.targets and make.chance(0.5):
            options["target_bases"] = self.targets
        options |= {"data_storage_version": make.version, "allow_external_blob_outside_bases": True}
        return lance.write_dataset(table, self.root.uri(name or self.names[-1]), **options)

    def create(self):
        make, bases = self.make, []
        schema = make.schema()
        if make.version == "2.2" and make.chance(0.25):
            schema = schema.with_metadata({"lance.blob.managed": "true"})
        if make.chance(0.3):
            bases.append(lance.DatasetBasePath(str(self.external / "objects"), name="objects"))
        self.targets = ["cold"] if make.chance(0.15) else []
        if self.targets:
            bases.append(lance.DatasetBasePath(str(self.external / "cold"), "cold", is_dataset_root=make.chance(0.5)))
        options = {"enable_stable_row_ids": make.chance(0.4), "enable_v2_manifest_paths": make.chance(0.7)}
        return self.write(schema, initial_bases=bases or None, **options)

    def append(self):
        if self.make.chance(0.3):
            self.make.version = self.make.random.choice(FORMATS)
        self.write(self.dataset.schema, mode="append")

    def overwrite(self):
        self.write(self.make.schema(), mode="overwrite")

    def some_rows(self):
        cut = self.make.random.randint(0, self.make.next_id)
        return self.make.pick("id % 7 = 3", "id % 10 != 0", f"id < {cut}", f"id = {cut}", "n IS NULL")

    def delete(self):
        self.dataset.delete(self.some_rows())

    def update(self):
        self.dataset.update({"s": "'updated'"}, self.some_rows())

    def merge(self):
        """Replaces one column of some rows, which leaves a dead column in the old file."""
        ids = self.dataset.to_table(["id"], filter=self.some_rows())["id"]
        table = pa.table([ids, self.make.array(self.dataset.schema.field("n"), len(ids))], ["id", "n"])
        self.dataset.merge_insert("id").when_matched_update_all().execute(table)

    def compact(self):
        mode = self.make.pick("reencode", "try_binary_copy")
        self.dataset.optimize.compact_files(materialize_deletions_threshold=0, compaction_mode=mode)

    def add(self, field):
        if self.make.chance(0.4):
            self.dataset.add_columns(field.with_nullable(True))
        else:
            column = self.make.array(field, self.dataset.count_rows())
            self.dataset.add_columns(pa.table([column], schema=pa.schema([field])).to_reader())

    def add_column(self):
        self.add(self.make.field(f"added{len(self.log)}"))

    def add_child(self):
        """Puts a child of a struct, which may be in a list, in a file of its own."""
        child = self.make.field(f"late{len(self.log)}", depth=2, in_list=True)
        for field in self.dataset.schema:
            if pa.types.is_struct(field.type) and PACKED not in (field.metadata or {}):
                return self.add(pa.field(field.name, pa.struct([child])))
            if pa.types.is_list(field.type) and pa.types.is_struct(field.type.value_type):
                lists = self.dataset.to_table([field.name])[field.name].combine_chunks()
                items = pa.StructArray.from_arrays([self.make.array(child, len(lists.values))], fields=[child])
                column = pa.ListArray.from_arrays(lists.offsets, items, mask=lists.is_null())
                return self.dataset.add_columns(pa.table({field.name: column}).to_reader())
        return None

    def some_column(self):
        paths = self.dataset.schema.names[3:]
        for path, field in struct_paths(self.dataset.schema):
            # Lance misreads a packed struct that has lost a child, so it could not judge those.
            if field.type.num_fields > 1 and PACKED not in (field.metadata or {}):
                paths += [f"{path}.{child.name}" for child in field.type]
        return self.make.random.choice(paths)

    def drop(self):
        self.dataset.drop_columns([self.some_column()])

    def rename(self):
        self.dataset.alter_columns({"path": self.some_column(), "name": f"renamed{len(self.log)}"})

    def cast(self):
        self.dataset.alter_columns(
            self.make.pick({"path": "n", "data_type": pa.int64()}, {"path": "s", "data_type": pa.large_string()})
        )

    def tag(self):
        tag = f"tag-{len(self.log)}"
        self.dataset.tags.create(tag, self.dataset.version)
        self.tags.append((self.names[-1], tag))

    def restore(self):
        self.dataset.checkout_version(self.make.random.choice(self.dataset.versions())["version"]).restore()

    def index(self):
        self.dataset.create_scalar_index("id", "BTREE")

    def configure(self):
        self.dataset.update_config({"lance.deletions.inline_max_bytes": "4096", "lance.row_ids.range_segments": "true"})
        self.delete()

    def clone(self):
        """Goes on in a shallow clone, of the main line or of a branch, which reaches its files through base paths."""
        name, reference = f"{self.names[0]}_clone{len(self.log)}", self.dataset.version
        if self.make.chance(0.5):
            branch = self.dataset.create_branch(f"branch{len(self.log)}")
            branch.delete(self.some_rows())
            reference = (f"branch{len(self.log)}", branch.version)
        self.dataset.shallow_clone(self.root.uri(name), reference)
        self.names.append(name)

"""Rewrites a table's metadata files in place, into the forms that other writers give them."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fastavro

from harness.metadata import Metadata, Record

#: Changes a file's Avro schema and its records.
Edit = Callable[[Record, list[Record]], object]


def edit_avro(file: Path, edit: Edit, **options: Any) -> None:
    with file.open("rb") as stream:
        reader = fastavro.reader(stream)
        records: list[Any] = list(reader)
        header = {key: value for key, value in reader.metadata.items() if not key.startswith("avro.")}
        schema = json.loads(reader.metadata["avro.schema"])
    edit(schema, records)
    with file.open("wb") as stream:
        fastavro.writer(stream, schema, records, metadata=header, **options)


def edit_manifests(metadata: Metadata, manifests: Edit | None = None, lists: Edit | None = None) -> None:
    """The lists get the manifests' new lengths."""
    paths = {each["manifest_path"] for snapshot in metadata.snapshots for each in metadata.manifests(snapshot)}
    if manifests:
        for path in paths:
            edit_avro(metadata.path(path), manifests)

    def relist(schema: Record, records: list[Record]) -> None:
        for record in records:
            record["manifest_length"] = metadata.path(record["manifest_path"]).stat().st_size
        if lists:
            lists(schema, records)

    for snapshot in metadata.snapshots.values():
        edit_avro(metadata.path(snapshot["manifest-list"]), relist)


def edit_json(metadata: Metadata, edit: Callable[[Record], object]) -> None:
    edit(metadata.json)
    metadata.file.write_text(json.dumps(metadata.json))


def without_ids(schema: Any, _: object = None) -> None:
    if isinstance(schema, dict):
        schema.pop("field-id", None)
        schema.pop("element-id", None)
        schema = list(schema.values())
    if isinstance(schema, list):
        for child in schema:
            without_ids(child)


def avro_field(record: Record, *names: str) -> Record:
    """The field that these names lead to through required records."""
    field: Record = {"type": record}
    for name in names:
        [field] = [each for each in field["type"]["fields"] if each["name"] == name]
    return field

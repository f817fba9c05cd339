"""Rows from Parquet files, Arrow tables and Hugging Face data sets."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from workbench.errors import InputError, choices
from workbench.store.files import keep_bytes
from workbench.store.workspace import Workspace
from workbench.tables.grids import MAX_CELLS
from workbench.tables.sheets import MAX_UNPACKED_BYTES

_BATCH = 2_000
_AS_IT_IS = {str, int, float, bool}


def is_arrow(source: Any) -> bool:
    """A data set or its splits, or a table of PyArrow's, Polars' or DuckDB's."""
    return _is_hugging_face(source) or hasattr(source, "__arrow_c_stream__")


def _is_hugging_face(source: Any) -> bool:
    names = ("Dataset", "DatasetDict", "IterableDataset", "IterableDatasetDict")
    library = sys.modules.get("datasets")
    return any(isinstance(source, getattr(library, name, ())) for name in names)


def arrow_rows(source: Any) -> Iterator[dict[str, Any]]:
    import pyarrow as pa

    if not _is_hugging_face(source):
        batches = pa.RecordBatchReader.from_stream(source)
        return _rows(batches, _features(batches.schema), "the table")
    if isinstance(source, dict):
        if len(source) != 1:
            raise InputError(
                f'The data set has {len(source)} splits. Give one, as in dataset["test"]. '
                + choices("", source)
            )
        (source,) = source.values()
    if getattr(source, "format", {}).get("type") == "custom":  # It has a transform to apply.
        return iter(source)
    features = source.features.to_dict() if source.features else {}
    return _rows(source.with_format("arrow").iter(_BATCH), features, "the data set")


def parquet_rows(path: Path) -> Iterator[dict[str, Any]]:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(path) as file:
            about = file.metadata
            size = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
            if size > MAX_UNPACKED_BYTES or about.num_rows * about.num_columns > MAX_CELLS:
                raise InputError(
                    f"{path.name} is over the limit of {MAX_CELLS:,} cells, or of 2 GB unpacked. "
                    "Split it into smaller files."
                )
            yield from _rows(file.iter_batches(_BATCH), _features(file.schema_arrow), path.name)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path.name} can't be read as Parquet ({error}).") from None


def _features(schema: Any) -> dict[str, Any]:
    """Hugging Face keeps the names of classes beside the columns."""
    about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    return about.get("info", {}).get("features", {})


def _rows(batches: Iterable[Any], features: dict[str, Any], name: str) -> Iterator[dict[str, Any]]:
    for batch in batches:
        columns = {}
        for column, array in zip(batch.schema.names, batch.columns, strict=True):
            if column in columns:
                raise InputError(f'{name} has two columns named "{column}". Rename one.')
            if column.startswith("__index_level_") and str(array.type) == "int64":
                continue  # The row numbers of a filtered DataFrame.
            try:
                feature = features.get(column) or {}
                columns[column] = [_decoded(cell, feature) for cell in array.to_pylist()]
            except ValueError as error:
                raise InputError(f'{name}: the column "{column}" {error}.') from None
        yield from (
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        )


def _decoded(cell: Any, feature: Any) -> Any:
    """A class as its name, and an embedded clip or image as the path of a copy."""
    kind = feature.get("_type") if isinstance(feature, dict) else None
    if cell is None:
        return None
    if kind == "ClassLabel":
        return feature["names"][cell] if 0 <= cell < len(feature["names"]) else None
    if kind == "Json" and isinstance(cell, str):
        return json.loads(cell)
    if type(cell) in _AS_IT_IS:
        return cell
    inner = feature[0] if isinstance(feature, list) else feature.get("feature", {}) if kind else {}
    if isinstance(cell, list):
        if cell and isinstance(cell[0], tuple):  # A map.
            return {key: _decoded(item, {}) for key, item in cell}
        return [_decoded(item, inner) for item in cell]
    if isinstance(cell, dict):
        if cell.keys() == {"bytes", "path"}:
            return _file(cell["bytes"], cell["path"])
        # A struct has every key that any row has, so a null there is a key that this row lacks.
        parts = feature if isinstance(feature, dict) and not kind else {}
        return {k: _decoded(v, parts.get(k, {})) for k, v in cell.items() if v is not None}
    if isinstance(cell, bytes):
        raise InputError("holds raw bytes. Remove it, or put the paths of files there")
    return float(cell) if isinstance(cell, Decimal) else cell


def _file(content: bytes | None, path: str | None) -> str | None:
    if not content:
        return path
    suffix = Path(path or "").suffix or (".wav" if content[8:12] == b"WAVE" else "")
    return str(keep_bytes(Workspace.find(), content, suffix))

"""Gives any data a file for the engine to read. A frame is written as Arrow."""

import _thread
import contextlib
import math
import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from sluice._errors import UsageError
from sluice._options import Data

Records = list[dict[str, Any]]

LARGE_FILE_BYTES = 16 << 20
MIN_ROWS_TO_SPLIT = 1_000_000
PARTS = 4


class Workspace:
    """A private temporary folder, which is deleted on `close` or once nothing refers to it."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="sluice-"))
        self.close = weakref.finalize(self, _delete, self.path)


def _delete(folder: Path) -> None:
    """The system takes long to free a large file, and does so when it is last closed. Another thread waits for that."""
    descriptors = []
    with contextlib.suppress(OSError):
        for file in folder.rglob("*.arrow"):
            if file.stat().st_size > LARGE_FILE_BYTES:
                descriptors.append(os.open(file, os.O_RDONLY))
    shutil.rmtree(folder, ignore_errors=True)
    for descriptor in descriptors:
        try:
            # This may run during garbage collection, where the locks of `threading` could deadlock.
            _thread.start_new_thread(os.close, (descriptor,))
        except RuntimeError:
            os.close(descriptor)


class Batch:
    def __init__(self, data: Data, workspace: Workspace, name: str = "frame", may_split: bool = False) -> None:
        """With `may_split`, the path may be that of a folder, whose files have the rows in order."""
        self.workspace = workspace
        self.path = workspace.path / f"{name}.arrow"
        self._take: Callable[[list[int], dict[str, list[Any]]], Any] | None = None
        if isinstance(data, str | os.PathLike):
            self.path = Path(data).absolute()
        elif _is_instance(data, "polars", "DataFrame", "LazyFrame"):
            self._write_polars(data, may_split)
        elif _is_instance(data, "pandas", "DataFrame"):
            self._write_pandas(data)
        elif hasattr(data, "__arrow_c_stream__"):
            self._write_stream(data)
        else:
            raise UsageError(f"the data must be a path, a frame or an Arrow stream, and is a {type(data).__name__}")

    def _write_stream(self, stream: Any) -> None:
        from arro3.io import write_ipc_stream

        write_ipc_stream(stream, self.path, compression=None)

    def _write_pandas(self, frame: Any) -> None:
        from sluice._pandas import to_arrow

        self._write_stream(to_arrow(frame))
        rows = frame.copy(deep=False)
        self._take = lambda positions, more: rows.iloc[positions].assign(**more)

    def _write_polars(self, frame: Any, may_split: bool) -> None:
        import polars

        schema, paths, parts = frame.collect_schema(), [self.path], [frame]
        # The system lets only one thread at a time write to a file.
        if may_split and isinstance(frame, polars.DataFrame) and frame.height >= MIN_ROWS_TO_SPLIT:
            self.path = self.path.with_suffix("")
            self.path.mkdir()
            parts = list(frame.iter_slices(math.ceil(frame.height / PARTS)))
            paths = [self.path / f"part-{number}.arrow" for number in range(len(parts))]

        def write(part: Any, path: Path) -> None:
            part.lazy().sink_ipc(path, compression="uncompressed")

        with ThreadPoolExecutor(PARTS) as pool:
            others = pool.map(write, parts[1:], paths[1:])
            write(parts[0], paths[0])
            list(others)

        def take(positions: list[int], more: dict[str, list[Any]]) -> Any:
            # A LazyFrame may give other rows when it runs again, so they come from the files.
            rows = polars.scan_ipc(paths).collect()[positions] if positions else polars.DataFrame(schema=schema)
            return rows.with_columns(polars.Series(name, values) for name, values in more.items())

        self._take = take

    def invalid_rows(self, records: Records) -> Any:
        """Returns the frame's own rows for the engine's records of them, or the records if the data is no frame."""
        if self._take is None:
            return records
        row, reasons = (_added_key(records, name) for name in ("row", "reasons"))
        more = {key: [record[key] for record in records] for key in (row, reasons)}
        return self._take([number - 1 for number in more[row]], more)


def _added_key(records: Records, name: str) -> str:
    """The engine puts further underscores before a name that the batch has itself."""
    keys = [key for key in (records[0] if records else []) if key.lstrip("_") == name]
    return max(keys, key=len, default=f"_{name}")


def _is_instance(value: object, module: str, *classes: str) -> bool:
    """A library that nobody has imported cannot have made the value, so this imports none."""
    library = sys.modules.get(module)
    return library is not None and isinstance(value, tuple(getattr(library, name) for name in classes))

"""Makes a model's inputs of a table's columns, as engine/data/prepare/features.cpp does."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lockstep._model_file import Floats, ModelFile

DAYS = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"]


def _calendar(features: Sequence[str], times: Any) -> Iterator[tuple[str, Any]]:
    if times is None:
        raise ValueError("the model has inputs from the calendar, so give the time of each row")
    moments = np.asarray(times, "datetime64[ms]")
    if "day_of_week" in features:
        days = (moments.astype("datetime64[D]").astype(np.int64) + 4) % 7  # 1970 began on a Thursday
        yield from ((name, days == number) for number, name in enumerate(DAYS))
    for period, unit in (("day", "D"), ("year", "Y")):
        if f"time_of_{period}" in features:
            start = moments.astype(f"datetime64[{unit}]")
            end = (start + np.ones((), f"timedelta64[{unit}]")).astype(moments.dtype)
            angle = 2 * np.pi * ((moments - start) / (end - start))
            yield from ((f"sin(time of {period})", np.sin(angle)), (f"cos(time of {period})", np.cos(angle)))


def _column(table: Any, name: str) -> Any:
    """Names may differ in letter case, as in `lockstep predict`."""
    keys = [key for key in table if key == name] or [key for key in table if str(key).lower() == name.lower()]
    if len(keys) != 1:
        raise ValueError(f"the model needs one column {name!r}, and the table has {len(keys)}")
    return table[keys[0]]


def _is_category(value: Any, category: str) -> float:
    """NaN for an empty cell. A table's reader may have made a number of the cell."""
    if isinstance(value, str):
        return value.strip() == category if value.strip() else np.nan
    if str(value) in ("nan", "None", "<NA>"):
        return np.nan
    try:
        return float(value) == float(category)
    except (TypeError, ValueError):
        return str(value).lower() == category.lower()


def _values(model: ModelFile, table: Any, names: Sequence[str]) -> list[Any]:
    if not model.inputs:
        raise ValueError("the model was not trained on a table's columns, so its inputs have no names")
    categories = {
        f"{column}={name}": (column, name) for column in model.categories for name in model.categories[column]
    }

    def values_of(name: str) -> Any:
        if name not in categories:
            return _column(table, name)
        column, category = categories[name]
        return [_is_category(value, category) for value in _column(table, column)]

    return [values_of(name) for name in names]


def _side_by_side(columns: Sequence[Any]) -> Floats:
    return np.stack([np.asarray(column, np.float32) for column in columns], 1)


def table_inputs(model: ModelFile, table: Any, times: Any) -> Floats:
    """[rows, inputs]. `table` gives a column for a name, as a dict or a pandas DataFrame does."""
    calendar = dict(_calendar(model.calendar, times)) if model.calendar else {}
    own = len(model.inputs) - len(calendar)
    return _side_by_side(_values(model, table, model.inputs[:own]) + [calendar[name] for name in model.inputs[own:]])


def future_inputs(model: ModelFile, table: Any) -> Floats:
    """[rows, inputs that are known in advance]."""
    if not model.known_inputs:
        raise ValueError("the model has no inputs that are known in advance")
    return _side_by_side(_values(model, table, model.known))

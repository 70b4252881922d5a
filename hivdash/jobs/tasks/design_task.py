"""Tasks whose request is a subset of a design's fields."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from hivdash.core.progress import Progress
from hivdash.core.validation import parse_model
from hivdash.design.schema import Design
from hivdash.design.selection import FieldSelection
from hivdash.jobs import Task
from hivdash.jobs.task import CacheLookup
from hivdash.protocol import CachedResults

_CACHED_RESULTS_KEY = "known"  # `Design` has no such field, so validation rejects it in a browser's request.


@dataclass(frozen=True)
class DesignTask(Task):
    """A task whose request holds the design fields in `selection`.

    `load_cached(design, lookup)` returns fields of `CachedResults` as JSON. If it is set, `function` receives them
    as a third argument, which may change its duration but not its result. `get_extra_key(design)` returns a
    second cache key for the result, under which other requests can find it.
    """

    function: Callable[..., BaseModel]
    selection: FieldSelection = field(kw_only=True)
    load_cached: Callable[[Design, CacheLookup], dict[str, Any]] | None = field(default=None, kw_only=True)
    get_extra_key: Callable[[Design], str] | None = field(default=None, kw_only=True)

    def execute_request(self, progress: Progress, request: Any) -> Any:
        """Call `function` on the design in `request`, with any attached cached results. Return JSON."""
        fields = dict(request)
        cached = [parse_model(CachedResults, fields.pop(_CACHED_RESULTS_KEY, {}))] if self.load_cached else []
        return self.function(self.selection.parse_request(fields), progress, *cached).model_dump(mode="json")

    def attach_cached_results(self, request: Any, lookup: CacheLookup) -> Any:
        """Return `request` with the results that `load_cached` finds through `lookup`."""
        if self.load_cached is None:
            return request
        return {**request, _CACHED_RESULTS_KEY: self.load_cached(parse_model(Design, request), lookup)}

    def get_cache_keys(self, request: Any) -> list[str]:
        """Return the cache key of `request`, followed by the one from `get_extra_key`, if that is set."""
        extra_keys = [self.get_extra_key(parse_model(Design, request))] if self.get_extra_key else []
        return [self.get_cache_key(request), *extra_keys]

    def get_cached_result(self, design: Design, lookup: CacheLookup) -> Any:
        """Return this task's result for `design` from `lookup`, or None."""
        return lookup(self.get_cache_key(self.selection.to_request(design)))

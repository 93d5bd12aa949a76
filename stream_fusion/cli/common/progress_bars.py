"""Shows progress on a terminal's standard error."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from stream_fusion.core.progress import Activity

_AFTER_SECONDS = 0.5


class Bars(Progress):
    """Draws a bar for each running step, from half a second after its start until it ends."""

    def __init__(self) -> None:
        super().__init__(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
        )

    @contextmanager
    def show(self, activity: Activity) -> Iterator[None]:
        """Show a bar for the activity while the block runs."""
        task = self.add_task(activity.label, total=activity.total, visible=False, of=activity)
        self.start()
        try:
            yield
        finally:
            self.remove_task(task)
            if not self.tasks:
                self.stop()

    def get_renderables(self) -> Iterable[RenderableType]:
        """Update each bar from its activity, just before Rich draws them."""
        with self._lock:  # A step that has ended may have closed what `done` reads.
            for task in self.tasks:
                activity: Activity = task.fields["of"]
                task.description, task.completed = activity.label, activity.done()
                task.visible = (task.elapsed or 0) >= _AFTER_SECONDS
        return super().get_renderables()

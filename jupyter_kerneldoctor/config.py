"""Settings, under `c.KernelDoctor`."""

from collections.abc import Callable, Iterable

from jupyter_core.paths import jupyter_config_path
from traitlets import Bool, Float, Int, TraitError, Unicode
from traitlets.config import Application, Config, Configurable


class KernelDoctor(Configurable):
    max_incidents = Int(200, min=1, help="Keep at most this many incidents.").tag(config=True)
    max_age_days = Float(90, min=0, help="Delete incidents older than this.").tag(config=True)
    max_store_bytes = Int(
        50 << 20, min=1, help="Keep at most this many bytes of incidents, and always the newest."
    ).tag(config=True)
    store_source = Bool(
        True, help="Keep the source of cells. Without it there is no script to reproduce a crash."
    ).tag(config=True)
    cell_message = Bool(
        True,
        help="Show the cause, the line and the first fix in the cell that died. In VS Code, also "
        "show dead workers, hangs and memory warnings in the running cell.",
    ).tag(config=True)
    hold_seconds = Float(
        3,
        min=0,
        max=60,
        help="How long a crashed kernel may be paused while we read its stack. 0 is off.",
    ).tag(config=True)
    rescue = Bool(
        True, help="Save a crashed kernel's variables to disk, so that they can be restored."
    ).tag(config=True)
    rescue_dir = Unicode(
        "", help="Put saves under this folder, and not in Jupyter's data folder or a temporary one."
    ).tag(config=True)
    rescue_hours = Float(72, min=0, help="Delete a save after this long.").tag(config=True)
    memory_warnings = Bool(
        True, help="Warn when a kernel nears its memory limit, or grows on each run of a cell."
    ).tag(config=True)
    memory_warning_fraction = Float(
        0.85, min=0.1, max=1, help="Warn when this share of the memory limit is in use."
    ).tag(config=True)
    memory_guard = Bool(
        False, help="Interrupt a growing cell just before the limit, so that variables survive."
    ).tag(config=True)
    memory_advice = Unicode(
        "", help="Your own advice when memory runs short, such as how to ask for a larger server."
    ).tag(config=True)
    worker_deaths = Bool(
        True, help="Report it when a worker or a command dies under a living kernel."
    ).tag(config=True)
    hang_seconds = Float(
        60, min=0, help="Report a hang after this long in a deadlock, or in starting. 0 is off."
    ).tag(config=True)
    flight_recorder = Bool(
        True, help="Record live kernels on disk, to explain a death that takes the server too."
    ).tag(config=True)
    lean_metrics = Bool(
        False, help="Export only deaths by category, and a total for each other kind."
    ).tag(config=True)
    metrics_token = Unicode(
        "", help="Serve our metrics at `api/kerneldoctor/metrics` to whoever has this token."
    ).tag(config=True)


def config_from_files() -> Config:
    loader = Application()
    for name in ("jupyter_config", "jupyter_kerneldoctor_config"):
        loader.load_config_file(name, path=jupyter_config_path())
    return loader.config


def read_settings(configs: Iterable[Config], warn: Callable[[str], None]) -> KernelDoctor:
    """Later ones win. A bad value must not take the others, such as `store_source`, with it."""
    settings = KernelDoctor()
    given = {name: value for config in configs for name, value in config.KernelDoctor.items()}
    for name, value in given.items():
        try:
            settings.update_config(Config(KernelDoctor={name: value}))
        except (TraitError, ValueError) as error:
            warn(f"ignoring KernelDoctor.{name}: {error}")
    return settings

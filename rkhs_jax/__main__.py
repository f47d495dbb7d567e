"""The installed command. Unlike a caller of `_cli.main`, it owns the process and its settings."""

import gc
import os
import platform
from pathlib import Path


def script() -> None:
    gc.disable()  # Importing frees nothing, and collections would take a tenth of its time.
    from ._cli import main

    _keep_compiled_programs()
    gc.freeze()  # Tracing sets off many collections, and each would walk all that was imported.
    gc.set_threshold(50_000)
    gc.enable()
    main()


def _keep_compiled_programs() -> None:
    """Most of a first run is compilation, so later ones load it from the user's cache folder."""
    import jax

    if jax.config.values["jax_compilation_cache_dir"]:
        return
    # A program holds one processor's instructions, and a home folder may serve many machines.
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    folder = home / "rkhs-jax" / platform.node()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


if __name__ == "__main__":
    script()

"""Does one task that may crash, and writes what it saw. It takes the files REQUEST and ANSWER."""

import ctypes
import faulthandler
import importlib
import importlib.util
import json
import os
import platform
import re
import sys
import traceback
from typing import Any


def survey(modules: Any) -> Any:
    specs = {name: importlib.util.find_spec(name) for name in modules}
    return {
        "version": platform.python_version(),
        "machine": platform.machine(),
        # A folder that an uninstall left behind imports as an empty namespace package.
        "found": [name for name, spec in specs.items() if spec and spec.has_location],
    }


def import_modules(modules: Any, libraries: Any, start_openmp: bool = False) -> Any:
    try:
        for name in modules:
            importlib.import_module(name)
    except BaseException:
        return {"exception": traceback.format_exc()[-8000:]}
    loaded = [path for path in loaded_files(libraries) if "omp" in os.path.basename(path)]
    if start_openmp:
        # A second copy aborts when it starts work, which may be long after it was loaded.
        for path in loaded:
            if re.match(r"libi?omp(?!target|d)", os.path.basename(path)):
                ctypes.CDLL(path).omp_get_max_threads()
    return {"loaded": loaded, "cudnn_error": cudnn_error() if modules == ["torch"] else None}


def cudnn_error() -> Any:
    """PyTorch compares the cuDNN that it loaded with the one that it was built for."""
    try:
        sys.modules["torch"].backends.cudnn.version()
    except Exception as error:
        return str(error)[:1000] if "incompatib" in str(error) else None
    return None


def loaded_files(candidates: Any) -> Any:
    if sys.platform == "win32":
        handle = ctypes.WinDLL("kernel32").GetModuleHandleW
        handle.restype = ctypes.c_void_p
        return [path for path in candidates if handle(path)]
    if sys.platform == "darwin":
        system = ctypes.CDLL(None)
        system._dyld_get_image_name.restype = ctypes.c_char_p
        names = map(system._dyld_get_image_name, range(system._dyld_image_count()))
        return [os.fsdecode(name) for name in names if name]
    try:
        with open("/proc/self/maps", errors="surrogateescape") as maps:
            return sorted({line[line.index("/") :].rstrip("\n") for line in maps if "/" in line})
    except OSError:
        return []


def load_libraries(paths: Any) -> Any:
    """Return the version of each library that loads, or 0. None of these calls wakes a GPU."""
    versions = {}
    for path in paths:
        try:
            library = ctypes.CDLL(path)
        except OSError:
            continue
        version = ctypes.c_int(0)
        if "cudnn" in os.path.basename(path) and hasattr(library, "cudnnGetVersion"):
            version.value = library.cudnnGetVersion()
        elif hasattr(library, "cuDriverGetVersion"):
            library.cuDriverGetVersion(ctypes.byref(version))
        versions[path] = version.value
    return versions


def main(request_file: str, answer_file: str) -> None:
    faulthandler.enable(all_threads=False)
    if sys.platform == "win32":
        ctypes.WinDLL("kernel32").SetErrorMode(0x8003)  # no dialog for a missing DLL or a crash
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with open(request_file, encoding="utf-8") as file:
        request = json.load(file)
    sys.path[:] = request["import_path"]
    del sys.argv[1:]
    answer = globals()[request["task"]](**request["arguments"])
    with open(answer_file, "w", encoding="utf-8") as file:
        json.dump(answer, file)
    # A package's threads or exit handlers could keep the process alive.
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Lines that Jupyter and native libraries print, and ways to ask about them."""

import io

from jupyter_kerneldoctor.diagnosis.loading import builtin_catalogue
from jupyter_kerneldoctor.diagnosis.logs.blocks import blocks_of
from jupyter_kerneldoctor.diagnosis.logs.decoding import read_text
from jupyter_kerneldoctor.diagnosis.logs.explaining import explain_stream
from jupyter_kerneldoctor.diagnosis.logs.reading import read_lines
from jupyter_kerneldoctor.diagnosis.logs.status import parse_exit
from jupyter_kerneldoctor.diagnosis.parsing.dumps import FATAL

KERNEL = "0a1b2c3d-0000-4000-8000-00000000000a"
OTHER_KERNEL = "0a1b2c3d-0000-4000-8000-00000000000b"
BAD_ALLOC = "terminate called after throwing an instance of 'std::bad_alloc'"
OPENMP = "OMP: Error #15: Initializing libiomp5.so, but found libomp.so already initialized."
SEGFAULT = f"{FATAL}Segmentation fault"
NOISE = "0.00s - Debugger warning: It seems that frozen modules are being used, which may"
RESTARTING = "AsyncIOLoopKernelRestarter: restarting kernel (1/5), keep random ports"


def server(clock, message):
    return f"[I 2025-03-01 {clock}.000 ServerApp] {message}"


def restart(clock, attempt=1, ports="keep", kernel=KERNEL):
    notice = RESTARTING.replace("1/", f"{attempt}/").replace("keep", ports)
    return f"{server(clock, notice)}\n{server(clock, f'kernel {kernel} restarted')}"


def stream(*parts):
    return io.BytesIO(b"\n".join(p if isinstance(p, bytes) else p.encode() for p in parts))


def blocks(*parts):
    return blocks_of(read_text(stream(*parts)))


def lines(*parts):
    return [line.text for line in read_lines(b"".join(blocks(*parts)))]


def explain(*parts, exit=None):
    return explain_stream(stream(*parts), parse_exit(exit), builtin_catalogue())


def categories(*parts, exit=None):
    """Of every death, newest first."""
    explanation = explain(*parts, exit=exit)
    return [item.category for item in (explanation.diagnosis, *explanation.others)]
